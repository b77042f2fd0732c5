import jax
import numpy as np
from scipy import ndimage

from ovton_jax.image import filters


def test_the_blur_matches_scipy_away_from_the_borders():
    image = np.random.default_rng(0).random((48, 40, 3), np.float32)
    expected = ndimage.gaussian_filter(image, (2, 2, 0), truncate=6)
    np.testing.assert_allclose(filters.blur_gaussian(image, 2.0)[12:-12, 12:-12], expected[12:-12, 12:-12], atol=1e-5)


def test_the_signed_distance_to_a_straight_edge_is_exact_within_its_range():
    mask = np.broadcast_to(np.arange(96) >= 48, (8, 96))
    distance = filters.estimate_signed_distance(mask, 3.0)[4]
    np.testing.assert_allclose(distance[28:68], np.arange(28, 68) - 47.5, atol=0.2)


def test_dilation_and_erosion_match_scipy():
    mask, square = np.random.default_rng(1).random((30, 20)) > 0.9, np.ones((5, 5))
    assert np.array_equal(filters.dilate_mask(mask, 2), ndimage.binary_dilation(mask, square))
    assert np.array_equal(filters.erode_mask(~mask, 2), ndimage.binary_erosion(~mask, square, border_value=1))


def test_a_fill_spreads_only_its_own_mask_s_colour_and_an_empty_mask_gives_its_default():
    image, masks = np.zeros((64, 64, 3), np.float32), np.zeros((64, 64, 2), bool)
    image[:16], masks[:16, :, 0] = (0.8, 0.4, 0.2), True
    fills = jax.jit(filters.fill_push_pull)(image, masks, np.float32([[0.8, 0.4, 1], [0, 1, 0]]))
    np.testing.assert_allclose(fills[:, :, 0, :2], np.broadcast_to([0.8, 0.4], (64, 64, 2)), atol=1e-5)
    np.testing.assert_allclose(fills[:20, :, 0, 2], 0.2, atol=1e-2)  # the default has a say only far from the mask
    np.testing.assert_allclose(fills[:, :, 1], np.broadcast_to([0, 1, 0], (64, 64, 3)), atol=1e-5)


def test_dominant_colour_ignores_a_minority_that_shifts_the_mean():
    image, weights = np.full((20, 20, 3), 0.8, np.float32), np.zeros((20, 20, 2), np.float32)
    image[:5], weights[..., 0] = 0.1, 1
    colours = filters.estimate_dominant_colours(image, weights, np.float32([[0, 0, 1], [0, 1, 0]]), 0.2)
    np.testing.assert_allclose(colours, [[0.8] * 3, [0, 1, 0]], atol=0.01)
