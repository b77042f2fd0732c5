"""A strip down the trunk and each limb, for a person or for a garment shown alone.

Stations are in torsos: down from the shoulder joints for the trunk and legs, and along the arm for a sleeve.
"""

from dataclasses import dataclass

import numpy as np

from ovton_jax.geometry.frames import box_of
from ovton_jax.geometry.stature import ANKLES, CROTCH, ELBOW, HIPS, KNEES, WAIST, WRIST
from ovton_jax.image.fields import distance_to, polygon_mask
from ovton_jax.image.silhouettes import present, unit
from ovton_jax.labels import ARMS, LEGS, SHOES, Garment, Mask, Parse, joint_pair, mask_of
from ovton_jax.landmarks.drape import sleeve_edges
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.strips import Strip

_DOWN = np.array([0.0, 1.0])


@dataclass(frozen=True, kw_only=True)
class Skeleton:
    """Pairs have the viewer's left first. `on_arms` tells which of a garment's pixels belong to each sleeve."""

    trunk: Strip
    arms: tuple[Strip, ...] = ()
    on_arms: tuple[Mask, ...] = ()
    legs: tuple[Strip, ...] = ()


def skeleton_of(wearer: PersonAnalysis) -> Skeleton:
    shoulders, elbows, wrists, hips, knees, ankles = (
        wearer.joints[joint_pair(name)] for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    )
    sides, legs = ("left", "right"), []
    for side in np.argsort(hips[:, 0]):
        hip = hips[side, :2]
        knee = _seen_or_guessed(wearer, knees[side], hip, f"{sides[side]}_thigh", KNEES - HIPS)
        ankle = _seen_or_guessed(wearer, ankles[side], knee, f"{sides[side]}_shin", ANKLES - KNEES)
        ankle = _over_a_foot(wearer, ankle)
        waist = hip + (HIPS - WAIST) * (wearer.stature.shoulders - wearer.stature.hips)
        legs.append([waist, hip, knee, ankle])
    # Cloth hangs from the hips, and follows the legs only in part.
    below = np.mean(legs, axis=0)[2:]
    below[:, 0] += 0.4 * (wearer.stature.hips[0] - below[:, 0])
    below[:, 1] = np.maximum(below[:, 1], wearer.stature.hips[1] + TORSO * np.array([0.4, 0.9]))

    order = np.argsort(shoulders[:, 0])
    arms = [wearer.parts(*(f"{sides[side]}_{part}" for part in ("upper_arm", "forearm", "hand"))) for side in order]
    to_arms, to_rest = [distance_to(arm) for arm in arms], distance_to(wearer.parts("torso", "thigh", "head"))
    bare = mask_of(wearer.parse, ARMS) & (np.minimum(*to_arms) < 0.06 * TORSO)
    return Skeleton(
        trunk=Strip.through([wearer.stature.shoulders, wearer.stature.hips, *below], (0, HIPS, KNEES, ANKLES)),
        arms=tuple(
            Strip.through([joint[side, :2] for joint in (shoulders, elbows, wrists)], (0, ELBOW, WRIST))
            for side in order
        ),
        on_arms=tuple(
            (own <= other) & (bare | (own < to_rest) & (own < 0.14 * TORSO)) for own, other in (to_arms, to_arms[::-1])
        ),
        legs=tuple(Strip.through(leg, (WAIST, HIPS, KNEES, ANKLES)) for leg in legs),
    )


def _seen_or_guessed(
    wearer: PersonAnalysis, joint: np.ndarray, above: np.ndarray, part: str, length: float
) -> np.ndarray:
    """A joint past the photo's edge can be anywhere, so its bone is aimed through what shows of the limb."""
    column, row = np.clip(joint[:2], 0, np.array(wearer.parse.shape[::-1]) - 1).astype(int)
    if wearer.on_photo[row, column] and np.linalg.norm(joint[:2] - above) > 0.4 * length * TORSO:
        return joint[:2]
    pixels = np.argwhere(wearer.parts(part))[:, ::-1]
    towards = pixels.mean(0) - above if len(pixels) else _DOWN
    return above + length * TORSO * unit(towards + 0.3 * TORSO * _DOWN)


def _over_a_foot(wearer: PersonAnalysis, ankle: np.ndarray) -> np.ndarray:
    """Under wide trousers or a long skirt, the joint is a guess and can miss the shoe."""
    feet = (distance_to(~mask_of(wearer.parse, (*SHOES, *LEGS, Parse.SOCKS))) > 0.045 * TORSO) & (
        wearer.heights > KNEES
    )
    offsets = np.argwhere(feet)[:, ::-1] - ankle
    cost = np.linalg.norm(offsets * [1, 0.6], axis=1)
    return ankle + offsets[cost.argmin()] * [1, 0] if len(cost) and cost.min() < 0.3 * TORSO else ankle


def flat_skeleton(mask: Mask, garment: Garment | None, shoulder_row: float) -> Skeleton:
    """For a top, dress, jacket or skirt on a canvas. Sleeves need its landmarks."""
    _, top, _, bottom = box_of(mask).astype(int)
    ends = np.array(
        [_middle_of(mask, top, top + (bottom - top) // 4), _middle_of(mask, (top + 3 * bottom) // 4, bottom)]
    )
    if garment is None or "armpit_l" not in garment.category.landmarks:
        return Skeleton(trunk=_straight(ends, shoulder_row))
    seam = present(garment.category, ("shoulder", "armpit", "chest", "waist", "hip", "knee", "hem"))
    left, right = ([garment[f"{name}_{side}"] for name in ("neck", *seam)] for side in "lr")
    to_trunk = distance_to(polygon_mask(np.array(left + right[::-1]), mask.shape))
    arms, on_arms = [], []
    for side in "lr":
        outer, inner = (
            np.array([garment[f"{name}_{side}"] for name in names]) for names in sleeve_edges(garment.category)
        )
        on_arms.append(distance_to(polygon_mask(np.vstack([outer, inner[::-1]]), mask.shape)) <= to_trunk)
        arms.append(_sleeve_strip(outer, inner))
    ends = np.array([(left[2] + right[2]) / 2, (left[-1] + right[-1]) / 2])
    return Skeleton(trunk=_straight(ends, shoulder_row), arms=tuple(arms), on_arms=tuple(on_arms))


def _middle_of(mask: Mask, first_row: int, last_row: int) -> np.ndarray:
    pixels = np.argwhere(mask[first_row : last_row + 1])[:, ::-1] + [0, first_row]
    return pixels.mean(0) if len(pixels) else box_of(mask).reshape(2, 2).mean(0)


def _straight(ends: np.ndarray, shoulder_row: float) -> Strip:
    lean = np.clip((ends[1, 0] - ends[0, 0]) / max(ends[1, 1] - ends[0, 1], 1), -0.3, 0.3)
    start = np.array([ends[0, 0] + lean * (shoulder_row - ends[0, 1]), shoulder_row])
    return Strip.through([start, start + ANKLES * TORSO * np.array([lean, 1])], (0, ANKLES))


def _sleeve_strip(outer: np.ndarray, inner: np.ndarray) -> Strip:
    middles = (outer + inner) / 2
    middles[0] = 0.7 * outer[0] + 0.3 * inner[0]  # the joint lies just inside the shoulder's tip
    if len(middles) == 3:
        heading = unit(middles[2] - middles[0] + outer[2] - outer[0] + 0.1 * _DOWN)
        return Strip.through([middles[0], middles[0] + WRIST * TORSO * heading], (0, WRIST))
    # Most long sleeves reach the wrist, whatever scale the chest has given them.
    length = np.linalg.norm(np.diff(middles[::2], axis=0), axis=1).sum() / TORSO
    end = float(np.interp(length, (0.5, 0.75), (0.75, WRIST)))
    return Strip.through(middles[::2], (0, end / 2, end))


def flat_legs(mask: Mask) -> tuple[Skeleton, Mask]:
    """For trousers or shorts, from their outline alone; also which pixels are the left leg's."""
    _, top, _, bottom = box_of(mask).astype(int)
    waist, hems = _middle_of(mask, top, top + (bottom - top) // 6), _middle_of(mask, (top + 2 * bottom) // 3, bottom)
    crotch = find_crotch(mask)
    rows, columns = np.ogrid[: len(mask), : mask.shape[1]]
    on_left = columns < np.interp(rows, (top, crotch[1], bottom), (waist[0], crotch[0], hems[0]))
    waistband = WAIST + 0.04
    end = min(waistband + (bottom - top) / TORSO, ANKLES)
    fork = min(CROTCH, end - 0.08)
    legs = []
    for leg in (mask & on_left, mask & ~on_left):
        last = int(box_of(leg)[3]) if leg.any() else bottom
        at = np.array([top, min(crotch[1], last - 4), last], int)
        joints = [(_middle_of(leg if leg.any() else mask, max(row - 24, 0), row + 24)[0], row) for row in at]
        legs.append(Strip.through(np.array(joints), (waistband, fork, end)))
    return Skeleton(trunk=_straight(np.array([waist, hems]), top - waistband * TORSO), legs=tuple(legs)), on_left


def find_crotch(mask: Mask) -> np.ndarray:
    """The top of the gap between the legs. If they touch, it is where trousers of that waist would have it."""
    _, top, _, bottom = box_of(mask).astype(int)
    waist = np.flatnonzero(mask[top : top + (bottom - top) // 6 + 1].any(0))
    width, middle = waist[-1] - waist[0] + 1, (waist[0] + waist[-1]) // 2
    columns = np.arange(middle - width // 5, middle + width // 5 + 1)
    start = top + min(width // 3, (bottom - top) // 2)
    ends = start + np.pad(mask[start:bottom, columns], ((0, 1), (0, 0))).argmin(0)
    return np.array([np.median(columns[ends == ends.min()]), np.clip(ends.min(), start + 1, top + 0.9 * width)])
