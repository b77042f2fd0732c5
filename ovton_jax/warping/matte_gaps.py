"""Finds background that a top's matte took in. `flat` is the top's landmarks in the frame of `image` and `mask`."""

import cv2
import numpy as np

from ovton_jax.image.fields import brightest, grown
from ovton_jax.labels import VEST, Garment, Mask, Picture
from ovton_jax.landmarks.drape import sleeve_edges

_MAX_GAP_FRACTION = 0.06  # of a region; more than that in the background's colour is a pattern
_MAX_BACKGROUND_CONTRAST = 40  # of 255


def find_strap_gaps(image: Picture, mask: Mask, flat: Garment) -> Mask:
    """Between a front and a back strap."""
    if flat.category is not VEST or flat.worn:
        return np.zeros_like(mask)
    pale = mask & (_measure_contrast(image, mask) < _MAX_BACKGROUND_CONTRAST)
    above_chest = np.arange(len(mask))[:, None] < flat["chest_l"][1]
    return pale & above_chest & (pale.sum() < _MAX_GAP_FRACTION * mask.sum())


def find_armpit_gaps(image: Picture, mask: Mask, flat: Garment) -> Mask:
    """At the narrow top of the gap under each sleeve, which a warp would enlarge."""
    near = np.zeros(mask.shape, np.uint8)
    for side in "" if flat.category is VEST else "lr":
        edge = np.array([flat[f"{name}_{side}"] for name in sleeve_edges(flat.category)[1]], np.int32)
        cv2.polylines(near, [edge], False, (1,), len(mask) // 12)
    if not (cloth := mask & (near > 0)).any():
        return cloth
    contrast = _measure_contrast(image, mask)
    pale = cloth & (contrast < 0.5 * np.median(contrast[cloth]))
    return grown(pale, 2) & (pale.sum() < _MAX_GAP_FRACTION * cloth.sum())


def _measure_contrast(image: Picture, mask: Mask) -> np.ndarray:
    """With the background's median colour. It is infinite if no background shows."""
    if not (outside := ~grown(mask, 3)).any():
        return np.full(mask.shape, np.inf)
    return brightest(np.abs(image - np.median(image[outside][::50], axis=0).astype(np.float32)))
