"""The front neckline of a product shot, where the inside of the back shows through the opening."""

import cv2
import numpy as np

from ovton_jax.image.silhouettes import sample, top_edge, unit
from ovton_jax.labels import Mask, Picture, Points

_ACROSS = np.linspace(-1, 1, 41)
# Each shape is 1 - |x|^p to the power q: a V, a parabola, an ellipse, a rounded square, and steps between them.
_SHAPES = ((1, 1), (1.3, 0.9), (1.6, 0.8), (2, 1), (2, 0.7), (2, 0.5), (2.6, 0.45), (4, 0.35))
_SURE = 0.1


def open_neckline(mask: Mask, left: np.ndarray, right: np.ndarray) -> Points:
    """The silhouette's top edge between the neck's corners."""
    edge = top_edge(mask)
    return np.vstack([left, edge[(edge[:, 0] > left[0]) & (edge[:, 0] < right[0])], right])


def inner_neckline(image: Picture, mask: Mask, left: np.ndarray, right: np.ndarray) -> Points | None:
    """The curve between the neck's corners that best follows an edge in the picture, or None if none stands out."""
    half_width = (right[0] - left[0]) / 2
    if half_width < 4:
        return None
    profiles = np.array([(1 - abs(_ACROSS) ** p) ** q for p, q in _SHAPES])
    back = max(open_neckline(mask, left, right)[:, 1].max() - (left[1] + right[1]) / 2, 0)
    depths = np.arange(back + 0.36 * half_width, back + 2.2 * half_width, 1.5)
    chords = np.array(
        [(left + right) / 2 + inset * _ACROSS[:, None] * (right - left) / 2 for inset in (0.72, 0.8, 0.88, 0.96)]
    )
    drops = (depths[:, None, None] * profiles)[..., None] * [0, 1]
    curves = (chords[:, None, None] + drops).reshape(-1, len(_ACROSS), 2)
    normals = unit(np.gradient(curves, axis=1))[..., ::-1] * [-1, 1]

    # The square root brings out edges on dark cloth.
    grey = cv2.GaussianBlur(np.sqrt(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)), (0, 0), 1.0)
    inside = cv2.erode(mask.astype(np.uint8), np.ones((7, 7), np.uint8))
    slopes = np.dstack([cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)]) * inside[..., None]
    strength = np.linalg.norm(slopes, axis=2, keepdims=True)
    slopes /= strength + np.median(strength[inside > 0]) * 2 + 0.4
    across = (sample(slopes, curves) * normals).sum(-1)[:, 3:-3]
    # Every stretch must follow an edge of the same sign, or the top of a chest print would do.
    stretches = np.array([stretch.mean(1) for stretch in np.array_split(across, 5, axis=1)])
    scores = np.maximum(*(0.3 * signed.mean(0) + 0.7 * signed.min(0) for signed in (stretches, -0.85 * stretches)))
    scores *= 1 - 0.16 * np.ptp(curves[..., 1], axis=1) / half_width
    best = np.argmax(scores)
    return np.vstack([left, curves[best, 1:-1], right]) if scores[best] > _SURE else None
