"""Draws tops, coats and dresses on a figure."""

import numpy as np

from ovton_jax.data.drawn.canvas import Canvas, Patch, Pins
from ovton_jax.data.drawn.curves import SIDES, heading, mirrored, oval, profile, rectangle, spline, strip
from ovton_jax.data.drawn.cuts import Sleeve, Top
from ovton_jax.data.drawn.fabrics import random_colour
from ovton_jax.data.drawn.figure import ARMPIT, ELBOW, HIP, WAIST, Figure
from ovton_jax.image.silhouettes import along
from ovton_jax.labels import Parse

_THIN_STRAP = 2.0


class FittedTop:
    """A cut on a figure. Curves are those of the right half; `pins` fills as the pieces are drawn."""

    def __init__(
        self, cut: Top, figure: Figure, rng: np.random.Generator, *, worn: bool, least_hem: float = 0.0
    ) -> None:
        """`least_hem` is the half width that the hem needs to clear what is worn below it."""
        self.cut, self.figure, self.rng, self.worn, self.pins = cut, figure, rng, worn, Pins()
        neck = cut.neckline
        tip = figure.shoulders + cut.shoulder_drop if cut.sleeve else min(neck.half_width + cut.strap, figure.shoulders)
        self.neck = np.array([neck.half_width, figure.shoulder_line(neck.half_width) - 0.3 - neck.stand])
        self.shoulder = np.array([tip, figure.shoulder_line(tip) - 0.3])
        self.side = self._side_seam(least_hem)
        corner = self.side[-1]
        across = np.linspace(1, 0, 14)
        self.hem = np.column_stack([corner[0] * across, corner[1] + cut.hem_curve * (1 - across**2.4)])
        self.neckline = self._opening(max(neck.depth - neck.stand - self.neck[1], 1), neck.squareness)
        self.armhole = self._armhole(self.side[0])
        collar_base = neck.half_width + 0.6
        steps = np.linspace(collar_base if neck.stand else neck.half_width, tip, 8)
        self.shoulder_seam = np.array([self.neck, *([x, figure.shoulder_line(x) - 0.3] for x in steps)])
        self.front = mirrored(np.vstack([self.neckline[::-1], self.shoulder_seam, self.armhole, self.side, self.hem]))

    def _side_seam(self, least_hem: float) -> np.ndarray:
        cut, figure = self.cut, self.figure
        top = ARMPIT + 0.8 * cut.ease + (0.6 * cut.shoulder_drop if cut.sleeve else 2.5)
        y = np.linspace(top, cut.length - max(cut.hem_curve, 0) / 2, 24)
        body = figure.width(y)
        hanging = body + cut.boxiness * (np.maximum(body, figure.chest) - body)
        ease = np.interp(y, [WAIST, HIP], [cut.ease, max(0.7, cut.ease - (figure.hips - figure.chest) * 0.7)])
        x = hanging + ease + cut.flare * ((y - 30) / (y[-1] - 30)).clip(0) ** 1.2
        x += max(least_hem - x[-1], 0) * np.linspace(0, 1, len(y)) ** 2
        if cut.hem_band > 3:  # a ribbed band draws the hem in
            x -= (
                np.interp(y[-1] - y, [0, cut.hem_band, cut.hem_band + 4], [1, 0.8, 0])
                * 0.3
                * cut.ease
                * (not least_hem)
            )
        return np.column_stack([x + self._ripple(len(y)), y])

    def _ripple(self, count: int) -> np.ndarray:
        knots = self.rng.normal(0, 0.9 * self.cut.fabric.creasing, 7).clip(-0.2, 0.4)
        return spline(0, *knots, count=count)

    def _opening(self, drop: float, squareness: float) -> np.ndarray:
        """From the side of the neck to the middle, `drop` lower."""
        angles = np.linspace(0, np.pi / 2, 18)
        curve = np.abs([np.cos(angles), np.sin(angles)]).T ** (2 / squareness)
        if self.cut.strap < _THIN_STRAP:
            strap = min(10.0, drop - 1)
            return np.vstack([self.neck, curve * [self.neck[0], drop - strap] + [0, self.neck[1] + strap]])
        return curve * [self.neck[0], drop] + [0, self.neck[1]]

    def _armpit(self, side: int) -> np.ndarray:
        """An arm that hangs in front of the side seam meets the torso further in."""
        if not self.worn or self.figure.arm(side).upper > 45:
            return self.side[0]
        steps = np.linspace(0, ELBOW - 4, 8)
        edge = self.figure.shoulder_joint + self.figure.arm(side).edge(steps, -self.figure.arm_radius(steps))
        x, y = self.side[0]
        return np.array([min(x, np.interp(y, edge[:, 1], edge[:, 0]) - 0.3), y])

    def _armhole(self, bottom: np.ndarray) -> np.ndarray:
        top = self.shoulder
        if self.cut.sleeve:
            return spline(top, (top + bottom) / 2 - [0.9, 0], bottom)
        if self.cut.strap < _THIN_STRAP:
            base = top + np.array([0, 9.5])
            return np.vstack([top, spline(base, (base + bottom) / 2 + [-0.5, 0.6], bottom)])
        inset = min(top[0], bottom[0] - 2.6)
        return spline(
            top, [(top[0] + 2 * inset) / 3, 0.6 * top[1] + 0.4 * bottom[1]], [inset + 0.7, bottom[1] - 3.5], bottom
        )

    def bodice(self, side: int) -> np.ndarray:
        """The front above the armpits, as far as it lies over the arm on `side`."""
        return mirrored(np.vstack([self.shoulder_seam, self._armhole(self._armpit(side))]))

    def sleeve_edges(self, sleeve: Sleeve, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The outer edge from the shoulder and the inner edge from the armpit, both to the cuff."""
        arm, joint = self.figure.arm(side), self.figure.shoulder_joint
        edges = []
        for start, sign, reach in ((self.shoulder, 1, 7.0), (self._armpit(side), -1, 14.0)):
            first = (start - joint) @ heading(arm.upper)
            distance = np.linspace(first, max(sleeve.length, first + (5 if sign > 0 else 1.5)), 56 if self.worn else 28)
            share, to_cuff = np.linspace(0, 1, len(distance)), distance[-1] - distance
            tube = np.interp(distance, [4, ELBOW, 55], np.array([4.2, 3.6, 2.9]) * self.figure.limbs)
            radius = np.maximum(tube, self.figure.arm_radius(distance) + 0.1) + sleeve.bell * share**2
            gathered = profile(to_cuff, [sleeve.cuff - 1, sleeve.cuff + 3], [0.25, 1], 1) if sleeve.cuff > 3 else 1
            radius += gathered * (sleeve.ease + sleeve.puff * np.sin(np.pi * share**1.3) ** 0.6)
            edge = joint + arm.edge(distance, sign * (radius + self._ripple(len(distance))))
            pull = np.exp(-(distance - first) / reach * 2) if sign > 0 else (1 - (distance - first) / reach).clip(0)
            edges.append(edge + (start - edge[0]) * pull[:, None])
        outer, inner = edges
        if self.worn:  # the muscle rounds the sleeve's head
            down = np.linalg.norm(outer - outer[0], axis=1)
            outer += np.outer(0.55 * down * np.exp(-down / 2.5), heading(arm.upper + 90))
        else:  # an empty sleeve flattens against the side, and overlaps it only a little
            beside = np.interp(inner[:, 1], self.side[:, 1], self.side[:, 0]) - 0.8
            inner[:, 0] = np.maximum(inner[:, 0], np.minimum(beside, outer[:, 0] - 6))
        return outer, inner

    def outline(self) -> np.ndarray:
        """Points that span the whole garment."""
        parts = [self.front, self.hem + np.array([0, self.cut.tail])]
        if sleeve := self.cut.sleeve:
            parts += [np.vstack(self.sleeve_edges(sleeve, side)) * [side, 1] for side in SIDES]
        return np.vstack(parts)

    def draw_back(self, canvas: Canvas) -> None:
        """The inside of the back, which shows through the neck and the armholes and below the hem."""
        cut, rng = self.cut, self.rng
        drop = cut.neckline.back_depth
        top = (
            self._opening(drop, 2)
            if drop > 0
            else spline(self.neck, [self.neck[0] / 1.6, self.neck[1] + drop * 0.7], [0, self.neck[1] + drop])
        )
        if self.worn:
            half = np.vstack([top[::-1], [self.neck[0], 24], [0, 24]])
            if not cut.neckline.stand:  # it lies behind the shoulders
                half = np.maximum(half, [0, self.neck[1] + 1])
        else:
            shows = 0 if cut.sleeve or cut.strap < _THIN_STRAP else rng.uniform(0, 1.8)
            armhole = self.armhole + np.outer(np.sin(np.linspace(0, np.pi, len(self.armhole))), [shows, 0])
            tail = self.hem + np.outer(np.sqrt(1 - np.linspace(1, 0, len(self.hem)) ** 2), [0, cut.tail])
            half = np.vstack(
                [top[::-1], self.shoulder_seam + np.array([0, 0.3]), np.vstack([armhole, self.side, tail]) - [0.3, 0.2]]
            )
            half[-1, 0] = 0
        patch = Patch(canvas, [mirrored(half)])
        cut.fabric.dye(patch, patch.x + 3, patch.y + 1.3, cut.fabric.lining_colour)
        band = [top, top * [-1, 1]]
        if cut.fabric.trim_colour is not None:
            patch.tint(patch.lines(band, 2 * cut.neckline.trim), cut.fabric.trim_colour)
        patch.light *= rng.uniform(0.68, 0.98)
        patch.shade([curve + np.array([0, cut.neckline.trim]) for curve in band], 0.25, 0.25)
        if not self.worn and rng.random() < 0.7:
            width, y = rng.uniform(0.8, 2.8), top[-1, 1] + cut.neckline.trim + rng.uniform(0, 1)
            colour = random_colour(rng) if rng.random() < 0.5 else 240
            patch.tint(patch.cover([rectangle(-width, y, width, y + rng.uniform(0.8, 2.2))]), colour)
        self.pins.add(canvas.lay(patch, cut.category.parse), neck_back=top[-1])

    def draw_front(self, canvas: Canvas) -> None:
        cut = self.cut
        patch = Patch(canvas, [self.front])
        width = np.interp(patch.y[:, patch.y.shape[1] // 2], self.side[:, 1], self.side[:, 0]).astype(np.float32)
        across = (patch.x / width[:, None]).clip(-1.2, 1.2)
        bulge = float(min(self.figure.bust + 0.3, 1))
        x = patch.x * (1 + 0.16 * bulge * across * across)  # print crowds together where the cloth turns away
        y = patch.y + 0.9 * bulge * across * across
        cut.fabric.dye(patch, x, y)
        cut.fabric.stamp(patch, x, y)
        cut.fabric.weave(patch, self.rng)
        self._drape(patch)
        self._sew(patch)
        edge = np.linspace(self.neckline[-1], self.hem[-1], 4)
        if cut.opening:
            edge[:, 0] = np.array([0.6, 0.9, 1, 1.1]) * min(cut.opening, self.neck[0])
            edge[0, 1] = np.interp(edge[0, 0], *self.neckline[::-1].T)
            edge[-1, 1] = np.interp(edge[-1, 0], *self.hem[::-1].T)
            patch.erase(mirrored(np.vstack([edge[0] - [0, 3], spline(*edge), edge[-1] + [0, 9]])))
        layer = canvas.lay(patch, cut.category.parse, shadow=self.rng.uniform(0.15, 0.4))
        self._pin_front(layer, edge)

    def _pin_front(self, layer: int, front_edge: np.ndarray) -> None:
        names = ["armpit"] * bool(self.cut.sleeve) + ["chest", "waist"]
        names += ["hip", "knee"] * (self.cut.category.parse == Parse.DRESS) + ["hem"]
        shares = np.linspace(0, 1, len(names))
        points = {name: along(self.side, share) for name, share in zip(names, shares, strict=True)}
        points |= zip(("front_top", "front_chest", "front_waist", "front_hem"), front_edge, strict=True)
        neckline = np.vstack([self.neckline[self.neckline[:, 0] > front_edge[0, 0]], front_edge[0]])
        self.pins.add(layer, neck_front=self.neckline[-1], hem=self.hem[-1])
        for side in SIDES:
            self.pins.add(layer, side, neck=self.neck, neckline=along(neckline, 0.5), shoulder=self.shoulder, **points)

    def _drape(self, patch: Patch) -> None:
        cut, rng, (armpit_x, armpit_y) = self.cut, self.rng, self.side[0]
        joined = [rectangle(-self.neck[0], -9, self.neck[0], 25), rectangle(-40, self.side[-1, 1] - 1, 40, 150)]
        if cut.sleeve:
            joined.append(rectangle(-40, self.shoulder[1], 40, armpit_y - 2))
        patch.round_off(5, 0.12 + 0.1 * self.figure.bust, joined)
        under_bust = spline([2.5, 26], [7.5, 28.5], [12.5, 26])
        patch.shade(_both(under_bust), 3, 0.12 * self.figure.bust * (1.2 - cut.boxiness), blur=4)
        patch.shade(_both(under_bust - [0, 8]), 4, -0.07 * self.figure.bust, blur=4.5)
        hanging, pulled = [], []
        for x in rng.uniform(-1, 1, 4 + int(cut.flare)):
            end, top = self.hem[0] * [x, 1] + [0, rng.uniform(-8, 6)], rng.uniform(24, cut.length - 8)
            start = np.array([x * armpit_x * rng.uniform(0.6, 1.1), top])
            hanging.append(spline(start, (start + end) / 2 + rng.normal(0, 0.8, 2), end, count=8))
        for side in SIDES:
            for share in (0, *rng.uniform(0.1, 1, 2)):
                start, run = along(self.side, share), rng.uniform((-9, -7), (-3, 7))
                pulled.append(spline(start, start + run * [0.4, 0.6], start + run, count=6) * [side, 1])
        patch.crease(hanging, rng.uniform(0.9, 1.8), cut.fabric.creasing)
        patch.crease(pulled, 0.6, cut.fabric.creasing)

    def _sew(self, patch: Patch) -> None:
        """Trims, seams, collar, buttons and pocket."""
        cut, neck = self.cut, self.cut.neckline
        trimmed = _both(self.neckline) + ([] if cut.sleeve else _both(self.armhole))
        band = patch.lines(trimmed, 2 * neck.trim)
        if cut.fabric.trim_colour is not None:
            patch.tint(band, cut.fabric.trim_colour)
        patch.light *= 1 - 0.2 * (patch.lines(trimmed, 2 * neck.trim + 0.5) - band) - 0.03 * band
        seams = _both(self.hem - [0, cut.hem_band]) + _both(self.armhole)
        if cut.yoke > neck.depth:
            seams.append(spline([-25, cut.yoke - 1], [0, cut.yoke], [25, cut.yoke - 1]))
        if neck.stand and not neck.lapels:
            seams.append(spline([-self.neck[0] - 0.6, 0], [0, 3.2], [self.neck[0] + 0.6, 0]))
            patch.crease([seams[-1], seams[-1] - [0, neck.stand / 2]], 0.6, 0.3)
        if cut.pocket:
            seams.append(np.array([[4.5, 17], [12, 17], [12, 25], [8.2, 26], [4.5, 25], [4.5, 17]]))
        top = self.neckline[-1, 1]
        if cut.buttons or cut.category.parse == Parse.COAT:
            seams += _both(spline([1.3, top], [1.3, self.hem[-1, 1]]))
        patch.shade(seams, 0.2, self.rng.uniform(0.04, 0.2))
        if cut.buttons:
            buttons = [oval([1.3 * cut.opening, y], 0.55) for y in np.arange(top + 2, cut.length, 7.5)]
            patch.tint(patch.cover(buttons), random_colour(self.rng))
        if neck.lapels:
            tip = [self.neck[0] + self.rng.uniform(-1, 2), self.rng.uniform(7, 11)]
            flaps = _both(np.array([self.neck, self.neck + np.array([2.2, 3.6]), tip, along(self.neckline, 0.75)]))
            inside = patch.cover(flaps)
            patch.light *= 1 + 0.05 * inside - 0.4 * patch.lines(flaps, 0.7, blur=0.5) * (1 - inside)

    def draw_sleeve(self, canvas: Canvas, side: int, *, behind: bool = False) -> None:
        """`behind` says that the front is still to be drawn over the sleeve, and so shades it."""
        sleeve, fabric, rng = self.cut.sleeve, self.cut.fabric, self.rng
        if sleeve is None:
            return
        outer, inner = self.sleeve_edges(sleeve, side)
        seam = self._armhole(inner[0]) - np.outer(np.sin(np.linspace(0, np.pi, len(self.armhole))) ** 0.4, [0.7, 0])
        patch = Patch(canvas, [seam, *strip(outer, inner)], side=side)
        joint_x, joint_y = self.figure.shoulder_joint.tolist()
        offset, distance = self.figure.arm(side).coordinates(patch.x - joint_x, patch.y - joint_y)
        fabric.dye(patch, offset * 1.15 + 7 * side, distance + joint_y, fabric.sleeve_colour)
        fabric.weave(patch, rng)
        cuff = np.array([outer[-1], inner[-1]])
        inwards = (outer[-2] - outer[-1]) / np.linalg.norm(outer[-2] - outer[-1])
        beyond = np.vstack([cuff + inwards, cuff[::-1] - 5 * inwards])
        patch.round_off(3, 0.13 + 0.07 * self.figure.bust, [self.bodice(side), beyond])
        if fabric.trim_colour is not None:
            patch.tint(patch.lines([cuff], 2 * sleeve.cuff) * (distance > sleeve.length - 7), fabric.trim_colour)
        patch.shade([cuff + inwards * sleeve.cuff, seam], 0.2, rng.uniform(0.04, 0.18))
        folds = []
        for index in rng.integers(1, len(outer) - 5, 3 + int(sleeve.length / 9 + 2 * sleeve.puff)):
            end = inner[index] + (outer[index + rng.integers(-1, 6)] - inner[index]) * rng.uniform(0.4, 0.95)
            folds.append(spline(inner[index], (inner[index] + end) / 2 + rng.normal(0, 0.4, 2), end, count=6))
        patch.crease(folds, 0.6, 0.8 * fabric.creasing)
        patch.shade([self.side if behind else inner], 1.1, rng.uniform(0.15, 0.45), blur=1.1)
        layer = canvas.lay(patch, self.cut.category.parse, shadow=0 if behind else 0.16)
        if "elbow_outer_l" in self.cut.category.landmarks:
            stations = {"upper": 0.25, "elbow": 0.5, "fore": 0.75, "cuff": 1.0}
        else:
            stations = {"sleeve": 0.5, "cuff": 1.0}
        for name, share in stations.items():
            self.pins.add(layer, side, **{f"{name}_outer": along(outer, share), f"{name}_inner": along(inner, share)})
        self.pins.add(layer, side, shoulder=self.shoulder, armpit=inner[0])


def _both(curve: np.ndarray) -> list[np.ndarray]:
    return [curve, curve * [-1, 1]]
