from dataclasses import replace

import numpy as np
import pytest
from skimage.color import deltaE_cie76, rgb2lab

from ovton_jax.metrics.repaint import PAINT, paint_green, repaint_scores, summarise

RED, WHITE, BOTTLE_GREEN = (180, 20, 40), (255, 255, 255), (10, 90, 40)
GARMENT, FACE = np.zeros((2, 128, 96), bool)
GARMENT[48:112, 24:72] = FACE[16:40, 40:56] = True


def wearing(colour, stripes=WHITE):
    photo = np.full((128, 96, 3), 230, np.uint8)
    photo[FACE], photo[GARMENT] = (220, 170, 150), colour
    photo[48:112:4, 24:72] = stripes
    return photo


def patch_features(picture):
    return picture.reshape(32, 4, 24, 4, 3).swapaxes(1, 2).reshape(32, 24, -1) - 127.5


def score(photo, result, **options):
    return repaint_scores(photo, paint_green(photo, GARMENT), result, GARMENT, FACE, patch_features, **options)


@pytest.mark.parametrize("colour", [RED, WHITE, (0, 0, 0)])
def test_paint_hides_colour_and_print_and_touches_nothing_else(colour):
    photo = wearing(colour)
    painted = paint_green(photo, GARMENT)
    np.testing.assert_array_equal(painted[~GARMENT], photo[~GARMENT])
    np.testing.assert_allclose(painted[GARMENT].mean(0), PAINT, atol=1)
    assert np.ptp(painted[64:96, 48], axis=0).max() <= 1


def test_the_photo_itself_is_perfect_and_a_flat_fill_scores_one():
    perfect = score(wearing(RED), wearing(RED))
    assert [perfect.likeness_ratio, perfect.colour_gap, perfect.paint_left, perfect.ssim] == pytest.approx([0, 0, 0, 1])
    assert perfect.face_identical and perfect.far_backdrop_identical
    flat = score(wearing(RED), wearing(RED, stripes=RED))
    assert flat.likeness_ratio == pytest.approx(1) and flat.colour_gap == 0 and flat.ssim < 0.9


def test_colour_gap_is_between_the_main_colours():
    expected = deltaE_cie76(*rgb2lab(np.array([RED, BOTTLE_GREEN], np.uint8)))
    assert score(wearing(RED), wearing(BOTTLE_GREEN)).colour_gap == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("colour", [RED, BOTTLE_GREEN])
def test_paint_left_counts_the_paint_and_not_a_green_garment(colour):
    photo = wearing(colour)
    result = np.roll(photo, 1, axis=0)
    assert score(photo, result).paint_left == 0
    result[48:64] = paint_green(photo, GARMENT)[48:64]
    assert score(photo, result).paint_left == 0.25


def test_faded_paint_still_counts():
    photo = wearing(WHITE)
    assert score(photo, photo // 2 + paint_green(photo, GARMENT) // 2).paint_left == 1


@pytest.mark.parametrize(
    ("pixel", "face", "backdrop"), [((20, 48), False, True), ((0, 0), True, False), ((80, 20), True, True)]
)
def test_one_changed_value_is_noticed_in_the_face_and_far_away(pixel, face, backdrop):
    result = wearing(RED)
    result[*pixel, 0] += 1
    scores = score(wearing(RED), result)
    assert (scores.face_identical, scores.far_backdrop_identical) == (face, backdrop)
    reaching_out = GARMENT | FACE
    reaching_out[pixel] = True
    assert score(wearing(RED), result, person_mask=reaching_out).far_backdrop_identical


def test_summary_divides_mean_distances_and_needs_every_face():
    first = replace(score(wearing(RED), wearing(RED)), result_distance=0.1, flat_distance=0.1)
    summary = summarise([first, replace(first, flat_distance=0.3, colour_gap=8, face_identical=False)])
    assert (summary.likeness_ratio, summary.colour_gap) == pytest.approx((0.5, 4))
    assert summary.far_backdrop_identical and not summary.face_identical
