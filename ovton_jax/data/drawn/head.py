"""Draws the face and the hair. Shapes are given from the point between the eyes."""

from dataclasses import dataclass

import numpy as np

from ovton_jax.data.drawn.canvas import Canvas, Patch
from ovton_jax.data.drawn.curves import SIDES, mirrored, oval, spline, turned
from ovton_jax.data.drawn.skin import lay_skin
from ovton_jax.labels import Parse

_HAIR_COLOURS = (
    (24, 20, 20),
    (24, 20, 20),
    (56, 38, 30),
    (98, 64, 42),
    (196, 160, 108),
    (140, 68, 38),
    (170, 166, 162),
)
_PIVOT = np.array([0, 9.0])  # where the head turns on the neck
_EYES = np.array([0, -14.5])


@dataclass(frozen=True, kw_only=True)
class Head:
    hair_colour: np.ndarray
    hair_length: float  # below the eyes; the shoulders are at about 17
    volume: float = 1.2
    waves: float = 0.3
    parting: float = 1.5
    in_front: tuple[int, ...] = ()  # sides on which long hair falls in front of the shoulder
    tilt: float = 0.0
    turn: float = 0.0  # how far the features are from the middle
    jaw: float = 5.4
    lipstick: float = 0.4

    def place(self, points: np.ndarray) -> np.ndarray:
        return turned(points - _PIVOT, self.tilt) + _PIVOT + _EYES

    @property
    def nose(self) -> np.ndarray:
        return self.place(np.array([self.turn, 3.4]))


def random_head(rng: np.random.Generator) -> Head:
    return Head(
        hair_colour=rng.choice(_HAIR_COLOURS) * rng.uniform(0.85, 1.15),
        hair_length=rng.choice([0, rng.uniform(7, 15), rng.uniform(22, 44)], p=[0.3, 0.25, 0.45]),
        volume=rng.uniform(2.5, 5) if rng.random() < 0.15 else rng.uniform(0.6, 1.8),
        waves=rng.uniform(0, 0.7),
        parting=rng.uniform(-3, 3),
        in_front=tuple(side for side in SIDES if rng.random() < 0.6),
        tilt=rng.normal(0, 5),
        turn=rng.uniform(-0.9, 0.9),
        jaw=rng.uniform(5, 6.2),
        lipstick=rng.uniform(0.2, 0.7),
    )


def _lock(head: Head, side: int, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The inner and outer edge of the hair on one side, from the parting down."""
    wide, part = 7.3 + head.volume, head.parting * side
    inner = [[part, -7.6], [part + (6.2 - part) * 0.52, -5.9], [6.0, -2.4]]
    outer = [[part * 0.8, -10.3 - head.volume * 0.75], [0.6 * wide, -9 - head.volume * 0.6], [0.95 * wide, -3.8]]
    if length:
        inner += [[6.7, 0.2 * length], [6.1, 0.58 * length], [7.2, length]]
        outer += [[wide + 0.8, 0.2 * length], [wide + 1 + 0.04 * length, 0.6 * length], [wide + 0.8, 0.95 * length]]
    else:
        inner.append([6.9, 0.6])
        outer.append([7.5, -0.2])
    edges = spline(*inner, count=40), spline(*outer, count=40)
    for edge in edges:
        edge[:, 0] += head.waves * np.sin(edge[:, 1] * 0.55 + side) * (edge[:, 1] / 10).clip(0, 1)
    return edges


def _hang(head: Head, curve: np.ndarray, side: int) -> np.ndarray:
    """Hair follows the head's tilt above the chin, and hangs straight below it."""
    curve = curve * [side, 1]
    held = (1 - (curve[:, 1:] - 6) / 12).clip(0, 1)
    return held * head.place(curve) + (1 - held) * (curve + _EYES)


def draw_back_hair(canvas: Canvas, head: Head) -> None:
    left, right = (_hang(head, _lock(head, side, min(head.hair_length, 22))[1], side) for side in SIDES)
    patch = Patch(canvas, [np.vstack([left, right[::-1]])], head.hair_colour)
    patch.light *= 0.55 + 0.35 * (abs(patch.x) / 10).clip(0, 1) ** 2
    canvas.lay(patch, Parse.HAIR)


def draw_front_hair(canvas: Canvas, head: Head, rng: np.random.Generator) -> None:
    shapes, strands = [], []
    for side in SIDES:
        length = head.hair_length if side in head.in_front else min(head.hair_length, 14.5)
        inner, outer = (_hang(head, edge, side) for edge in _lock(head, side, length))
        tip = (inner[-1] + outer[-1]) / 2 + [0, 0.05 * length]
        shapes.append(np.vstack([inner, spline(inner[-1], tip, outer[-1]), outer[::-1]]))
        for start, end in rng.uniform(0, 1, (36, 1)) + rng.normal(0, 0.06, (36, 2)):
            strands.append((inner + np.linspace(start, end, len(inner))[:, None] * (outer - inner))[rng.integers(6) :])
    patch = Patch(canvas, shapes, head.hair_colour)
    patch.round_off(1.8, 0.25)
    patch.shade([head.place(spline([-8, -3], [-5, -7.6], [0, -9], [5, -7.6], [8, -3]))], 1.5, -0.35, blur=1.8)
    patch.shade(strands[::6], 0.4, 0.25, blur=0.4)
    patch.shade(strands[::2], 0.07, 0.2, blur=0.08)
    patch.shade(strands[1::2], 0.05, -0.24, blur=0.08)
    canvas.lay(patch, Parse.HAIR, shadow=0.3)


def draw_face(canvas: Canvas, head: Head, tone: np.ndarray) -> None:
    half = spline([0, -10.4], [5, -8.6], [7, -3], [6.9, 2], [head.jaw, 6.9], [2.6, 9.9], [0, 10.6], count=36)
    ears = [oval([7 * side, 1.4], 1.0, 2.4) for side in SIDES]
    patch = Patch(canvas, [head.place(shape) for shape in (mirrored(half), *ears)], tone)
    x, y = turned(np.dstack([patch.x, patch.y]) - _PIVOT - _EYES, -head.tilt).transpose(2, 0, 1)
    canvas.mark_body(patch, np.where(x < head.turn, 23, 24), abs(x - head.turn) / 9, (y + _PIVOT[1] + 10.5) / 21)
    patch.round_off(2.6, 0.2)

    def feature(curve: np.ndarray) -> list[np.ndarray]:
        return [head.place(curve * [side, 1] + [head.turn, 0]) for side in SIDES]

    dark = np.minimum(head.hair_colour, tone * 0.45)
    rose = tone * [0.88, 0.5, 0.56]
    patch.tint(0.2 * patch.lines(feature(spline([3.8, 3.7], [4.8, 3])), 2.2, blur=1.8), rose)
    patch.shade(feature(spline([1.1, 1], [1.5, -0.7], [4.3, -0.7])), 0.9, 0.14, blur=0.9)
    patch.shade(feature(spline([0, 4.5], [0.9, 4.2], [1.5, 3.8], [1.2, 2.9])), 0.28, 0.26, blur=0.3)
    patch.shade(feature(spline([0, 0], [0, 3.2])), 0.6, -0.07, blur=0.5)
    lid = spline([1.65, 0.25], [2.5, -0.42], [3.7, -0.45], [4.6, 0.05])
    eyes = patch.cover(feature(np.vstack([lid, spline(lid[-1], [3.2, 0.58], lid[0])])))
    patch.tint(eyes, (232, 226, 222))
    patch.tint(eyes * patch.cover(feature(oval([3.05, -0.03], 0.68))), (74, 50, 36))
    lashes = np.vstack([lid, [4.95, -0.2], lid[::-1] - [0, 0.2]])
    patch.tint(patch.cover(feature(lashes) + feature(oval([3.05, -0.05], 0.28))), (26, 20, 20))
    glints = [head.place(oval([x + head.turn + 0.22 * canvas.light, -0.2], 0.11)) for x in (-3.05, 3.05)]
    patch.tint(0.8 * patch.cover(glints), 255)
    brow = np.vstack([spline([1.3, -1.5], [3.7, -2.0], [5.3, -1.4]), spline([5.3, -1.4], [3.7, -2.4], [1.4, -2.0])])
    patch.tint(0.8 * patch.cover(feature(brow)), dark)
    lips = np.vstack([spline([0, 5.9], [0.8, 5.7], [2.5, 5.85]), spline([2.5, 5.85], [1.3, 7.1], [0, 7.4])])
    patch.tint(head.lipstick * patch.cover(feature(lips)), rose * 0.92)
    patch.shade(feature(spline([0, 6.5], [1.3, 6.32], [2.65, 5.75])), 0.13, 0.42)
    lay_skin(canvas, patch, Parse.FACE, shadow=0.25)
