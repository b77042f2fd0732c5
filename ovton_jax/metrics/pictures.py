"""Measures of how alike two pictures or two colours are."""

import numpy as np
import skimage

from ovton_jax.labels import Picture

_SSIM_RADIUS = 5


def same_proportions(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one picture or map could be the other at another resolution."""
    return abs(first.shape[0] * second.shape[1] / (first.shape[1] * second.shape[0]) - 1) <= 0.01


def ssim(first: Picture, second: Picture) -> float:
    """Structural similarity (Wang et al. 2004), averaged over the channels and over every window that fits.

    The window is the paper's: 11x11, Gaussian, with a sigma of 1.5.
    """
    if first.shape != second.shape or min(first.shape[:2]) <= 2 * _SSIM_RADIUS:
        raise ValueError(f"SSIM needs pictures of one shape, at least 11x11, not {first.shape} and {second.shape}")
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    channel_axis = -1 if first.ndim == 3 else None
    return float(
        skimage.metrics.structural_similarity(first, second, data_range=255, channel_axis=channel_axis, **options)
    )


def srgb_to_lab(colours: np.ndarray) -> np.ndarray:
    """CIELAB (D65) of sRGB colours (..., 3) in [0, 255]."""
    return skimage.color.rgb2lab(colours / 255)


def cie76(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between Lab colours (..., 3). About 2.3 is just noticeable."""
    return skimage.color.deltaE_cie76(first, second)
