"""A person's labels in a standard upright frame, where garments can be measured with fixed proportions."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ovton_jax.geometry.frames import resample
from ovton_jax.image.fields import with_nearest_labels
from ovton_jax.image.silhouettes import unit
from ovton_jax.labels import JOINTS, UNLABELLED, LabelMap, Mask, Parse, body_parts, mask_of, move_points

SPAN = 96  # pixels between the shoulder joints of a person who faces the camera
HEIGHT, WIDTH = 6 * SPAN, 4 * SPAN
CENTRE = WIDTH // 2
SHOULDER_ROW = SPAN
_SPAN_PER_SPINE = 0.64

_ARM = ("shoulder", "elbow", "wrist")
_LEG = ("hip", "knee", "ankle")


@dataclass(frozen=True, kw_only=True)
class Figure:
    """The spine runs down the middle column. Sides are the viewer's, left first."""

    parse: LabelMap  # UNLABELLED beyond the photo's edge
    uncovered: LabelMap  # the parse as it would be without hair, scarves and hands in front of the trunk
    body: LabelMap
    trunk: Mask
    arms: np.ndarray  # (2, 3, 2): shoulder, elbow, wrist
    legs: np.ndarray  # (2, 3, 2): hip, knee, ankle
    to_photo: np.ndarray

    @classmethod
    def of(cls, parse: LabelMap, body: LabelMap, joints: np.ndarray) -> "Figure | None":
        """None if the joints do not span a torso."""
        arms, legs = _limbs(joints, _ARM), _limbs(joints, _LEG)
        neck = arms[:, 0].mean(0)
        spine = legs[:, 0].mean(0) - neck
        if not (np.isfinite(joints).all() and np.linalg.norm(spine) > 4):
            return None
        span = max(np.linalg.norm(arms[0, 0] - arms[1, 0]), _SPAN_PER_SPINE * np.linalg.norm(spine))
        down = unit(spine)
        linear = np.array([[down[1], -down[0]], down]) * SPAN / span
        matrix = np.column_stack([linear, [CENTRE, SHOULDER_ROW] - linear @ neck])
        arms, legs = (_left_first(move_points(limbs, matrix)) for limbs in (arms, legs))
        parse = resample(parse, matrix, (HEIGHT, WIDTH), nearest=True, fill=UNLABELLED)
        body = resample(body, matrix, (HEIGHT, WIDTH), nearest=True)
        trunk = _trunk(body, legs[:, 0])
        uncovered = _uncovered(parse, body, trunk, arms[:, 0])
        to_photo = cv2.invertAffineTransform(matrix)
        return cls(parse=parse, uncovered=uncovered, body=body, trunk=trunk, arms=arms, legs=legs, to_photo=to_photo)

    def mirrored(self) -> "Figure":
        """The figure flipped, so that code for the left side measures the right."""
        maps = {name: getattr(self, name)[:, ::-1] for name in ("parse", "uncovered", "body", "trunk")}
        limbs = {name: getattr(self, name)[::-1] * [-1, 1] + [WIDTH, 0] for name in ("arms", "legs")}
        return replace(self, **maps, **limbs)


def shoulder_line(shoulder: np.ndarray, x: float | np.ndarray) -> np.ndarray:
    """The usual height of the top of the left shoulder at column `x`, given its joint."""
    return np.interp(x, [shoulder[0], CENTRE - 0.18 * SPAN], [shoulder[1] - 0.11 * SPAN, SHOULDER_ROW - 0.23 * SPAN])


def _limbs(joints: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return joints[[[JOINTS.index(f"{side}_{name}") for name in names] for side in ("right", "left")], :2]


def _left_first(limbs: np.ndarray) -> np.ndarray:
    return limbs[np.argsort(limbs[:, 0, 0])]


def _hull(points: np.ndarray) -> Mask:
    canvas = np.zeros((HEIGHT, WIDTH), np.uint8)
    return cv2.fillConvexPoly(canvas, cv2.convexHull(points.astype(np.int32)), 1) > 0


def _trunk(body: LabelMap, hips: np.ndarray) -> Mask:
    """The torso and the hips, including what the arms hide of them."""
    torso = mask_of(body, body_parts("torso")).astype(np.uint8)
    torso[int(hips[:, 1].mean()) :] = 0
    opened = cv2.morphologyEx(torso, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    sides = hips + np.array([[-0.14, 0], [0.14, 0]]) * SPAN
    chest = [[CENTRE - 0.2 * SPAN, SHOULDER_ROW], [CENTRE + 0.2 * SPAN, SHOULDER_ROW]]
    return _hull(
        np.concatenate([*(contour[:, 0] for contour in contours), chest, sides, sides + np.array([0, 0.3]) * SPAN])
    )


def _uncovered(parse: LabelMap, body: LabelMap, trunk: Mask, shoulders: np.ndarray) -> LabelMap:
    """Covered pixels take the label of the nearest pixel that shows what lies beneath."""
    neck = [[CENTRE + side * 0.18 * SPAN, SHOULDER_ROW - 0.23 * SPAN] for side in (-1, 1)]
    yoke = _hull(np.concatenate([neck, *(shoulders + np.array([0, drop]) * SPAN for drop in (-0.11, 1))]))
    draped = mask_of(parse, (Parse.HAIR, Parse.SCARF))
    hands = mask_of(parse, (Parse.LEFT_ARM, Parse.RIGHT_ARM, Parse.GLOVE))
    covered = draped & yoke | trunk & (hands & mask_of(body, body_parts("forearm", "hand")))
    if not covered.any():
        return parse
    unusable = covered | draped | hands | mask_of(parse, (Parse.BACKGROUND, Parse.FACE, UNLABELLED))
    if unusable.all():
        return parse
    return np.where(covered, with_nearest_labels(parse, ~unusable), parse)
