"""Tells regions of a picture apart by their colours."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from ovton_jax.labels import Mask, Picture


def colour_shares(picture: Picture, regions: tuple[Mask, ...], smoothing: float) -> list[np.ndarray]:
    """For each region, at every pixel, the share of that region which has the pixel's colour."""
    bins = _bins(picture >> 4)
    counts = (np.bincount(bins[region], minlength=16**3) / max(region.sum(), 1) for region in regions)
    return [
        gaussian_filter(count.reshape(16, 16, 16), smoothing).astype(np.float32).ravel().take(bins) for count in counts
    ]


def _bins(levels: np.ndarray) -> np.ndarray:
    return levels[..., 0] * np.int32(256) + levels[..., 1] * np.int32(16) + levels[..., 2]


def commoner_in(picture: Picture, region: Mask, than: Mask, times: float) -> Mask:
    """The pixels whose colour is that many times commoner in one region than in another."""
    first, second = colour_shares(picture, (region, than), 0.7)
    return cv2.medianBlur((first > times * second).view(np.uint8), 3) > 0
