import numpy as np
from scipy import ndimage

from ovton_jax.data.regions import interior, isolated
from ovton_jax.labels import Parse

RED, BLUE = (200, 20, 20), (20, 20, 200)


def figure():
    layout = np.zeros((60, 40), np.uint8)
    layout[4:16, 14:26], layout[16:36, 8:32], layout[36:, 10:30] = Parse.FACE, Parse.TOP, Parse.SKIRT
    return layout


def test_the_interior_is_each_class_eroded_but_not_from_the_picture_s_edge():
    layout = figure()
    eroded = [ndimage.binary_erosion(layout == label, border_value=1) for label in np.unique(layout)]
    np.testing.assert_array_equal(interior(layout, 1), np.any(eroded, 0))
    assert np.flatnonzero(interior(layout, 3)[26] & (layout[26] > 0)).tolist() == list(range(11, 29))


def test_garments_keep_their_pixels_on_a_flat_face_and_backdrop():
    layout = figure()
    picture = np.random.default_rng(0).integers(256, size=(*layout.shape, 3), dtype=np.uint8)
    picture[layout == Parse.FACE] = picture[layout == Parse.FACE] // 32 + (180, 130, 100)
    result = isolated(picture, layout)
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result[18:34, 10:30], picture[18:34, 10:30])
    assert np.unique(result[layout == Parse.BACKGROUND]).tolist() == [200]
    (face,) = np.unique(result[layout == Parse.FACE], axis=0)
    np.testing.assert_allclose(face, picture[layout == Parse.FACE].mean(0), atol=3)  # its rim is refilled first


def test_a_parse_that_is_two_pixels_out_leaves_no_halo():
    layout, colours = figure(), np.full((len(Parse), 3), 255, np.uint8)
    colours[[Parse.TOP, Parse.SKIRT]] = RED, BLUE
    result = isolated(colours[ndimage.shift(layout, (2, -2), order=0, mode="nearest")], layout)
    assert (result[layout == Parse.TOP] == RED).all(-1).mean() > 0.97  # corners may take a neighbour's colour
    assert (result[layout == Parse.SKIRT] == BLUE).all(-1).mean() > 0.97


def test_a_layout_with_no_interior_keeps_the_picture():
    layout = np.tile(np.uint8([Parse.TOP, Parse.SKIRT]), (8, 4))
    picture = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    np.testing.assert_array_equal(isolated(picture, layout), picture)
