"""Which piece of a warped top is in front where, going by the part map."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.image.fields import distance_to, signed_distance
from ovton_jax.image.silhouettes import unit
from ovton_jax.labels import ARMS, LONG_SLEEVE_TOP, Garment, Mask, body_parts, joint_pair, mask_of
from ovton_jax.landmarks.drape import sleeve_edges
from ovton_jax.perception.person import PersonAnalysis

_SHADOW_DEPTH = 0.22


def _distance_from(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    rows, columns = np.arange(size[0], dtype=np.float32)[:, None], np.arange(size[1], dtype=np.float32)
    return np.sqrt(np.min([(columns - x) ** 2 + (rows - y) ** 2 for x, y in points.tolist()], axis=0))


def forearm_axes(person: PersonAnalysis, thickness: int) -> Mask:
    return limb_axes(person, "elbow", "wrist", thickness)


def limb_axes(person: PersonAnalysis, upper: str, lower: str, thickness: int) -> Mask:
    """On each side, a line from the `upper` joint to just past the `lower` one, if that shows."""
    lines = np.zeros(person.image.shape[:2], np.uint8)
    for start, end in zip(*(person.joints[joint_pair(name)] for name in (upper, lower)), strict=True):
        if end[2] > 0.5:
            cv2.polylines(
                lines, [np.array([start, 1.1 * end - 0.1 * start])[:, :2].astype(np.int32)], False, (1,), thickness
            )
    return lines > 0


def depth_outside(mask: Mask) -> np.ndarray:
    """The signed distance to all that the mask leaves."""
    return signed_distance(~mask)


@dataclass(frozen=True, kw_only=True)
class ArmMasks:
    """Pairs have the viewer's left first."""

    span: float  # of the shoulders
    masks: list[Mask]
    in_front: list[np.ndarray]  # signed distance to what of each may lie before the torso
    upper_arms: Mask
    forearms: Mask
    raised: Mask  # forearms, perhaps in front of a shoulder


def find_arm_masks(person: PersonAnalysis) -> ArmMasks:
    body = person.body
    shoulders = person.joints[joint_pair("shoulder"), :2]
    span = float(np.linalg.norm(shoulders[0] - shoulders[1]))
    below_shoulders = _distance_from(shoulders, body.shape) > 0.45 * span
    sides = [("left", "right")[index] for index in np.argsort(shoulders[:, 0])]
    arms = [mask_of(body, body_parts(f"{side}_upper_arm", f"{side}_forearm", f"{side}_hand")) for side in sides]
    # The parse knows a bare arm better than the part map does, but not always whose side it is on.
    raised = forearm_axes(person, int(0.24 * span) + 1)
    bare = mask_of(person.parse, ARMS) & (below_shoulders | raised)
    nearer_first = distance_to(arms[0]) < distance_to(arms[1])
    arms = [arms[0] | bare & nearer_first, arms[1] | bare & ~nearer_first]
    upper_arms, forearms = (mask_of(body, body_parts(name)) for name in ("upper_arm", "forearm"))
    in_front = [signed_distance(arm & (below_shoulders | bare | ~upper_arms), 2) for arm in arms]
    return ArmMasks(
        span=span, masks=arms, in_front=in_front, upper_arms=upper_arms, forearms=forearms, raised=raised & ~upper_arms
    )


def _sleeve_bounds(arms: ArmMasks, side: int, *, long: bool) -> tuple[np.ndarray, np.ndarray]:
    """Signed distances to where a sleeve is too far from its arm to lie before the torso, and to what covers it."""
    arm, covered = arms.masks[side], arms.in_front[1 - side]
    if not long:
        covered = np.maximum(covered, signed_distance(arm & arms.raised, 2))
    return distance_to(arm) - 0.05 * arms.span, covered


def visible_pieces(pieces: list[np.ndarray], worn: Garment, arms: ArmMasks) -> list[np.ndarray]:
    """Signed distances to what shows of the torso and of each sleeve, given those to the whole pieces."""
    torso, *sleeves = pieces
    span, visible = arms.span, [np.minimum(torso, -np.maximum(*arms.in_front))]
    for side, sleeve in enumerate(sleeves):
        # The joints that place a sleeve can miss the arm a little, and no arm sticks out of its sleeve's side.
        inside = signed_distance(arms.masks[side] & _above_cuff(worn, "lr"[side], arms), 2)
        inside = np.minimum(inside, sleeve + 0.15 * span)
        astray, covered = _sleeve_bounds(arms, side, long=worn.category is LONG_SLEEVE_TOP)
        hidden = np.maximum(np.minimum(torso, astray), covered)
        visible.append(np.minimum(np.maximum(sleeve, inside), -hidden))
    if sleeves:  # where a sleeve takes the arm's place, the torso goes on beneath it and leaves no crack
        visible[0] = np.maximum(visible[0], np.minimum(torso, np.maximum(*visible[1:]) + 0.03 * span))
    return visible


def _above_cuff(worn: Garment, side: str, arms: ArmMasks) -> Mask:
    edges = [[worn[f"{name}_{side}"] for name in names[-2:]] for names in sleeve_edges(worn.category)]
    before, cuff = np.mean(edges, axis=0)
    down = unit(cuff - before)
    upper_arm, forearm = arms.upper_arms, arms.forearms
    rows, columns = np.ogrid[: upper_arm.shape[0], : upper_arm.shape[1]]
    short_of_it = (columns - cuff[0]) * down[0] < -0.01 * len(rows) - (rows - cuff[1]) * down[1]
    return upper_arm | forearm & short_of_it if worn.category is LONG_SLEEVE_TOP else upper_arm & short_of_it


def below_armpit(worn: Garment, side: str, size: tuple[int, ...]) -> np.ndarray:
    """0 around a shoulder, rising to 1 just beyond its armpit."""
    shoulder = worn[f"shoulder_{side}"]
    reach = float(np.linalg.norm(worn[f"armpit_{side}"] - shoulder)) + 1
    return np.clip(4 * (_distance_from(shoulder[None], size) / reach - 0.9), 0, 1)


def sleeves_on_top(torso: np.ndarray, sleeves: list[np.ndarray], below_armpits: list[np.ndarray]) -> list[np.ndarray]:
    """For each sleeve, the signed distance to where it supplies the cloth, over the pieces before it."""
    on_top, beneath = [], torso
    for sleeve, below in zip(sleeves, below_armpits, strict=True):
        # At the shoulder the seam is the torso's own edge. Outside every piece, the nearest one is taken.
        seam = 4 - torso + 0.2 * len(torso) * below**2
        on_top.append(np.minimum(sleeve - np.minimum(beneath, 0), seam))
        beneath = np.maximum(beneath, sleeve)
    return on_top


def contact_shadow(sleeves: list[np.ndarray], below_armpits: list[np.ndarray], size: tuple[int, ...]) -> np.ndarray:
    """A gain that darkens the cloth beside a sleeve, below the armpits. Without it, a plain sleeve would vanish."""
    gain = np.ones(size, np.float32)
    for sleeve, below in zip(sleeves, below_armpits, strict=True):
        near = (sleeve > -0.15 * size[0]) & (sleeve < 30) & (below > 0)  # further off, it is lost in rounding
        distance = sleeve[near]
        nearness = np.exp(-np.abs(distance + 1) / np.where(distance < -1, 0.008 * size[0], 1.5))
        gain[near] *= 1 - _SHADOW_DEPTH * below[near] * nearness
    return gain
