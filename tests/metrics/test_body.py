import numpy as np

from ovton_jax.metrics.body import average_worst_quarter, compute_arms_right, compute_body_lost

IMAGE = np.full((20, 20, 3), 240, np.uint8)
MASK = np.pad(np.ones((10, 10), bool), 5)


def test_arms_right_ignores_the_border_and_is_undefined_without_arms():
    result = np.zeros_like(IMAGE)
    assert compute_arms_right(IMAGE, result, MASK) == 0
    result[7:13, 7:13] = 230
    assert compute_arms_right(IMAGE, result, MASK) == 1
    assert compute_arms_right(IMAGE, result, np.zeros_like(MASK)) is None


def test_body_lost_needs_both_the_background_color_and_a_change():
    dark_top = np.where(MASK[..., None], np.uint8(30), IMAGE)
    assert compute_body_lost(dark_top, IMAGE, MASK, ~MASK) == 1
    assert compute_body_lost(IMAGE, IMAGE, MASK, ~MASK) == 0
    assert compute_body_lost(IMAGE, dark_top, MASK, ~MASK) == 0


def test_the_worst_quarter_is_rounded_up_and_skips_missing_values():
    values = [3, None, 1, 5, 2, 4]
    assert average_worst_quarter(values, higher_is_better=True) == 1.5
    assert average_worst_quarter(values, higher_is_better=False) == 4.5
    assert average_worst_quarter([None], higher_is_better=True) is None
