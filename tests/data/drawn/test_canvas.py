import numpy as np
import pytest

from ovton_jax.data.drawn.canvas import Canvas, Patch, Pins, Sway
from ovton_jax.data.drawn.curves import oval, rectangle
from ovton_jax.geometry.frames import Frame
from ovton_jax.labels import Category, Parse, Visibility

STILL = Sway(np.zeros((2, 1, 3)))


def blank(sway=STILL, degrees=0):
    """Four pixels to the centimetre."""
    frame = Frame.around(np.array([-10, -10, 10, 10]), (80, 80), degrees=degrees)
    return Canvas(np.zeros((80, 80, 3)), frame, sway, light=0)


def test_pixel_coordinates_invert_the_view():
    canvas = blank(Sway(np.array([[[2, 0.1, 1]], [[1, 0.2, 0.5]]])), degrees=10)
    centres = np.dstack(np.meshgrid(np.arange(80), np.arange(80))) + 0.5
    np.testing.assert_allclose(canvas.pixels(np.dstack([canvas.x, canvas.y])), centres, atol=1e-3)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_disc_has_its_area_and_centre(side):
    canvas = blank()
    patch = Patch(canvas, [oval([3, -2], 5)], side=side)
    assert patch.alpha.sum() == pytest.approx(np.pi * 20**2, rel=0.015)
    centre = [np.average(axis[patch.window], weights=patch.alpha) for axis in (canvas.x, canvas.y)]
    assert centre == pytest.approx([3 * side, -2], abs=0.03)


def test_a_later_patch_hides_landmarks_and_trims_the_box():
    canvas, pins = blank(), Pins()
    layer = canvas.lay(Patch(canvas, [rectangle(-5, -5, 5, 5)]), Parse.TOP)
    pins.add(layer, open=[-5, 0], covered=[5, 0], outside=[0, 11])
    canvas.lay(Patch(canvas, [rectangle(2, -8, 8, 8)]), Parse.LEFT_ARM)
    garment = canvas.garment(Category(1, "square", Parse.TOP, ("open", "covered", "outside")), pins, worn=True)
    assert garment.visibility.tolist() == [Visibility.VISIBLE, Visibility.HIDDEN, Visibility.UNKNOWN]
    assert garment.box.tolist() == [20, 20, 48, 60]
