"""Draws trousers, shorts and skirts on a figure."""

import numpy as np

from ovton_jax.data.drawn.canvas import Canvas, Patch, Pins
from ovton_jax.data.drawn.curves import SIDES, spline
from ovton_jax.data.drawn.cuts import Bottom
from ovton_jax.data.drawn.figure import CROTCH, HIP, KNEE, Figure
from ovton_jax.image.silhouettes import along
from ovton_jax.labels import SKIRT

_WAISTBAND = 3.6


class FittedBottom:
    """A cut on a figure; `pins` fills when it is drawn."""

    def __init__(self, cut: Bottom, figure: Figure, rng: np.random.Generator) -> None:
        self.cut, self.figure, self.rng, self.pins = cut, figure, rng, Pins()
        self.edges = {side: self._edges(side) for side in SIDES}

    def _edges(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The outer edge from the waist down, and the rest of the way round to the middle."""
        cut, figure = self.cut, self.figure
        y = np.linspace(cut.top, cut.hem, 36)
        ease = np.interp(y, [cut.top, HIP, KNEE], [0.3, 0.5, cut.ease])
        ease += spline(0, 0, *self.rng.uniform(0, 2 * cut.fabric.creasing, 9), count=len(y))
        if cut.category == SKIRT:
            outer = np.column_stack([figure.width(y) + ease + cut.flare * np.linspace(0, 1, len(y)) ** 1.3, y])
            return outer, spline(outer[-1], [outer[-1, 0] / 2, cut.hem + 1.3], [0, cut.hem + 1.7])
        centre = figure.leg_centre(side, y)
        radius = figure.leg_radius(np.minimum(y, 116 + (y - 116) * 0.4)) + ease
        radius += cut.flare * ((y - CROTCH) / 60).clip(0)
        outer = np.column_stack([np.where(y < CROTCH, figure.width(y) + ease, centre + radius), y])
        inner = np.column_stack([(centre - radius).clip(0.1), y + 0.8])[y > CROTCH + 1]
        return outer, np.vstack([inner[::-1], [0, CROTCH]])

    def width(self, y: float) -> float:
        return max(float(np.interp(y, outer[:, 1], outer[:, 0])) for outer, _ in self.edges.values())

    def outline(self) -> np.ndarray:
        (left, left_inner), (right, right_inner) = self.edges.values()
        waist = spline(left[0] * [-1, 1], [0, self.cut.top + 1.3], right[0])
        return np.vstack([waist, right, right_inner, np.vstack([left, left_inner])[::-1] * [-1, 1]])

    def draw(self, canvas: Canvas) -> None:
        cut, rng = self.cut, self.rng
        patch = Patch(canvas, [self.outline()])
        cut.fabric.dye(patch, patch.x, patch.y)
        cut.fabric.weave(patch, rng)
        patch.round_off(4.5, 0.22)
        waist = self.width(cut.top)
        seams = [spline([-waist - 1, 0], [0, 1.3], [waist + 1, 0]) + np.array([0, cut.top + _WAISTBAND])]
        folds = []
        for side, (outer, inner) in self.edges.items():
            if cut.category == SKIRT:
                folds += [outer[rng.integers(3, 20) :] * [side * share, 1.02] for share in rng.uniform(0, 0.9, 4)]
                continue
            pocket = spline(
                [waist - 5.5, cut.top + 4.6], [waist - 3.8, cut.top + 9], along(outer, 11 / (cut.hem - cut.top))
            )
            loop = np.array([[waist - 6.5, cut.top + 0.8], [waist - 6.5, cut.top + 5]])
            seams += [curve * [side, 1] for curve in (pocket, loop, np.array([outer[-1], inner[0]]) - [0, 2])]
            for share in (1, 0.97, *rng.uniform(0, 0.95, 4)):
                run = rng.uniform((5, -5), (10, 2))
                folds.append((along(inner, share) + spline([0, 0], run * [0.5, 0.3], run, count=6)) * [side, 1])
            patch.shade([inner * [side, 1]], 1.2, 0.25, blur=2)
        if cut.category != SKIRT:
            seams += [spline([0, cut.top + 1], [0, CROTCH]), spline([2.8, cut.top + 5], [2.7, 56], [0, 61])]
            patch.tint(patch.lines([np.array([[0.6, cut.top + 3.1]] * 2)], 1.3), (175, 160, 130))
        patch.crease(folds, 0.9, 1.2 * cut.fabric.creasing)
        patch.shade(seams, 0.28, 0.32)
        self._pin(canvas.lay(patch, cut.category.parse, shadow=0.3))

    def _pin(self, layer: int) -> None:
        for side, (outer, inner) in self.edges.items():
            hip = along(outer, min(0.5, (HIP + 3 - self.cut.top) / (self.cut.hem - self.cut.top)))
            self.pins.add(layer, side, waist=outer[0], hip=hip, hem=outer[-1], hem_outer=outer[-1], hem_inner=inner[0])
            self.pins.add(layer, side, knee_outer=outer[abs(outer[:, 1] - KNEE).argmin()], knee_inner=along(inner, 0.5))
            self.pins.add(layer, waist=[0, self.cut.top + 1.3], crotch=inner[-1], hem=inner[-1])
