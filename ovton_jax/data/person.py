"""The inputs of KP-VTON's two networks, built the same way for training and for inference."""

import cv2
import numpy as np

from ovton_jax.geometry.warp import pad_points
from ovton_jax.labels import (
    HEAD,
    KPVTON_CATEGORIES,
    LOWER_CLOTHES,
    SKIN,
    Garment,
    LabelMap,
    Mask,
    Picture,
    Points,
    Size,
    Tree,
    body_parts,
    mask_of,
)
from ovton_jax.landmarks.drape import upright

_MIDDLE_TONE = (190, 145, 120)  # for a photo that shows no skin at all


def to_unit(points: Points, size: Size) -> np.ndarray:
    """Pixels to [-1, 1] across the picture, padded."""
    return pad_points(points / np.array(size[::-1]) * 2 - 1)


def from_unit(points: Tree, size: Size) -> Tree:
    return (points + 1) / 2 * np.array(size[::-1], np.float32)


def keypoint_inputs(body: LabelMap, flat: Garment, guess: Points) -> Tree:
    """For `KeypointPredictor`. The flat top's place and size in its own photo are taken out."""
    points = upright(flat)
    points = (points - points.mean(0)) / max(np.ptp(points[:, 1]), 1) * 2
    return {
        "body": body,
        "flat": pad_points(points),
        "kind": np.int32(KPVTON_CATEGORIES.index(flat.category)),
        "guess": to_unit(guess, (body.shape[0], body.shape[1])),
    }


def skin_tone(picture: Picture, parse: LabelMap, margin: int = 1) -> np.ndarray:
    """The median colour of the skin that shows, away from its edges."""
    skin = cv2.erode(mask_of(parse, SKIN).view(np.uint8), np.ones((3, 3), np.uint8), iterations=margin) > 0
    return np.median(picture[skin], axis=0).astype(np.float32) if skin.any() else np.array(_MIDDLE_TONE, np.float32)


def waistband_row(bottoms: Mask, body: LabelMap) -> float:
    """The first row in which the bottoms cover most of the trunk, or the picture's height."""
    trunk = mask_of(body, body_parts("torso", "thigh"))
    covered = (bottoms & trunk).sum(1) > 0.5 * trunk.sum(1)
    return float(np.argmax(covered) if covered.any() else len(body))


def tryon_inputs(
    *,
    picture: Picture,
    parse: LabelMap,
    body: LabelMap,
    skin: Mask,
    waistband: float,
    garment: Picture,
    outline: np.ndarray,
) -> Tree:
    """For `TryOnModule`, which reads `picture` only under the head, the bottoms and `skin`.

    `garment` is the warped top and `outline` its opacity. `skin` is the bare skin that the new top leaves as it is, and
    `waistband` the row below which the bottoms cover the trunk.
    """
    head = mask_of(parse, HEAD)
    return {
        "picture": picture,
        "body": body,
        "head": head,
        "skin": skin,
        "bottoms": mask_of(parse, LOWER_CLOTHES),
        "hips": mask_of(body, body_parts("torso", "thigh")) & (np.arange(len(body)) > waistband)[:, None],
        "tone": skin_tone(picture, parse),
        "garment": garment,
        "outline": (outline * ~head).astype(np.float32),
    }
