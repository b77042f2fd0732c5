"""Whether a try-on of a person's own top preserves their arms and their build."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ovton_jax.labels import Mask, Picture
from ovton_jax.metrics.pictures import cie76, srgb_to_lab

_ARM_EROSION_KERNEL = np.ones((5, 5), np.uint8)  # 2 pixels
# CIE76 distances.
_MAX_ARM_ERROR, _MAX_BACKGROUND_DISTANCE, _MIN_LOST_ERROR = 12, 6, 15


def compute_arms_right(photo: Picture, result: Picture, arm_mask: Mask) -> float | None:
    """The fraction of the eroded `arm_mask` where `result` matches `photo`, or None if that mask is empty."""
    arms = cv2.erode(arm_mask.view(np.uint8), _ARM_EROSION_KERNEL) > 0
    if not arms.any():
        return None
    return float(np.mean(cie76(srgb_to_lab(result[arms]), srgb_to_lab(photo[arms])) <= _MAX_ARM_ERROR))


def compute_body_lost(photo: Picture, result: Picture, top_mask: Mask, background_mask: Mask) -> float | None:
    """The fraction of `top_mask` that became background in `result`, or None if `background_mask` is empty."""
    if not background_mask.any():
        return None
    background, colors = np.median(srgb_to_lab(photo[background_mask]), axis=0), srgb_to_lab(result[top_mask])
    is_changed = cie76(colors, srgb_to_lab(photo[top_mask])) > _MIN_LOST_ERROR
    return float(np.mean(is_changed & (cie76(colors, background) <= _MAX_BACKGROUND_DISTANCE)))


def average_worst_quarter(values: Sequence[float | None], *, higher_is_better: bool) -> float | None:
    """Ignores None. The quarter is rounded up."""
    ordered = sorted((value for value in values if value is not None), reverse=not higher_is_better)
    return float(np.mean(ordered[: math.ceil(len(ordered) / 4)])) if ordered else None
