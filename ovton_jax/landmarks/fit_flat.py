"""Landmarks of a garment in a product shot, fitted to its mask."""

import numpy as np

from ovton_jax.errors import InputError
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.silhouettes import in_order, neckline
from ovton_jax.labels import SLING, Garment, Mask, Picture, Visibility
from ovton_jax.landmarks.fit_cut import find_cut
from ovton_jax.landmarks.fit_neckline import inner_neckline, open_neckline
from ovton_jax.landmarks.fit_snap import snap

_HEIGHT = 384
_MARGIN = 4
_FRONT_NECKLINE = ("neckline_l", "neck_front", "neckline_r")


def fit_flat(mask: Mask, *, image: Picture | None = None, guess: Garment | None = None) -> Garment:
    """The landmarks of the upright garment that `mask` covers.

    A `guess` keeps its category and its inner landmarks, while its outline is pulled onto the mask's edge.
    Without one, the garment is taken to be a top. Where its back fills the neck opening, the front neckline is
    looked for in `image`, and is UNKNOWN if no edge stands out there.
    """
    frame = _standard_frame(mask)
    small = resample(mask.astype(np.uint8) * 255, frame.matrix, frame.size) > 100
    if not small.any():
        raise InputError("The garment's mask is empty.")
    if guess is not None:
        return snap(guess.moved(frame.matrix), small).moved(frame.inverse)
    return _from_silhouette(small, None if image is None else frame.picture(image)).moved(frame.inverse)


def _standard_frame(mask: Mask) -> Frame:
    """The garment at a fixed height, with its centre of area on the middle column."""
    left, top, right, bottom = box_of(mask)
    scale = (_HEIGHT - 2 * _MARGIN) / max(bottom - top, (right - left) / 4, 1)
    axis = np.average(np.arange(mask.shape[1]) + 0.5, weights=mask.sum(0) + 1e-9)
    half = int(max(axis - left, right - axis) * scale) + _MARGIN
    return Frame(np.array([[scale, 0, half - scale * axis], [0, scale, _MARGIN - scale * top]]), (_HEIGHT, 2 * half))


def _from_silhouette(mask: Mask, image: Picture | None) -> Garment:
    category, named = find_cut(mask)
    corners = named["neck_l"], named["neck_r"]
    opening = open_neckline(mask, *corners)
    visibility = np.full(len(category.landmarks), Visibility.VISIBLE, np.uint8)
    width, depth = np.ptp(opening, axis=0)
    if category != SLING and depth < 0.3 * width:
        inner = None if image is None else inner_neckline(image, mask, *corners)
        if inner is None:
            visibility[category.indices(*_FRONT_NECKLINE)] = Visibility.UNKNOWN
        else:
            opening = inner
    points = in_order(category, named | neckline(opening))
    return Garment(category=category, points=points, visibility=visibility, box=box_of(mask), worn=False)
