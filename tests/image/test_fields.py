import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from ovton_jax.image.fields import (
    distance_to,
    grown,
    mirror_fill,
    outline_of,
    row_fill,
    signed_distance,
    smooth_fill,
)


def test_distances_match_scipy():
    mask = np.random.default_rng(0).random((60, 80)) > 0.995
    np.testing.assert_allclose(distance_to(mask), distance_transform_edt(~mask), rtol=0.03)


def test_a_disc_s_signed_distance_is_its_closed_form():
    radius = np.hypot(*(np.mgrid[:80, :80] - 39.5))
    near_edge = abs(radius - 25) < 8
    np.testing.assert_allclose(signed_distance(radius < 25)[near_edge], (25 - radius)[near_edge], atol=0.7)


def test_mirror_fill_is_reflection_padding():
    picture = np.random.default_rng(0).integers(255, size=(6, 16, 3), dtype=np.uint8)
    known = np.broadcast_to(np.arange(16) < 10, (6, 16))
    np.testing.assert_array_equal(
        mirror_fill(picture, known), np.pad(picture[:, :10], [(0, 0), (0, 6), (0, 0)], "reflect")
    )


def test_smooth_fill_continues_a_gradient_and_ignores_what_is_hidden():
    ramp = np.tile(np.linspace(100, 200, 90)[None, :, None], (70, 1, 3))
    known = np.ones((70, 90), bool)
    known[25:45, 35:55] = False
    np.testing.assert_allclose(smooth_fill(np.where(known[..., None], ramp, 0), known), ramp, atol=5)


def test_row_fill_carries_bands_and_gradients_across_a_gap():
    rows, columns = np.indices((96, 120))
    wall = np.dstack([rows // 16 % 2 * 120 + columns] * 3).astype(np.uint8)
    known = np.abs(columns - 60) > 20
    filled = row_fill(wall * known[..., None], known, 4)
    np.testing.assert_array_equal(filled[known], wall[known])
    assert np.median(np.abs(filled - wall)[~known]) < 6


def test_an_exact_distance_takes_the_steps_out_of_a_steep_edge():
    rows, columns = np.indices((200, 60))
    exact = (30 + 0.03 * rows - columns).astype(np.float32)
    near = np.abs(exact) < 2
    assert np.abs(outline_of(exact > 0) - exact)[near].max() > 0.3
    np.testing.assert_allclose(outline_of(exact > 0, exact)[near], exact[near], atol=0.02)
    np.testing.assert_array_equal(outline_of(exact > 0, exact + 5), outline_of(exact > 0))


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (70, 50)])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_cropped_distances_equal_opencv_s_over_the_whole_picture(size, share):
    def whole(mask):
        return np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), sum(size))

    noise = cv2.GaussianBlur(np.random.default_rng(0).random(size), (0, 0), 6)
    mask = noise > np.quantile(noise, 1 - share) if share < 1 else np.ones(size, bool)
    np.testing.assert_allclose(distance_to(mask), whole(mask), atol=1e-4)
    expected = cv2.GaussianBlur(np.where(mask, whole(~mask) - 0.5, 0.5 - whole(mask)), (0, 0), 0.8)
    np.testing.assert_allclose(signed_distance(mask), expected, atol=1e-4)
    for radius in (0, 1.5, 3, 5.7, 6, 12.3):
        np.testing.assert_array_equal(grown(mask, radius), whole(mask) <= radius)
