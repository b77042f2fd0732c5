import numpy as np
import pytest

from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.labels import JOINTS, Parse, move_points


@pytest.mark.parametrize("seed", range(8))
def test_pixels_and_points_move_together_without_stretching(seed):
    rng = np.random.default_rng(seed)
    spot = rng.uniform(90, 110, 2)
    rows, columns = np.mgrid[:200, :240] + 0.5
    blob = np.exp(-((columns - spot[0]) ** 2 + (rows - spot[1]) ** 2) / 72).astype(np.float32)
    reach = rng.uniform(45, 90, 2)
    size = (64, 48) if seed % 2 else (320, 400)
    frame = Frame.around(np.r_[100 - reach, 100 + reach], size, degrees=rng.uniform(-20, 20), mirror=seed > 3)
    moved = resample(blob, frame.matrix, size)
    centre = [np.average(axis + 0.5, weights=moved) for axis in np.indices(size)[::-1]]
    np.testing.assert_allclose(centre, move_points(spot, frame.matrix), atol=0.1)
    assert np.ptp(np.linalg.svd(frame.matrix[:, :2], compute_uv=False)) < 1e-9


def test_inside_marks_the_photo_s_pixels():
    frame = Frame.around(np.array([0, 0, 100, 50.0]), (40, 40))
    np.testing.assert_array_equal(box_of(frame.inside((50, 100))), [0, 10, 40, 30])


def test_a_mirrored_photo_keeps_left_on_the_person_s_left():
    photo = draw_person(3, (128, 96))
    flipped = Frame.around(np.array([0, 0, 96, 128.0]), (128, 96), mirror=True).photo(photo)
    np.testing.assert_array_equal(flipped.image, photo.image[:, ::-1])
    np.testing.assert_array_equal(flipped.parse == Parse.LEFT_ARM, (photo.parse == Parse.RIGHT_ARM)[:, ::-1])
    np.testing.assert_array_equal(flipped.body == 15, (photo.body == 16)[:, ::-1])
    assert flipped.joints[JOINTS.index("left_hip"), 0] > flipped.joints[JOINTS.index("right_hip"), 0]
    assert flipped.garments[0].points[0, 0] != photo.garments[0].points[0, 0]
    assert flipped.uv is None
