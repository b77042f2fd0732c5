"""A painter's canvas that keeps labels. Shapes are given in centimetres, with the origin at the base of the neck."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ovton_jax.geometry.frames import Frame, box_of
from ovton_jax.labels import Category, Garment, Parse, Size, Visibility, mask_of, move_points

_SUPERSAMPLING = 4
_SUBPIXEL_BITS = 4
_SHEEN = 30  # grey levels that light acts on even in black cloth


@dataclass(frozen=True)
class Sway:
    """Two wavy shears, x by y and then y by x: a lean or a wobble with an exact inverse."""

    waves: np.ndarray  # (2, count, 3): amplitude, radians per centimetre, phase

    def _shift(self, axis: int, other: np.ndarray) -> np.ndarray:
        return np.sum([size * np.sin(rate * other + phase) for size, rate, phase in self.waves[axis].tolist()], axis=0)

    def apply(self, points: np.ndarray) -> np.ndarray:
        x = points[..., 0] + self._shift(0, points[..., 1])
        return np.stack([x, points[..., 1] + self._shift(1, x)], axis=-1)

    def undo(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = y - self._shift(1, x)
        return x - self._shift(0, y), y


def _soften(values: np.ndarray, pixels: float) -> np.ndarray:
    """Close to a Gaussian blur of radius `pixels`, at a cost that does not grow with it."""
    box = (2 * round(pixels / 2) + 1,) * 2
    return cv2.blur(cv2.blur(values, box, borderType=cv2.BORDER_REPLICATE), box, borderType=cv2.BORDER_REPLICATE)


def _rgb(plane: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB)


class Canvas:
    """Patches are laid from back to front; the canvas remembers which one each pixel shows."""

    def __init__(self, backdrop: np.ndarray, frame: Frame, sway: Sway, light: float) -> None:
        """`light` is where the light comes from: -1 is the left and 1 the right."""
        self.image = backdrop.astype(np.float32)
        self.size: Size = frame.size
        self.frame, self.sway, self.light = frame, sway, light
        self.scale = float(np.sqrt(np.linalg.det(frame.matrix[:, :2])))
        self.body = np.zeros(self.size, np.uint8)
        self.uv = np.zeros((*self.size, 2), np.float32)
        self._layers = np.zeros(self.size, np.uint8)
        self._labels = [Parse.BACKGROUND]
        rows, columns = (np.arange(count, dtype=np.float32) + 0.5 for count in self.size)
        self.x, self.y = sway.undo(*(a * columns + (b * rows + c)[:, None] for a, b, c in frame.inverse.tolist()))

    def pixels(self, points: ArrayLike) -> np.ndarray:
        return move_points(self.sway.apply(np.asarray(points, float)), self.frame.matrix)

    @property
    def parse(self) -> np.ndarray:
        return np.array(self._labels, np.uint8)[self._layers]

    def lay(self, patch: "Patch", label: Parse, shadow: float = 0.0) -> int:
        """Paints a patch over what is there, with a soft shadow below it. Returns its layer number."""
        below = self.image[patch.window]
        if shadow:
            drop = np.array([[1, 0, -0.4 * self.light * self.scale], [0, 1, 0.6 * self.scale]])
            cast = cv2.warpAffine(_soften(patch.alpha, 1.2 * self.scale), drop, patch.alpha.shape[::-1])
            below *= _rgb(1 - shadow * cast * (self._layers[patch.window] > 0))
        lit = patch.colour * _rgb(patch.light) + _rgb(_SHEEN * (patch.light - 0.9))
        below += (lit - below) * _rgb(patch.alpha)
        self._layers[patch.window][patch.alpha >= 0.5] = len(self._labels)
        self._labels.append(label)
        return len(self._labels) - 1

    def mark_body(self, patch: "Patch", parts: ArrayLike, u: np.ndarray, v: np.ndarray) -> None:
        inside = patch.alpha >= 0.5
        np.copyto(self.body[patch.window], parts, where=inside, casting="unsafe")
        for channel, values in enumerate((u, v)):
            np.copyto(self.uv[patch.window][..., channel], values.clip(0, 1), where=inside)

    def garment(self, category: Category, pins: "Pins", *, worn: bool) -> Garment:
        """A garment's labels. A landmark is hidden where later layers cover all the pixels around it."""
        points = self.pixels([pins.points[name] for name in category.landmarks])
        reach = max(1, round(0.5 * self.scale))
        visibility = np.full(len(points), Visibility.UNKNOWN, np.uint8)
        for index, (x, y) in enumerate(np.floor(points).astype(int)):
            if 0 <= x < self.size[1] and 0 <= y < self.size[0]:
                around = self._layers[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
                covered = around.min() > pins.layers[category.landmarks[index]]
                visibility[index] = Visibility.HIDDEN if covered else Visibility.VISIBLE
        box = box_of(mask_of(self._layers, list(pins.layers.values())))
        return Garment(category=category, points=points, visibility=visibility, box=box, worn=worn)

    def picture(self) -> np.ndarray:
        return cv2.convertScaleAbs(np.maximum(self.image, 0))


class Pins:
    """One garment's landmarks, each with the layer of the piece that it is on."""

    def __init__(self) -> None:
        self.points: dict[str, np.ndarray] = {}
        self.layers: dict[str, int] = {}

    def add(self, layer: int, side: int = 0, **points: ArrayLike) -> None:
        """With a `side`, names get its suffix and points, given on the right, are mirrored to it."""
        for name, point in points.items():
            sided = name + ("", "_r", "_l")[side]
            self.points[sided], self.layers[sided] = np.multiply(point, [side or 1, 1]), layer


class Patch:
    """The union of some polygons, with a colour and a light level at each pixel of a window around it."""

    def __init__(self, canvas: Canvas, polygons: Sequence[np.ndarray], colour: ArrayLike = 0, side: int = 1) -> None:
        """With `side` -1, everything drawn on the patch is mirrored, so both sides can be described as the right."""
        self.canvas, self.side = canvas, side
        corners = canvas.pixels(np.vstack(polygons) * [side, 1])
        margin, limit = 2.5 * canvas.scale + 1, np.array(canvas.size[::-1])
        self._origin = np.clip(corners.min(0) - margin, 0, limit - 1).astype(int)
        end = np.clip(corners.max(0) + margin, self._origin + 1, limit).astype(int)
        self.window = np.s_[self._origin[1] : end[1], self._origin[0] : end[0]]
        self.x, self.y = canvas.x[self.window] * side, canvas.y[self.window]
        self.alpha = self.cover(polygons)
        self.light = np.ones_like(self.alpha)
        self.fill(colour)

    def fill(self, colour: ArrayLike) -> None:
        self.colour: np.ndarray = cv2.merge([np.full_like(self.alpha, level) for level in np.broadcast_to(colour, 3)])

    def _fixed_point(self, curves: Sequence[np.ndarray], zoom: int = 1) -> list[np.ndarray]:
        pixels = (self.canvas.pixels(np.vstack(curves) * [self.side, 1]) - self._origin) * zoom - 0.5
        fixed = np.round(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
        return np.split(fixed, np.cumsum([len(curve) for curve in curves[:-1]], dtype=int))

    def cover(self, polygons: Sequence[np.ndarray]) -> np.ndarray:
        """The share of each pixel that the polygons cover."""
        fine: np.ndarray = np.zeros(np.multiply(self.x.shape, _SUPERSAMPLING), np.uint8)
        for polygon in self._fixed_point(polygons, _SUPERSAMPLING):
            cv2.fillPoly(fine, [polygon], (255,), shift=_SUBPIXEL_BITS)
        while fine.shape != self.x.shape:  # OpenCV halves much faster than it quarters
            fine = cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return fine * np.float32(1 / 255)

    def lines(self, curves: Sequence[np.ndarray], width: float, blur: float = 0.0) -> np.ndarray:
        """The share of each pixel that strokes cover."""
        ink, pixels = np.zeros(self.x.shape, np.uint8), width * self.canvas.scale
        level = (255 * min(pixels / 1.3, 1),)
        cv2.polylines(ink, self._fixed_point(curves), False, level, max(1, int(pixels)), cv2.LINE_AA, _SUBPIXEL_BITS)
        share = ink * np.float32(1 / 255)
        return _soften(share, blur * self.canvas.scale) if blur else share

    def erase(self, *polygons: np.ndarray) -> None:
        self.alpha *= 1 - self.cover(polygons)

    def tint(self, share: np.ndarray, colour: ArrayLike) -> None:
        self.colour += (np.asarray(colour, np.float32) - self.colour) * _rgb(share)

    def shade(self, curves: Sequence[np.ndarray], width: float, depth: float, blur: float = 0.0) -> None:
        """Dark strokes; a negative `depth` makes them light."""
        self.light *= 1 - depth * self.lines(curves, width, blur)

    def crease(self, curves: Sequence[np.ndarray], width: float, depth: float) -> None:
        """Folds: dark in the trough, and light on the bank that faces the lamp."""
        # Shorter copies of each stroke add up to a fold that fades towards its ends.
        strokes = [[curve[trim : len(curve) - trim] for curve in curves] for trim in range(3)]
        trough = _soften(np.mean([self.lines(each, width) for each in strokes], 0), 1.5 * width * self.canvas.scale)
        self.light *= 1 - depth * (0.7 * trough - self._facing(trough, 1.3 * width))

    def roughen(self, rng: np.random.Generator, cell: tuple[float, float], depth: float) -> None:
        """Random light and shade in blotches of about `cell`, (height, width)."""
        cells = np.ceil(np.divide(self.x.shape, np.maximum(np.multiply(cell, self.canvas.scale), 1))).astype(int)
        noise = rng.standard_normal(cells + 1, np.float32)
        self.light *= 1 + depth * cv2.resize(noise, self.x.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def round_off(self, radius: float, depth: float, joined: Sequence[np.ndarray] = ()) -> None:
        """Shades the patch as a cushion, without an edge where it runs on into `joined`."""
        shape = np.maximum(self.alpha, self.cover(joined)) if joined else self.alpha
        height = _soften(shape, radius * self.canvas.scale)
        self.light *= 1 - depth * (1.7 * (1 - height) + self._facing(height, 0.55 * radius))

    def _facing(self, height: np.ndarray, run: float) -> np.ndarray:
        """How much `height` rises over `run` centimetres towards the lamp."""
        step = run * self.canvas.scale / 2
        kernel = np.array([[0, 0.6, 0], [-self.canvas.light, 0, self.canvas.light], [0, -0.6, 0]], np.float32)
        return cv2.filter2D(height, -1, kernel * step, borderType=cv2.BORDER_REPLICATE)
