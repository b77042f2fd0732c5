"""KP-VTON's warp for training on pairs: the host cuts a product image into pieces, and the device warps them."""

from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from ovton_jax.data.garment_pairs import GarmentPair, PersonRecord, find_product_top, find_worn_top
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.geometry.sampling import sample
from ovton_jax.geometry.warp import MAX_POINTS, pad_points, piece_flows
from ovton_jax.image.fields import grown
from ovton_jax.labels import KPVTON_CATEGORIES, Garment, LabelledPhoto, Picture, body_parts, mask_of
from ovton_jax.landmarks.drape import drape
from ovton_jax.landmarks.fit_figure import Figure
from ovton_jax.landmarks.pieces import cut_pieces, piece_outlines

SPLINE_SMOOTHING = 0.3  # lettering stays straight, and the try-on module corrects the outline
PIECE_REACH = 0.035  # beyond its landmarks' polygon, as a fraction of the height; further out a flow can fold back
_FLOW_STRIDE = 8  # the flows are smooth, so they are solved on a coarse grid
_MAX_DRAPE_WEIGHT, _MAX_JITTER = 0.7, 0.008  # the jitter is a fraction of the height


class ProductPieces(NamedTuple):
    """The pieces are the torso and the two sleeves. Without `is_paired`, all else is zero."""

    is_paired: Bool[np.ndarray, "*batch"]
    channels: UInt8[np.ndarray, "*batch height width 6"]  # the product image, then each piece's mask
    allowed: Bool[np.ndarray, "*batch height width 3"]  # where each piece may lie on the person
    flat: Float[np.ndarray, "*batch points 2"]
    worn: Float[np.ndarray, "*batch points 2"]
    kind: Int[np.ndarray, "*batch"]


def sample_product_pieces(
    record: PersonRecord, view: LabelledPhoto, target: Picture, rng: np.random.Generator, *, mirror: bool
) -> ProductPieces:
    """`view` is the record's person in the training frame, and `target` is `view.image` after colour augmentation."""
    size, flat, worn = target.shape[:2], find_product_top(record), find_worn_top(view)
    if not (isinstance(record, GarmentPair) and flat and worn):
        points = np.zeros((MAX_POINTS, 2), np.float32)
        channels, allowed = np.zeros((*size, 6), np.uint8), np.zeros((*size, 3), bool)
        return ProductPieces(np.array(False), channels, allowed, points, points, np.array(0, np.int32))

    frame = Frame.around(box_of(record.product_mask), size, margin=0.05, mirror=mirror)
    flat, mask = flat.moved(frame.matrix), resample(record.product_mask * np.uint8(255), frame.matrix, size) > 127
    # The pieces overlap, so that seams do not open.
    pieces = [grown(piece, 2) & mask for piece in cut_pieces(flat, mask)]
    gains = (np.array(cv2.mean(target)) + 1) / (np.array(cv2.mean(view.image)) + 1)
    image = cv2.multiply(frame.picture(record.product.image), tuple(gains))

    worn = _perturb_landmarks(worn, flat, view, rng)
    allowed = np.stack([grown(polygon, PIECE_REACH * size[0]) for polygon in piece_outlines(worn, size)], -1)
    allowed[..., 0] &= ~mask_of(np.asarray(view.body), body_parts("forearm", "hand"))
    channels = np.dstack([image, *(piece * np.uint8(255) for piece in pieces)])
    kind = np.array(KPVTON_CATEGORIES.index(flat.category), np.int32)
    return ProductPieces(np.array(True), channels, allowed, pad_points(flat.points), pad_points(worn.points), kind)


def _perturb_landmarks(worn: Garment, flat: Garment, view: LabelledPhoto, rng: np.random.Generator) -> Garment:
    """Imitates the keypoint network's errors, which resemble those of the measured drape."""
    points = worn.points + rng.normal(0, _MAX_JITTER * len(view.image) * rng.random(), worn.points.shape)
    if view.joints is not None and (figure := Figure.of(np.asarray(view.parse), np.asarray(view.body), view.joints)):
        points += rng.uniform(0, _MAX_DRAPE_WEIGHT) * (drape(flat, figure) - worn.points)
    return worn.at(points)


def warp_product_pieces(product: ProductPieces) -> tuple[UInt8[Array, "height width 3"], Float[Array, "height width"]]:
    """The warped top and its opacity, for one example. Sleeves lie over the torso."""
    size = product.allowed.shape[:2]
    grid_size = size[0] // _FLOW_STRIDE, size[1] // _FLOW_STRIDE
    flows = piece_flows(product.flat, product.worn / _FLOW_STRIDE, product.kind, grid_size, smoothing=SPLINE_SMOOTHING)
    warped = sample(product.channels, jax.image.resize(flows, (len(flows), *size, 2), "linear"))
    image, opacity = warped[0, ..., :3], jnp.zeros(size)
    for index, piece in enumerate(warped):
        alpha = jnp.where(product.allowed[..., index], piece[..., 3 + index] / 255, 0)
        image, opacity = jnp.where(alpha[..., None] > 0.5, piece[..., :3], image), jnp.maximum(opacity, alpha)
    return image.round().astype(jnp.uint8), opacity
