"""Coordinates along and across a bent axis, such as an arm: in them, a sleeve is the same in any pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing
from scipy.spatial import KDTree

from ovton_jax.image.fields import pixel_grid
from ovton_jax.labels import Mask, Points

STEP = 1 / 128  # between stations
_BEFORE, _BEYOND = 0.45, 0.35  # how far a strip runs on past its first and last joint
_ROUNDING = 0.06  # of a bend
_STRIDE = 4  # coordinates are smooth, so they are found on a coarse grid
SIDES = np.array([[-1], [1]])  # outwards, for a left and a right edge


class Coordinates(NamedTuple):
    along: np.ndarray
    across: np.ndarray


@dataclass(frozen=True)
class Strip:
    """`along` is in the units of the joints' stations. `across` is in pixels, positive to the right of an axis that
    runs down the picture."""

    stations: np.ndarray
    spine: Points

    @classmethod
    def through(cls, joints: Points | Sequence[np.ndarray], stations: Sequence[float]) -> "Strip":
        points, known = np.array(joints, float), np.array(stations, float)
        slopes = np.diff(points, axis=0) / np.diff(known)[:, None]
        points = np.vstack([points[0] - _BEFORE * slopes[0], points, points[-1] + _BEYOND * slopes[-1]])
        known = np.concatenate([[known[0] - _BEFORE], known, [known[-1] + _BEYOND]])
        dense = np.arange(known[0], known[-1], STEP)
        spine = np.column_stack([np.interp(dense, known, axis) for axis in points.T])
        return cls(dense, gaussian_filter1d(spine, _ROUNDING / STEP, axis=0, mode="nearest"))

    @cached_property
    def _normals(self) -> np.ndarray:
        heading = np.gradient(self.spine, axis=0) + np.array([0, 1e-6])
        return heading[:, ::-1] * [1, -1] / np.linalg.norm(heading, axis=1, keepdims=True)

    def points(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """(rows, columns, 2), for a station in each row."""
        centres, normals = (
            np.column_stack([np.interp(along, self.stations, axis) for axis in field.T])[:, None]
            for field in (self.spine, self._normals)
        )
        return (centres + across[..., None] * normals).astype(np.float32)

    def coordinates(self, size: tuple[int, ...]) -> Coordinates:
        """`along` and `across` at every pixel. Past either end, `across` is the distance from that end."""
        coarse = [-(-side // _STRIDE) for side in size[:2]]
        pixels = (pixel_grid(tuple(coarse)) + 0.5) * np.array(size[1::-1]) / coarse[::-1]
        distance, nearest = KDTree(self.spine).query(pixels)
        offsets, normals = pixels - self.spine[nearest], self._normals[nearest]
        across = np.vecdot(offsets, normals)
        pace = np.maximum(np.linalg.norm(np.gradient(self.spine, axis=0), axis=1), 0.5)
        ahead = np.vecdot(offsets, normals[..., ::-1] * [-1, 1]) / pace[nearest]
        at_an_end = np.abs(ahead) > 2
        fields = (
            self.stations[nearest] + STEP * ahead.clip(-2, 2),
            np.where(at_an_end, np.copysign(distance, across), across),
        )
        return Coordinates(*(cv2.resize(field.astype(np.float32), size[1::-1]) for field in fields))

    def within(self, edges: np.ndarray, place: Coordinates) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's place between `edges`, from -1 to 1, and its signed distance to the nearer one."""
        left, right = (np.interp(place.along, self.stations, edge).astype(np.float32) for edge in edges)
        sideways = (2 * place.across - left - right) / np.maximum(right - left, 1)
        return sideways, np.minimum(place.across - left, right - place.across)

    def unrolled(self, mask: Mask, across: np.ndarray) -> Mask:
        """The mask with a row for each station."""
        return cv2.remap(mask.view(np.uint8), self.points(self.stations, across) - 0.5, None, cv2.INTER_NEAREST) > 0

    def edges(self, mask: Mask, reach: float) -> np.ndarray:
        """(2, stations): `across` of the mask's left and right edge within `reach`, or NaN where it is empty."""
        across = np.arange(-reach, reach, 1.5)
        rows = self.unrolled(mask, across)
        found = np.array([across[rows.argmax(1)], across[::-1][rows[:, ::-1].argmax(1)]])
        return np.where(rows.any(1), found, np.nan)


def widest(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Edges around both. NaN stands for nothing."""
    return SIDES * np.fmax(SIDES * edges, SIDES * others)


def tidy_edges(edges: np.ndarray, trusted: np.ndarray, notch: float, smoothing: float) -> np.ndarray:
    """Edges carried on from the trusted stations, without notches shorter than `notch`, and smoothed."""
    rows = np.flatnonzero(trusted & ~np.isnan(edges[0]))
    whole = np.array([np.interp(np.arange(edges.shape[1]), rows, edge[rows]) for edge in edges * SIDES])
    whole = grey_closing(whole, (1, 2 * round(notch / STEP / 2) + 1), mode="nearest")
    return gaussian_filter1d(whole, smoothing / STEP, mode="nearest") * SIDES
