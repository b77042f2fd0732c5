import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import ConfigDict

from ovton_jax.errors import TrainingError
from ovton_jax.training.checkpoints import Checkpoints
from ovton_jax.training.step import TrainState

DAMAGE = {
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[: len(content) // 2] + bytes(8) + content[len(content) // 2 + 8 :],
}
DATA_FILES = "default/ocdbt.process_0/d/*"


def build_state(step):
    """Random bits do not compress, so zeroing some leaves a chunk that still decodes."""
    kernel = np.random.default_rng(step).integers(2**32, size=4096, dtype=np.uint32)
    variables = {"network": {"kernel": kernel, "bias": np.ones(3, jnp.bfloat16)}}
    return jax.device_put(TrainState(np.int32(step), variables, {}))


@pytest.fixture
def checkpoints(tmp_path):
    writer = Checkpoints(tmp_path, ConfigDict())
    for step in (1, 2, 3):
        writer.save(step, build_state(step))
    writer.close()
    reader = Checkpoints(tmp_path, ConfigDict())
    yield reader
    reader.close()


def damage_largest_file(step_directory, pattern, damage):
    path = max(step_directory.glob(pattern), key=lambda path: path.stat().st_size)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        (DATA_FILES, "truncated"),
        (DATA_FILES, "zeroed"),
        ("default/manifest.ocdbt", "truncated"),
        ("default/_METADATA", "truncated"),
        ("default/_sharding", "zeroed"),
    ],
)
def test_a_damaged_checkpoint_falls_back_to_the_previous_one(checkpoints, tmp_path, capfd, pattern, damage):
    damage_largest_file(tmp_path / "checkpoints/3", pattern, damage)
    state = checkpoints.restore(build_state(0))
    jax.tree.map(np.testing.assert_array_equal, state, build_state(2))
    assert capfd.readouterr() == ("The checkpoint of step 3 is damaged, so the run resumes from step 2.\n", "")
    checkpoints.save(3, build_state(3))
    checkpoints.close()
    assert Checkpoints(tmp_path, ConfigDict()).restore(build_state(0)).step == 3


def test_with_no_intact_checkpoint_nothing_is_deleted(checkpoints, tmp_path):
    for step in ("2", "3"):
        damage_largest_file(tmp_path / "checkpoints" / step, DATA_FILES, "truncated")
    with pytest.raises(TrainingError, match=r"Every checkpoint in .* is damaged"):
        checkpoints.restore(build_state(0))
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["2", "3"]


def test_a_truncated_config_does_not_stop_a_resume(checkpoints, tmp_path):
    (tmp_path / "config.json").write_text('{"task": "par')
    assert checkpoints.restore(build_state(0)).step == 3
