"""Cloth: colours, repeating patterns and chest prints."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ovton_jax.data.drawn.canvas import Patch

_TILE = 128
_PRINT = 256
_STAPLES = (
    *[(24, 23, 26)] * 4,
    *[(240, 240, 242)] * 3,
    *[(30, 36, 62)] * 2,
    (200, 200, 203),
    (120, 120, 124),
    (232, 222, 205),
    (92, 98, 62),
    (235, 190, 190),
    (180, 30, 40),
    (95, 28, 42),
    (220, 170, 40),
)
_DENIMS = ((52, 78, 120), (95, 130, 172), (160, 185, 210), (32, 42, 68), (28, 28, 32))
_WORDS = ("NORTH", "Lagoon", "ATELIER", "club", "SUN", "Bonjour", "1987", "WILD", "river", "STUDIO", "OK", "Est. 2004")


@dataclass(frozen=True, kw_only=True)
class Print:
    """A square picture on the chest."""

    rgba: np.ndarray
    centre: tuple[float, float]
    width: float


@dataclass(frozen=True, kw_only=True)
class Fabric:
    colour: np.ndarray
    tile: np.ndarray | None = None
    repeat: float = 10.0  # centimetres that the tile spans
    chest_print: Print | None = None
    sleeve_colour: np.ndarray | None = None
    trim_colour: np.ndarray | None = None
    lining_colour: np.ndarray | None = None
    creasing: float = 0.15
    grain: tuple[float, float] = (0.2, 0.2)  # of the weave: height and width
    roughness: float = 0.008

    def dye(self, patch: Patch, x: np.ndarray, y: np.ndarray, plain: np.ndarray | None = None) -> None:
        """Colours a patch whose pixels lie at (x, y) on the cloth, or gives it the colour `plain` instead."""
        if plain is not None or self.tile is None:
            patch.fill(self.colour if plain is None else plain)
        else:
            pixels = self.repeat * patch.canvas.scale
            patch.colour = _sample(self.tile, x / self.repeat % 1, y / self.repeat % 1, pixels, cv2.BORDER_WRAP)

    def weave(self, patch: Patch, rng: np.random.Generator) -> None:
        patch.roughen(rng, self.grain, self.roughness)
        patch.roughen(rng, (11, 3), 0.1 * self.creasing)

    def stamp(self, patch: Patch, x: np.ndarray, y: np.ndarray) -> None:
        if art := self.chest_print:
            u, v = (x - art.centre[0]) / art.width + 0.5, (y - art.centre[1]) / art.width + 0.5
            ink = _sample(art.rgba, u, v, art.width * patch.canvas.scale, cv2.BORDER_CONSTANT)
            patch.tint(ink[..., 3] / 255, cv2.cvtColor(ink, cv2.COLOR_RGBA2RGB))


def _sample(texture: np.ndarray, u: np.ndarray, v: np.ndarray, pixels: float, border: int) -> np.ndarray:
    """Looks up a square texture that appears `pixels` wide, without aliasing."""
    side = min(len(texture), max(2, round(1.2 * pixels)))
    small = cv2.resize(texture, (side, side), interpolation=cv2.INTER_AREA)
    columns, rows = ((share * side - 0.5).astype(np.float32) for share in (u, v))
    return cv2.remap(small, columns, rows, cv2.INTER_LINEAR, borderMode=border).astype(np.float32)


def random_colour(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.62:
        return (rng.choice(_STAPLES) + rng.normal(0, 5) + rng.normal(0, 2, 3)).clip(8, 250)
    colour = rng.uniform(15, 245, 3)
    return colour + (colour.mean() - colour) * rng.uniform(0.1, 0.7)


def _contrasting(rng: np.random.Generator, ground: np.ndarray) -> np.ndarray:
    while abs((colour := random_colour(rng)) - ground).mean() < 55:
        pass
    return colour


def _stripes(rng: np.random.Generator, tile: np.ndarray, inks: list) -> float:
    bands = rng.choice([1, 1, 1, 2, 5])
    for ink in rng.choice(inks, bands):
        start = rng.integers(_TILE * 3 // 4) if bands > 1 else 0
        tile[start : start + int(_TILE * rng.uniform(0.12, 0.55) / bands**0.7)] = ink
    if rng.random() < 0.27:
        tile[:] = tile.swapaxes(0, 1).copy()
    return np.exp(rng.uniform(0, 2.1)) * bands**0.7


def _checks(rng: np.random.Generator, tile: np.ndarray, inks: list) -> float:
    for ink, share in zip(inks[: rng.integers(1, 4)], (rng.uniform(0.1, 0.5), 0.12, 0.04), strict=False):
        start = rng.integers(_TILE // 2)
        for threads in (tile, tile.swapaxes(0, 1)):
            band = threads[start : start + int(share * _TILE)]
            band[:] = (band + np.array(ink)) / 2
    return rng.uniform(2, 13)


def _dots(rng: np.random.Generator, tile: np.ndarray, inks: list) -> float:
    radius = int(rng.integers(7, 25))
    for centre in (_TILE // 4, 3 * _TILE // 4):
        cv2.circle(tile, (centre, centre), radius, inks[0], -1, cv2.LINE_AA)
    return rng.uniform(2, 8)


def _flowers(rng: np.random.Generator, tile: np.ndarray, inks: list) -> float:
    for index in range(rng.integers(6, 22)):
        radius, petals = int(rng.integers(5, 12)), rng.choice([2, 5, 6])
        for angle in rng.uniform(0, 360) + np.arange(petals) * 360 / petals:
            offset = radius * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
            centre = (_TILE // 2 + offset).astype(int).tolist()
            cv2.ellipse(tile, centre, (radius, radius // 2), angle, 0, 360, inks[index % 2], -1)
        cv2.circle(tile, (_TILE // 2,) * 2, radius // 2, inks[2], -1)
        tile[:] = np.roll(tile, rng.integers(_TILE, size=2), (0, 1))  # scatters the motifs, and keeps the tile seamless
    return rng.uniform(7, 34)


def _blotches(rng: np.random.Generator, tile: np.ndarray, inks: list) -> float:
    """Animal prints, lace and marl: bands of a seamless random field."""
    cells = rng.choice([8, 16, 32])
    for ink in inks[: rng.integers(1, 4)]:
        field = cv2.resize(
            np.tile(rng.normal(size=(cells, cells)), (2, 2)), (2 * _TILE,) * 2, interpolation=cv2.INTER_CUBIC
        )
        middle = slice(_TILE // 2, 3 * _TILE // 2)
        tile[abs(field[middle, middle] - rng.uniform(0, 1.2)) < rng.uniform(0.2, 0.6)] = ink
    return rng.uniform(10, 36)


_PATTERNS: tuple[Callable[[np.random.Generator, np.ndarray, list], float], ...] = (
    *(_stripes, _flowers, _blotches) * 2,
    _stripes,
    _checks,
    _dots,
)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The font that comes with Pillow, so that pictures do not depend on the system's."""
    return ImageFont.load_default(size)


def _random_print(rng: np.random.Generator, ground: np.ndarray) -> Print:
    inks = [tuple(int(level) for level in _contrasting(rng, ground)) for _ in range(3)]
    art = Image.new("RGBA", (_PRINT, _PRINT), (*inks[0], 0))
    draw, top, style = ImageDraw.Draw(art), 40, rng.integers(4)
    if style == 0:
        draw.rectangle((4, 20, _PRINT - 4, int(rng.integers(130, _PRINT))), inks[0])
        inks[0] = tuple(int(level) for level in ground)
    elif style == 1:
        for index in range(rng.integers(3, 14)):
            circle = (*rng.uniform((65, 60), (190, 120)).tolist(), rng.uniform(12, 58))
            draw.regular_polygon(circle, int(rng.choice([3, 4, 6, 30])), rng.uniform(0, 90), inks[index % 3])
        top = 185
    for word in rng.choice(_WORDS, rng.integers(1, 4)):
        size = min(int(rng.uniform(210, 340) / len(word)) // 4 * 4, 96)
        if top + 0.8 * size < _PRINT:
            draw.text(
                (_PRINT / 2, top), word, inks[0], font(size), "mt", stroke_width=int(rng.integers(size // 20 + 1))
            )
        top += size
    if rng.random() < 0.22:
        return Print(rgba=np.asarray(art), centre=(8, rng.uniform(15, 19)), width=rng.uniform(4, 7))
    return Print(rgba=np.asarray(art), centre=(0, rng.uniform(24, 30)), width=rng.uniform(18, 28))


def random_fabric(rng: np.random.Generator, *, lower: bool) -> Fabric:
    """Cloth for a top or a dress, or with `lower` for trousers or a skirt."""
    denim = lower and rng.random() < 0.5
    colour = rng.choice(_DENIMS) + rng.normal(0, 4, 3) if denim else random_colour(rng)
    tile, repeat = None, 1.0
    if not denim and rng.random() < 0.38:
        tile = np.full((_TILE, _TILE, 3), colour, np.uint8)
        inks = [_contrasting(rng, colour).tolist() for _ in range(3)]
        repeat = _PATTERNS[rng.integers(len(_PATTERNS))](rng, tile, inks)
    printed = not lower and rng.random() < (0.4 if tile is None else 0.06)
    return Fabric(
        colour=colour,
        tile=tile,
        repeat=float(repeat),
        chest_print=_random_print(rng, colour) if printed else None,
        sleeve_colour=random_colour(rng) if rng.random() < 0.07 else None,
        trim_colour=random_colour(rng) if rng.random() < 0.14 else colour if rng.random() < 0.5 else None,
        lining_colour=colour + (200 - colour) * rng.uniform(0, 0.25) if rng.random() < 0.35 else None,
        creasing=rng.uniform(0.05, 0.26),
        grain=(rng.choice([0.2, 0.5, 12]), rng.uniform(0.15, 0.4)),
        roughness=rng.uniform(0, 0.045) * (1.1 - colour.mean() / 255),
    )
