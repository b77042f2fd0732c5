"""Curves as arrays of points, (count, 2)."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

SIDES = (-1, 1)  # the viewer's left and right


@cache
def _spline_weights(knots: int, count: int) -> np.ndarray:
    return CubicSpline(np.linspace(0, 1, knots), np.eye(knots), bc_type="natural")(np.linspace(0, 1, count))


def spline(*knots: ArrayLike, count: int = 25) -> np.ndarray:
    """A smooth curve through `knots`."""
    return _spline_weights(len(knots), count) @ np.array(knots, float)


def profile(at: ArrayLike, positions: ArrayLike, values: ArrayLike, ease: float = 3.0) -> np.ndarray:
    """Linear interpolation with its corners rounded over `ease` either way."""
    window = np.add.outer(at, np.linspace(-ease, ease, 5))
    return np.interp(window, np.asarray(positions), np.asarray(values)).mean(-1)


def mirrored(half: np.ndarray) -> np.ndarray:
    """A curve on the right, then its mirror image backwards."""
    return np.vstack([half, half[::-1] * [-1, 1]])


def oval(centre: ArrayLike, radius_x: float, radius_y: float | None = None) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 32)
    return np.column_stack([radius_x * np.cos(angles), (radius_y or radius_x) * np.sin(angles)]) + np.asarray(centre)


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def strip(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Quadrilaterals between two curves. Unlike one outline, they leave no hole where the strip folds over."""
    return list(np.stack([first[:-1], first[1:], second[1:], second[:-1]], axis=1))


def heading(degrees: float) -> np.ndarray:
    """The unit vector that is `degrees` to the right of straight down."""
    return np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def turned(points: np.ndarray, degrees: float) -> np.ndarray:
    """Points rotated about the origin so that straight down becomes `heading(degrees)`."""
    return points @ np.array([heading(degrees + 90), heading(degrees)])
