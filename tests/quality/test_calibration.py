import numpy as np
import pytest
from scipy.stats import spearmanr

from ovton_jax.errors import WeightsError
from ovton_jax.quality.assessment import find_warnings
from ovton_jax.quality.calibration import Calibration, CalibrationRow
from ovton_jax.quality.signals import Measures
from ovton_jax.weights.exported import BUNDLED


def test_fit_recovers_a_ranking_and_never_rewards_a_fault():
    rng, rows = np.random.default_rng(0), []
    for remnant, lost, realism in rng.random((200, 3)):
        patches = rng.normal(0, 0.1, (8, 4)) + np.array([realism, 0, 0, 0])
        measures = Measures({"old_garment_left": remnant, "limb_lost": lost}, patches)
        rows.append(CalibrationRow(measures, 2 * realism - remnant + 0.2 * lost, patches[:, 0]))
    calibration = Calibration.fit_rows(rows[:100])
    scores = [calibration.compute_quality(row.measures) for row in rows[100:]]
    assert spearmanr(scores, [row.similarity for row in rows[100:]]).statistic > 0.95
    np.testing.assert_allclose(calibration.probe, [1, 0, 0, 0], atol=0.03)
    assert calibration.weights["limb_lost"] < 0 and calibration.compute_quality(Measures({})) == 0.5


def test_weights_use_their_own_calibration_or_else_the_bundled_one(tmp_path):
    assert Calibration.load_file(str(tmp_path)) == Calibration.load_file(BUNDLED)
    own = Calibration({"limb_lost": 0.1}, {"limb_lost": -2.0}, [0.5])
    (tmp_path / "quality.json").write_bytes(own.encode_json())
    assert Calibration.load_file(str(tmp_path)) == own
    (tmp_path / "quality.json").write_text('{"means": {}, "weights": {"a": 1}}')
    with pytest.raises(WeightsError, match="damaged"):
        Calibration.load_file(str(tmp_path))


@pytest.mark.parametrize(
    ("signal", "value", "code"),
    [
        ("outline_error", 0.5, "outline_mismatch"),
        ("limb_lost", 0.5, "limb_lost"),
        ("invented_cloth", 0.6, "much_invented"),
        ("shoulder_span", 0.2, "side_view"),
    ],
)
def test_each_fault_raises_only_its_own_warning(signal, value, code):
    clean = dict.fromkeys(Calibration.load_file(BUNDLED).means, 0.0) | {"shoulder_span": 0.7}
    assert not find_warnings(clean) and list(find_warnings(clean | {signal: value})) == [code]
