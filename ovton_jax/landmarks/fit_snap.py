"""Pulls predicted landmarks onto the edge and the corners of a garment's mask."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ovton_jax.geometry.frames import box_of
from ovton_jax.image.silhouettes import sample, unit
from ovton_jax.labels import Category, Garment, Mask, Points, bounds

# Distances are shares of the garment's longer side.
_REACH = 0.12
_NEAR = 0.025
_CORNER_PULL = 0.06

_DENTS = ("armpit", "crotch")
_STRAP_CORNERS = {"neck_l": (0.4, -1), "shoulder_l": (-1, -1), "neck_r": (-0.4, -1), "shoulder_r": (1, -1)}


@dataclass(frozen=True)
class _Edge:
    """The edge of a mask and of its holes. Searches give an index into `points`, or None."""

    points: Points
    normals: Points
    contour: np.ndarray  # which closed curve each point is on
    size: float

    @classmethod
    def of(cls, mask: Mask, size: float) -> "_Edge":
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        shortest = min(40, max(map(len, contours)))  # leaves out the holes of lace
        rings = [contour[:, 0] + 0.5 for contour in contours if len(contour) >= shortest]
        normals = np.concatenate([_normals(ring, step=4) for ring in rings])
        numbers = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
        return cls(np.concatenate(rings) + 0.5 * normals, normals, numbers, size)

    def nearest(self, point: np.ndarray, facing: np.ndarray | None, limit: float) -> int | None:
        distances = np.linalg.norm(self.points - point, axis=1) / self.size
        if facing is not None:
            distances[self.normals @ facing < 0.2] = np.inf
        return int(np.argmin(distances)) if distances.min() < limit else None

    def corner(self, point: np.ndarray, facing: np.ndarray, via: np.ndarray) -> int | None:
        """The corner near `point` on the stretch of edge that passes `via`: a hem must not take a cuff's corner."""
        anchor = self.nearest(via, facing, _REACH)
        if anchor is None:
            return None
        ring = np.flatnonzero(self.contour == self.contour[anchor])
        ring = np.roll(ring, ring[0] - anchor)
        onward = self.normals[ring] @ facing > -0.25
        stretch = ring[np.minimum.accumulate(onward) | np.minimum.accumulate(onward[::-1])[::-1]]
        offsets = (self.points[stretch] - point) / self.size
        return int(stretch[np.argmin((offsets**2).sum(1) / (2 * _CORNER_PULL) - offsets @ facing)])


def snap(guess: Garment, mask: Mask) -> Garment:
    """The guess with its outline on the mask's edge. The mask must not touch its border."""
    category, box = guess.category, box_of(mask)
    size = float(max(box[2:] - box[:2]))
    ring = _ring(category)
    names = [category.landmarks[index] for index in ring]
    start = _stretched_to(guess.points[ring], box)
    edge = _Edge.of(mask, size)
    moved = guess.points[ring].copy()
    for index, (name, point, normal) in enumerate(zip(names, start, _normals(start), strict=True)):
        limit = _NEAR if _may_touch(name, names) and sample(mask, point) else _REACH
        if "armpit_l" not in names and name in _STRAP_CORNERS:
            found = edge.corner(point, unit(np.array(_STRAP_CORNERS[name])), point)
        elif partner := _other_corner(name, names):
            other = names.index(partner)
            sideways = unit(point - start[other])
            endways = sideways[::-1] * [-1, 1] * (1 if (index - other) % len(names) < len(names) / 2 else -1)
            found = edge.corner(point, unit(sideways + endways), 0.7 * point + 0.3 * start[other])
            if found is not None and np.linalg.norm(edge.points[found] - point) > 1.6 * limit * size:
                found = None
        elif name.startswith(_DENTS):
            found = edge.nearest(point, None, limit)
        else:
            found = edge.nearest(point, np.array([0, -1]) if name.startswith("neck") else normal, limit)
        if found is not None:
            moved[index] = edge.points[found]

    points = guess.points.copy()
    points[ring] = _untangled(moved, start, _NEAR * size)
    return replace(guess, points=points, box=box, worn=False)


def _ring(category: Category) -> list[int]:
    """The landmarks of the outline, down the left side and up the right."""
    names = category.landmarks
    if "neck_l" not in names:
        return [*range(3, len(names)), 2, 1, 0]
    sides = [index for index, name in enumerate(names) if not name.startswith(("neck", "front_"))]
    return [names.index("neck_l"), *sides, names.index("neck_r")]


def _may_touch(name: str, names: list[str]) -> bool:
    """Whether other cloth can lie against this landmark, and leave it no edge of the mask to go to."""
    beside_sleeve = "armpit_l" in names and name.startswith(("chest", "waist", "hip"))
    return beside_sleeve or "inner" in name or name.startswith(_DENTS)


def _other_corner(name: str, names: list[str]) -> str | None:
    """For a corner of a cuff, a hem or a waistband: the next landmark along that edge."""
    if name.startswith(("cuff_", "hem_outer", "hem_inner")):
        return name.replace("outer", "inner") if "outer" in name else name.replace("inner", "outer")
    if name in ("hem_l", "hem_r"):
        return "hem" if "hem" in names else {"hem_l": "hem_r", "hem_r": "hem_l"}[name]
    return "waist" if name.startswith("waist_") and "waist" in names else None


def _stretched_to(points: Points, box: np.ndarray) -> Points:
    """Takes out the error of scale and place that the points share, if they miss the box by more than noise."""
    own = bounds(points)
    slack = _NEAR * max(box[2:] - box[:2])
    target = np.clip(own, box - slack, box + slack)
    return target[:2] + (points - own[:2]) * (target[2:] - target[:2]) / np.maximum(own[2:] - own[:2], 1)


def _normals(ring: Points, step: int = 1) -> Points:
    """Outward, for a ring that keeps the cloth on the same side as OpenCV's contours do."""
    tangents = unit(np.roll(ring, -step, 0) - ring) + unit(ring - np.roll(ring, step, 0))
    return unit(tangents)[:, ::-1] * [-1, 1]


def _untangled(moved: Points, start: Points, tolerance: float) -> Points:
    """Where snapping has turned a side of the outline around, the end that moved farther goes back."""
    moved, before = moved.copy(), np.roll(start, -1, 0) - start
    for _ in moved:
        turned = (((np.roll(moved, -1, 0) - moved) * before).sum(1) < 0) & (np.linalg.norm(before, axis=1) > tolerance)
        if not turned.any():
            break
        worst = np.argmax(np.linalg.norm(moved - start, axis=1) * (turned | np.roll(turned, 1)))
        moved[worst] = start[worst]
    return moved
