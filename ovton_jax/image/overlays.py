"""Pictures of labels, for previews and debug sheets."""

import colorsys

import cv2
import numpy as np

from ovton_jax.image.fields import in_colour
from ovton_jax.labels import LabelMap, Picture, Points

# Golden-ratio hues keep neighbouring ids apart.
_PALETTE = np.array(
    [(0, 0, 0), *(colorsys.hsv_to_rgb(label * 0.618 % 1, 0.75, 255 - 60 * (label % 2)) for label in range(1, 256))],
    np.uint8,
)


def colour_labels(labels: LabelMap, over: Picture | None = None) -> Picture:
    if over is None:
        return _PALETTE[labels]
    colours = cv2.resize(_PALETTE[labels], over.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.addWeighted(colours, 0.6, over, 0.4, 0)


def mark_points(picture: Picture, points: Points, colour: tuple[int, int, int] = (255, 40, 40)) -> Picture:
    marked = np.ascontiguousarray(picture).copy()
    radius = max(1, len(picture) // 130)
    for x, y in np.nan_to_num(points).clip(-1e5, 1e5).astype(int).tolist():
        cv2.circle(marked, (x, y), radius + 1, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(marked, (x, y), radius, colour, -1, cv2.LINE_AA)
    return marked


def on_grey(picture: Picture, opacity: np.ndarray) -> Picture:
    return (150 + in_colour(opacity) * (picture - np.float32(150))).astype(np.uint8)


def to_picture(signed: np.ndarray) -> Picture:
    """[-1, 1] to uint8."""
    return ((np.asarray(signed) + 1) * 127.5).round().clip(0, 255).astype(np.uint8)
