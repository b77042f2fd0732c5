import jax
import numpy as np
import pytest

from ovton_jax.geometry.heatmaps import gaussian_heatmaps
from ovton_jax.labels import CATEGORIES, LONG_SLEEVE_TOP, MAX_LANDMARKS, SHORT_SLEEVE_TOP, SKIRT
from ovton_jax.models.cpn import CPN, Heatmaps, LandmarkHead, locate_landmarks
from ovton_jax.models.trunk import FROZEN

EVERY_CATEGORY = np.arange(len(CATEGORIES))
MAPS = np.random.default_rng(0).normal(size=(1, 3, 2, 5)).astype(np.float32).repeat(len(CATEGORIES), 0)


def test_the_head_equals_a_slice_of_a_convolution_to_all_294_landmarks():
    shared = LandmarkHead().init(jax.random.key(0), MAPS, EVERY_CATEGORY)["params"]["shared"]
    own = np.random.default_rng(1).normal(size=(294, 5))
    heatmaps = LandmarkHead().apply({"params": {"own": own, "shared": 0 * shared}}, MAPS, EVERY_CATEGORY)
    used = [maps[: len(category.landmarks)] for category, maps in zip(CATEGORIES, np.array(heatmaps), strict=True)]
    np.testing.assert_allclose(np.concatenate(used), (MAPS[0] @ own.T).transpose(2, 0, 1), atol=1e-5)


def test_tops_start_with_the_same_hem_and_a_skirt_with_another():
    heatmaps, _ = LandmarkHead().init_with_output(jax.random.key(0), MAPS, EVERY_CATEGORY)
    short, long, skirt = (
        heatmaps[category.id - 1, category.landmarks.index("hem_l")]
        for category in (SHORT_SLEEVE_TOP, LONG_SLEEVE_TOP, SKIRT)
    )
    np.testing.assert_allclose(short, long, atol=1e-7)
    assert not np.allclose(short, skirt)


@pytest.mark.parametrize("softmax", [False, True])
def test_either_kind_of_heatmap_decodes_to_its_point(softmax):
    points = np.array([[[43.0, 70.5]]])
    bells = gaussian_heatmaps(points, (16, 12), 8, 1.0)
    heatmaps = Heatmaps({}, np.log(bells + 1e-9) + 7 if softmax else bells - 0.001)
    found, confidence = CPN(stride=8, softmax=softmax).peaks(heatmaps)
    np.testing.assert_allclose(found, points, atol=0.05)
    np.testing.assert_allclose(confidence, 0.8, atol=0.01)


def test_every_level_has_heatmaps_on_a_frame_that_32_does_not_divide():
    network = CPN(FROZEN, 2, width=4, stride=8)
    image, features, category = np.zeros((2, 448, 336, 3)), np.zeros((2, 28, 21, 6)), np.array([0, 12])

    def run(key):
        heatmaps, variables = network.init_with_output(key, image, features, category)
        return heatmaps, locate_landmarks(network, variables, image, features, category)

    heatmaps, (points, confidence) = jax.eval_shape(run, jax.random.key(0))
    grids = {stride: level.shape[2:] for stride, level in heatmaps.levels.items()}
    assert grids == {8: (56, 42), 16: (28, 21), 32: (14, 11)}
    assert heatmaps.refined.shape == (2, MAX_LANDMARKS, 56, 42)
    assert (points.shape, confidence.shape) == ((2, MAX_LANDMARKS, 2), (2, MAX_LANDMARKS))
