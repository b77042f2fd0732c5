"""Cuts a top into its torso and sleeves along its landmarks."""

import numpy as np

from ovton_jax.geometry.warp import TORSO_POINTS, sleeve_outline
from ovton_jax.image.fields import distance_to, polygon_mask
from ovton_jax.labels import KPVTON_CATEGORIES, Garment, Mask, Points


def neckline_curve(top: Garment) -> Points:
    """From `neck_l` to `neck_r`. Each half is a parabola, which keeps a V's point and rounds a crew neck."""
    t = np.linspace(0, 1, 12)[:, None]
    open_front = "neck_front" not in top.category.landmarks
    front = (top["front_top_l"] + top["front_top_r"]) / 2 if open_front else top["neck_front"]
    left, right = (
        (1 - t) * (1 - 2 * t) * top[f"neck_{side}"]
        + 4 * t * (1 - t) * top[f"neckline_{side}"]
        + t * (2 * t - 1) * front
        for side in "lr"
    )
    return np.concatenate([left, right[::-1]])


def neck_opening(top: Garment, size: tuple[int, ...]) -> Mask:
    """Everything above the front neckline. A product shot shows the inside of the back there."""
    curve = neckline_curve(top)
    up = (top["neck_l"] + top["neck_r"]) / 2 - (top["hem_l"] + top["hem_r"]) / 2
    return polygon_mask(np.concatenate([curve, curve[[-1, 0]] + 0.3 * up]), size)


def piece_outlines(top: Garment, size: tuple[int, ...]) -> np.ndarray:
    """Masks (3, height, width) of the landmarks' polygons: torso, left sleeve, right sleeve."""
    kind = KPVTON_CATEGORIES.index(top.category)
    below_collar = np.array([number - 1 for number in TORSO_POINTS[kind] if number > 6])
    masks = np.zeros((3, *size[:2]), bool)
    masks[0] = polygon_mask(np.concatenate([neckline_curve(top)[::-1], top.points[below_collar]]), size)
    for side in range(2):
        outline = top.points[sleeve_outline(kind, side)]
        # Band by band, since one polygon would have a hole where a bent sleeve overlaps itself.
        for step in range(len(outline) // 2 - 1):
            masks[1 + side] |= polygon_mask(outline[[step, step + 1, -step - 2, -step - 1]], size)
    return masks


def cut_pieces(top: Garment, mask: Mask) -> np.ndarray:
    """Shares the garment's pixels among its pieces (3, height, width): each goes to the nearest outline."""
    distances = np.stack([distance_to(outline) for outline in piece_outlines(top, mask.shape)])
    nearest = 2 - distances[::-1].argmin(0)  # a sleeve lies over the torso
    return (nearest == np.arange(3)[:, None, None]) & mask & ~neck_opening(top, mask.shape)
