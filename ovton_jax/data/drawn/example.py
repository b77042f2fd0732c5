"""Draws the bundled example: `python -m ovton_jax.data.drawn.example` rewrites the pictures in `ovton_jax/example`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ovton_jax.data.drawn.canvas import Canvas, Sway
from ovton_jax.data.drawn.cuts import Bottom, Neckline, Sleeve, Top
from ovton_jax.data.drawn.fabrics import Fabric, Print, font
from ovton_jax.data.drawn.figure import Arm, Figure
from ovton_jax.data.drawn.head import Head
from ovton_jax.data.drawn.scenes import Person, paint_flat, paint_person
from ovton_jax.data.drawn.tops import FittedTop
from ovton_jax.geometry.frames import PADDING, Frame
from ovton_jax.labels import LONG_SLEEVE_TOP, SHORT_SLEEVE_TOP, TROUSERS, LabelledPhoto, Size

_SIZE = (1024, 768)
_NAVY, _CREAM = (28, 48, 84), (248, 238, 216)
_SUNSET = ((250, 200, 84), (247, 166, 66), (241, 128, 66), (229, 92, 76), (200, 68, 88))


def _person(size: Size) -> LabelledPhoto:
    top = Top(
        category=LONG_SLEEVE_TOP,
        fabric=Fabric(colour=np.array([186, 98, 74]), creasing=0.17),
        neckline=Neckline(half_width=8, depth=7.5, trim=1.2),
        sleeve=Sleeve(length=49, ease=0.55, cuff=4),
        length=53,
        ease=0.6,
        boxiness=0.3,
        hem_curve=1.8,
    )
    jeans = Bottom(category=TROUSERS, fabric=Fabric(colour=np.array([120, 150, 186]), roughness=0.018), ease=0.6)
    person = Person(
        figure=Figure(
            shoulders=16.8,
            slope=0.4,
            chest=13.8,
            waist=11.6,
            hips=16.8,
            limbs=0.92,
            arms=(Arm(12, 7, -6), Arm(15, 3, -5)),
        ),
        head=Head(
            hair_colour=np.array([88, 56, 40]),
            hair_length=27,
            in_front=(-1,),
            lipstick=0.62,
            turn=0.25,
            volume=2.0,
            waves=0.55,
            parting=-2,
            tilt=4,
            jaw=5.1,
        ),
        tone=np.array([228, 178, 146]),
        outfit=(top, jeans),
    )
    wall = np.array([[228, 234, 230], [232, 242, 236], [224, 232, 228]], float)[..., None] + np.array([3, 1, -1])
    backdrop = cv2.resize(wall, size[::-1], interpolation=cv2.INTER_CUBIC)
    sway = Sway(np.array([[[1.6, 0.055, -1.4]], [[1.0, 0.035, 0]]]))
    canvas = Canvas(backdrop, Frame.around(np.array([-30, -33, 30, 84]), size), sway, light=-0.8)
    return paint_person(canvas, person, np.random.default_rng(3))


def _top(size: Size) -> LabelledPhoto:
    fabric = Fabric(
        colour=np.array(_NAVY),
        chest_print=Print(rgba=_sunset(), centre=(0, 27), width=28),
        trim_colour=np.array(_CREAM),
        creasing=0.14,
    )
    cut = Top(
        category=SHORT_SLEEVE_TOP,
        fabric=fabric,
        neckline=Neckline(half_width=8.2, depth=7.5, back_depth=1.3, trim=1.3),
        sleeve=Sleeve(length=17, ease=0.7, cuff=1.3),
        length=58,
        hem_curve=1.4,
    )
    form = Figure(shoulders=17.6, chest=15, waist=13.6, hips=16.6, bust=0.7, arms=(Arm(23, 23), Arm(23, 23)))
    frame = Frame.around(np.array([-32, -1, 32, 59]), size)
    canvas = Canvas(np.full((*size, 3), PADDING), frame, Sway(np.zeros((2, 1, 3))), light=-0.6)
    return paint_flat(canvas, FittedTop(cut, form, np.random.default_rng(1), worn=False), sleeves_behind=True)


def _sunset() -> np.ndarray:
    """A banded sun over waves, with two lines of lettering."""
    art = Image.new("RGBA", (1000, 1000), (*_NAVY, 0))
    draw = ImageDraw.Draw(art)
    for index, colour in enumerate(_SUNSET):
        draw.rectangle((0, 20 + 92 * index, 1000, 106 + 89 * index), colour)
    x = np.arange(0, 1001, 4)
    for index, colour in enumerate((_NAVY, _CREAM, (84, 178, 180), _NAVY, _CREAM, (48, 136, 160))):
        crest = (440, 458, 478, 534, 552, 572)[index] + 15 * np.sin(x / 26 + index // 3 * np.pi)
        draw.polygon([*zip(x.tolist(), crest.tolist(), strict=True), (1000, 700), (0, 700)], colour)
    disc = Image.new("L", art.size)
    ImageDraw.Draw(disc).ellipse((170, 20, 830, 680), 255)
    art.putalpha(Image.composite(art.getchannel("A"), disc, disc))
    draw = ImageDraw.Draw(art)  # putalpha may have replaced the pixels
    draw.text((500, 790), "PACIFIC", _CREAM, font(196), "mm", stroke_width=6)
    draw.text((500, 935), "S U R F   C L U B", _SUNSET[0], font(84), "mm", stroke_width=2)
    return np.asarray(art)


def write_example(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, draw in (("person", _person), ("top", _top)):
        large = Image.fromarray(draw((2 * _SIZE[0], 2 * _SIZE[1])).image)
        large.resize(_SIZE[::-1], Image.Resampling.LANCZOS).save(folder / f"{name}.jpg", quality=95, subsampling=0)


if __name__ == "__main__":
    write_example(Path(__file__).parents[2] / "example")
