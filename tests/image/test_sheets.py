import numpy as np

from ovton_jax.image.sheets import contact_sheet


def flat(height, width, value):
    return np.full((height, width, 3), value, np.uint8)


def test_pictures_keep_their_shape_and_line_up_in_columns():
    sheet = contact_sheet([[flat(40, 20, 10), flat(10, 15, 20)], [flat(5, 10, 30)]], height=20)[..., 0]
    assert sheet.shape == (44, 74)
    assert (sheet[:20, 15:25] == 10).all() and (sheet[:20, 44:] == 20).all() and (sheet[24:, :40] == 30).all()
    assert (sheet != 255).sum() == 20 * (10 + 30 + 40)


def test_captions_sit_above_their_columns():
    rows = [[flat(60, 60, 200), flat(60, 60, 100)]]
    sheet = contact_sheet(rows, 60, ["", "top"])
    np.testing.assert_array_equal(sheet[-60:], contact_sheet(rows, 60))
    assert sheet[:-60, :60].min() == 255 and sheet[:-60, 64:].min() < 128
