"""Turns a flow into a piece whose texture carries on past the garment's outline."""

import cv2
import numpy as np
from jaxtyping import Float, Int16

from ovton_jax.geometry.frames import Frame
from ovton_jax.image.fields import mirror_offsets, signed_distance
from ovton_jax.labels import Mask, Picture
from ovton_jax.warping.warped_garment import WarpedPiece


def sample_map(array: np.ndarray, points: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(array, points - np.float32(0.5), None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def find_inward_offsets(mask: Mask) -> Int16[np.ndarray, "height width 2"]:
    """Offsets that bring every point onto `mask`, clear of its edge pixels, which are part background."""
    inner = signed_distance(mask)
    # The nearest pixel of a stepped edge jumps about, which would fray the mirror image.
    return cv2.GaussianBlur(mirror_offsets(inner > min(2, 0.5 * inner.max())), (0, 0), 1.5).round().astype(np.int16)


def build_texture(image: Picture, frame: Frame, scale: float) -> Picture:
    """`frame`, enlarged by `scale` but never beyond its source, and sharpened as a camera would."""
    scale = min(scale, 1 / frame.scale)
    texture = frame.resized([max(1, round(side * scale)) for side in frame.size]).picture(image)
    return cv2.addWeighted(texture, 1.3, cv2.GaussianBlur(texture, (0, 0), 1), -0.3, 0)


def build_piece(
    texture: Picture,
    flow: Float[np.ndarray, "height width 2"],
    offsets: Int16[np.ndarray, "rows columns 2"],
    opacity: Float[np.ndarray, "height width"],
) -> WarpedPiece:
    """`flow` points into the frame of `offsets`, of which `texture` is a resized copy."""
    moves = cv2.split(sample_map(offsets, flow, cv2.INTER_NEAREST))
    planes = [
        (plane.clip(0.5, side - 0.5) + move) * np.float32(texture_side / side) - 0.5
        for plane, move, side, texture_side in zip(
            cv2.split(flow), moves, offsets.shape[1::-1], texture.shape[1::-1], strict=True
        )
    ]
    return WarpedPiece(texture=texture, flow=np.stack(planes), opacity=opacity)
