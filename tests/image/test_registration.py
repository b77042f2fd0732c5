import cv2
import numpy as np
import pytest

from ovton_jax.image.fields import pixel_grid
from ovton_jax.image.registration import register

EVERYWHERE = np.ones((300, 200), bool)


def ellipse(centre, axes):
    return cv2.ellipse(np.zeros(EVERYWHERE.shape, np.uint8), centre, axes, 0, 0, 360, 1, -1) > 0


def test_equal_shapes_need_no_flow():
    shape = ellipse((100, 150), (40, 80))
    np.testing.assert_allclose(register(shape, shape, EVERYWHERE, 80), pixel_grid(shape.shape), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_source_lands_on_the_target_without_folds(seed):
    rng = np.random.default_rng(seed)
    source = ellipse((100, 150), (40, 80))
    target = ellipse(rng.integers((85, 130), (115, 170)).tolist(), rng.integers((30, 60), (55, 100)).tolist())
    samples = register(source, target, EVERYWHERE, 80)
    moved = cv2.remap(source.view(np.uint8), samples, None, cv2.INTER_NEAREST) > 0
    assert (moved & target).sum() / (moved | target).sum() > 0.93
    assert np.linalg.det(np.stack(np.gradient(samples, axis=(1, 0)), -1))[target].min() > 0.2


def test_an_edge_that_the_photo_cuts_does_not_pull():
    source, rows = ellipse((100, 150), (40, 110)), np.arange(300)[:, None]
    samples = register(source, source & (rows < 170), EVERYWHERE & (rows < 130), 80)
    assert np.abs(samples - pixel_grid(source.shape))[source & (rows < 130)].max() < 3
