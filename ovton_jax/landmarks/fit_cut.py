"""The cut of a top, read from its silhouette in an upright product shot.

Each half is measured as a left half, on a mask `HEIGHT` pixels high whose middle column is the garment's axis.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax import labels
from ovton_jax.image.silhouettes import Named, along, extreme, join_sides, spread, top_edge, unit
from ovton_jax.labels import Category, Mask, Points

_ARMHOLE_DEPTH = 0.86  # from shoulder tip to armpit, in half shoulder widths
_LONG_SLEEVE = 1.85  # from shoulder tip to cuff, likewise
_STRAP = 0.17


@dataclass(frozen=True, kw_only=True)
class _Half:
    """`outline` runs from the neck's corner, around the left side, to the middle of the hem."""

    outline: Points
    axis: float
    notch: int | None  # where in the outline the sleeve parts from the torso

    def index(self, point: np.ndarray) -> int:
        return int(np.argmin(np.linalg.norm(self.outline - point, axis=1)))


def find_cut(mask: Mask) -> tuple[Category, Named]:
    """The category, and every landmark but those of the front neckline. The mask must not touch its border."""
    opened = _with_gaps_opened(mask)
    halves = [_half(side) for side in (opened, opened[:, ::-1])]
    if all(half.notch is None for half in halves) and _sleeveless(mask):
        sides = [_vest_side(half) for half in halves]
        strap = max((side["neck"][0] - side["shoulder"][0]) / (halves[0].axis - side["chest"][0]) for side in sides)
        halter = mask[: len(mask) // 12, mask.shape[1] // 2].any()
        category = labels.VEST if strap > _STRAP or halter else labels.SLING
    else:
        corners = [_sleeve_corners(half, other) for half, other in zip(halves, halves[::-1], strict=True)]
        length = np.mean(
            [
                np.linalg.norm(side["cuff_outer"] - side["shoulder"]) / (halves[0].axis - side["shoulder"][0])
                for side in corners
            ]
        )
        category = labels.LONG_SLEEVE_TOP if length > _LONG_SLEEVE else labels.SHORT_SLEEVE_TOP
        sides = [
            _sleeved_side(half, side, long=length > _LONG_SLEEVE) for half, side in zip(halves, corners, strict=True)
        ]
    named = join_sides(sides[0], sides[1], mask.shape[1])
    middle = (named["neck_l"] + named["neck_r"]) / 2
    back = np.array([middle[0], np.interp(middle[0], *top_edge(mask).T)])
    return category, named | {"neck_back": back, "hem": halves[0].outline[-1]}


def _with_gaps_opened(mask: Mask) -> Mask:
    """Where a cuff touches the torso, the gap above it is a hole. A slit down to the outline opens it."""
    opened = mask.astype(np.uint8)
    height, width = mask.shape
    contours, hierarchy = cv2.findContours(opened, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
        x, y = extreme(contour[:, 0], (0, 1))
        if (
            parent >= 0
            and np.ptp(contour[:, 0, 1]) > 0.04 * height
            and y > 0.4 * height
            and abs(x - width / 2) > 0.2 * width
        ):
            offsets = contours[parent][:, 0] - [x, y]
            distances = np.hypot(2.5 * offsets[:, 0], offsets[:, 1]) + height * (offsets[:, 1] < abs(offsets[:, 0]))
            cv2.line(opened, (x, y), contours[parent][np.argmin(distances), 0], 0, 2)
    return opened > 0


def _half(mask: Mask) -> _Half:
    axis = mask.shape[1] / 2
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    ring = max(contours, key=cv2.contourArea)[:, 0] + 0.5  # runs down the left side first
    left = ring[ring[:, 0] < axis - 0.04 * mask.shape[0]]
    neck = extreme(left if len(left) else ring, (-0.16, -1))
    ring = np.roll(ring, -np.argmin(np.linalg.norm(ring - neck, axis=1)), 0)
    hem = np.argmax(ring[:, 1] - 20 * abs(ring[:, 0] - axis))
    outline = ring[: max(int(hem), 2) + 1]
    return _Half(outline=outline, axis=axis, notch=_notch(outline, axis, mask.shape[0]))


def _notch(outline: Points, axis: float, height: int) -> int | None:
    """The sharpest dent that opens downwards or sideways. An armhole's dent is shallow and opens upwards."""
    index, step = np.arange(len(outline)), round(0.035 * height)
    before = unit(outline[np.maximum(index - step, 0)] - outline)
    after = unit(outline[np.minimum(index + step, index[-1])] - outline)
    turn = np.arctan2(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0], -(before * after).sum(1))
    turn = np.where(abs(turn) > 3, np.where((before + after)[:, 1] > 0, -np.pi, np.pi), turn)
    depth = np.where(before[:, 1] > -0.8, -turn, 0)
    depth *= (outline[:, 1] > 0.2 * height) & (outline[:, 0] < axis - 0.15 * height) & (index > step)
    depth *= (index < index[-1] - step) & (after[:, 1] > -0.2)
    overhang = outline[:, 0] - np.minimum.accumulate(outline[:, 0])
    depth *= overhang[np.minimum(index + 3 * step, index[-1])] > 0.02 * height
    if depth.max() > 0.5:
        return int(np.argmax(depth))
    # Under a cap sleeve there is hardly a dent, but the cloth juts out.
    below = int(np.argmax(outline[:, 1] > 0.45 * height))
    if overhang[below] < 0.06 * height:
        return None
    tip = int(np.argmin(outline[:below, 0]))
    return tip + int(np.argmax(outline[tip:below] @ ((outline[below] - outline[tip])[::-1] * [1, -1])))


def _sleeveless(mask: Mask) -> bool:
    """Of silhouettes without a notch, a vest's is no wider below the shoulders than at them, or is slender."""
    widths = mask.sum(1)
    return bool(widths[int(0.33 * len(widths))] < 0.62 * len(widths))


def _side_seam(path: Points, names: list[str]) -> Named:
    """`path` runs from the top of the side seam to the middle of the hem."""
    corner = max(int(np.argmax(path @ [-1, 1])), 1)
    return spread(names, path[: corner + 1]) | {"hem": path[corner]}


def _vest_side(half: _Half) -> Named:
    outline = half.outline
    neck, width = outline[0], max(half.axis - outline[:, 0].min(), 1)
    shoulder = extreme(outline[outline[:, 1] < neck[1] + 0.4 * width], (-1, -0.9))
    # The armhole ends where the outline stops moving outwards.
    depth = (outline[:, 1] - shoulder[1]) / width
    armhole = outline[(depth > 0.75) & (depth < 1.3)]
    chest = half.index(extreme(armhole, (-1, -0.2))) if len(armhole) else len(outline) // 3
    inner = neck if neck[0] > shoulder[0] + 2 else shoulder + np.array([2, 0])
    return {"neck": inner, "shoulder": shoulder, "chest": outline[chest]} | _side_seam(outline[chest:], ["waist"])


def _sleeve_corners(half: _Half, other: _Half) -> Named:
    """Without a notch of its own, a side borrows the other's, or has a long sleeve that ends level with the hem."""
    outline = half.outline
    if half.notch is not None:
        notch = half.notch
    elif other.notch is not None:
        cuff = other.outline[: other.notch + 1]
        notch = half.index(extreme(cuff, (0.6, 1)))
    else:
        corner = extreme(outline, (-1, 1))
        notch = half.index(corner + np.array([0.25 * (half.axis - corner[0]), 0]))
    sleeve = outline[: max(notch, 2) + 1]
    outer = int(np.argmax(sleeve @ [-1, 0.75]))
    heading = unit(sleeve[outer] - along(sleeve[: outer + 1], 0.6))
    inner = extreme(sleeve[outer:], heading + 0.8 * heading[::-1] * [1, -1])
    upper = sleeve[: outer + 1]
    upper = upper[upper[:, 1] <= sleeve[0, 1] + 0.9 * abs(half.axis - outline[notch, 0])]
    shoulder = extreme(upper, unit(upper[-1] - upper[0])[::-1] * [-1, 1])
    return {"shoulder": shoulder, "cuff_outer": sleeve[outer], "cuff_inner": inner, "notch": outline[notch]}


def _sleeved_side(half: _Half, corners: Named, *, long: bool) -> Named:
    outline, shoulder, notch = half.outline, corners["shoulder"], corners["notch"]
    width = half.axis - shoulder[0]
    armpit = np.array([max(notch[0], shoulder[0] + 0.06 * width), shoulder[1] + _ARMHOLE_DEPTH * width])
    armpit = notch if notch[1] < armpit[1] + 0.05 * width else armpit
    tip, outer, inner, fork = (half.index(corners[name]) for name in ("shoulder", "cuff_outer", "cuff_inner", "notch"))
    parts = ("upper", "elbow", "fore") if long else ("sleeve",)
    return (
        {"neck": outline[0], "armpit": armpit}
        | {name: corners[name] for name in ("shoulder", "cuff_outer", "cuff_inner")}
        | spread([f"{part}_outer" for part in parts], outline[min(tip, outer) : outer + 1])
        | spread([f"{part}_inner" for part in parts], np.vstack([armpit, outline[inner : fork + 1][::-1]]))
        | _side_seam(np.vstack([armpit, outline[fork:]]), ["chest", "waist"])
    )
