"""Bends one outline onto another with a smooth flow (Thirion's demons, on signed distances)."""

import cv2
import numpy as np

from ovton_jax.image.fields import pixel_grid, signed_distance
from ovton_jax.labels import Mask

_CELLS = 32  # across one `unit`
_SMOOTHINGS = (0.8, 0.55, 0.4, 0.3)  # in units: stiff at first, then supple
_ROUNDS = 5
_LARGEST_PULL = 0.1


def register(source: Mask, target: Mask, trusted: Mask, unit: float) -> np.ndarray:
    """For each pixel of `target`, where to sample `source`, as `cv2.remap` takes it.

    Only the edges within `trusted` pull. `unit` is the shapes' typical size in pixels.
    """
    size = np.array(target.shape[::-1])
    small = np.maximum(size * _CELLS / unit, 2).round().astype(int)
    moving, fixed, trust = (
        cv2.resize(mask.astype(np.float32), small, interpolation=cv2.INTER_AREA) for mask in (source, target, trusted)
    )
    moving, fixed = signed_distance(moving > 0.5), signed_distance(fixed > 0.5)
    grid = pixel_grid(fixed.shape)
    flow = np.zeros_like(grid)
    for smoothing in np.repeat(_SMOOTHINGS, _ROUNDS):
        moved = cv2.remap(moving, grid + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        slope = np.dstack(np.gradient(moved)[::-1])
        gap = np.clip(fixed - moved, -_LARGEST_PULL * _CELLS, _LARGEST_PULL * _CELLS)
        weight = trust * ((np.abs(fixed) < 1.5) | (np.abs(moved) < 1.5))
        pull = slope * (weight * gap / (np.sum(slope**2, -1) + 0.5))[..., None]
        pull, weight = (cv2.GaussianBlur(field, (0, 0), smoothing * _CELLS) for field in (pull, weight))
        flow += pull / (weight[..., None] + 0.02)
    return pixel_grid(target.shape) + cv2.resize(flow, target.shape[::-1], interpolation=cv2.INTER_CUBIC) * np.float32(
        size / small
    )
