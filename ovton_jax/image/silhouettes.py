"""Measurements on masks that the landmark fitters share."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from ovton_jax.labels import Category, Mask, Points

Named = dict[str, np.ndarray]  # landmarks by name


def sample(array: np.ndarray, points: Points) -> np.ndarray:
    """The pixel under each point, or the nearest one at the border."""
    columns = np.clip(points[..., 0].astype(int), 0, array.shape[1] - 1)
    rows = np.clip(points[..., 1].astype(int), 0, array.shape[0] - 1)
    return array[rows, columns]


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.maximum(np.linalg.norm(vector, axis=-1, keepdims=True), 1e-6)


def extreme(points: Points, direction: Sequence[float] | np.ndarray) -> np.ndarray:
    """The point farthest along `direction`: a corner, when the direction points out of it."""
    return points[np.argmax(points @ np.asarray(direction))]


def reach(mask: Mask, start: np.ndarray, direction: np.ndarray, limit: float) -> float | None:
    """How far a ray from `start` stays on the mask. None if it starts off the mask or is still on it at `limit`."""
    inside = sample(mask, start + np.arange(limit)[:, None] * direction)
    return float(np.argmin(inside)) - 0.5 if inside[0] and not inside.all() else None


def along(path: Points, shares: float | Sequence[float] | np.ndarray) -> Points:
    """The points at given shares of a polyline's length."""
    lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))])
    return np.stack([np.interp(np.asarray(shares) * lengths[-1], lengths, axis) for axis in path.T], -1)


def spread(names: Sequence[str], path: Points) -> Named:
    """One landmark for each name, evenly spaced between the polyline's two ends."""
    return dict(zip(names, along(path, np.linspace(0, 1, len(names) + 2)[1:-1]), strict=True))


def top_edge(mask: Mask) -> Points:
    """The highest point of each column that has any, from left to right."""
    columns = np.flatnonzero(mask.any(0))
    return np.column_stack([columns + 0.5, mask.argmax(0)[columns]])


def without_specks(mask: Mask) -> Mask:
    """Drops the parts that are under a tenth of the largest."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    return (areas > 0.1 * areas.max())[parts]


def neckline(opening: Points) -> Named:
    """The three front landmarks of a neck opening, given as a polyline from `neck_l` to `neck_r`."""
    middle = (opening[0, 0] + opening[-1, 0]) / 2
    front = int(np.argmax(opening[:, 1] - 0.7 * abs(opening[:, 0] - middle)))
    return {
        "neckline_l": along(opening[: front + 1], 0.5),
        "neck_front": opening[front],
        "neckline_r": along(opening[front:], 0.5),
    }


def join_sides(left: Named, mirrored_right: Named, width: float) -> Named:
    """Names both sides' landmarks. The right side was measured as a left side, in a mirrored picture of `width`."""
    right = {f"{name}_r": np.array([width - x, y]) for name, (x, y) in mirrored_right.items()}
    return {f"{name}_l": point for name, point in left.items()} | right


def in_order(category: Category, named: Mapping[str, np.ndarray]) -> Points:
    return np.array([named[name] for name in category.landmarks], np.float32)


def present(category: Category, names: Iterable[str]) -> list[str]:
    """Those of the one-sided `names` that the category has."""
    return [name for name in names if f"{name}_l" in category.landmarks]
