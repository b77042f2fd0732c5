"""Boxes for detection: overlap, anchors, offsets and non-maximum suppression, all with fixed shapes."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

_MAX_LOG_SCALE = math.log(1000 / 16)  # Detectron's cap, which keeps an untrained network's boxes finite


def box_iou(first: jax.Array, second: jax.Array) -> jax.Array:
    """Intersection over union of boxes (..., 4) that broadcast together. Empty boxes give 0."""

    def area(low: jax.Array, high: jax.Array) -> jax.Array:
        return jnp.maximum(high - low, 0).prod(-1)

    shared = area(jnp.maximum(first[..., :2], second[..., :2]), jnp.minimum(first[..., 2:], second[..., 2:]))
    union = area(first[..., :2], first[..., 2:]) + area(second[..., :2], second[..., 2:]) - shared
    return shared / jnp.maximum(union, 1e-9)


def anchor_grid(grid: Sequence[int], stride: int, sides: Sequence[float], ratios: Sequence[float]) -> np.ndarray:
    """Boxes centred on each cell, ordered by row, column, side (in strides) and ratio (height over width)."""
    half = np.array([(side / ratio**0.5, side * ratio**0.5) for side in sides for ratio in ratios]) / 2
    centres = np.stack(np.meshgrid(np.arange(grid[1]), np.arange(grid[0])), -1).reshape(-1, 1, 2) + 0.5
    return np.concatenate([centres - half, centres + half], -1).reshape(-1, 4).astype(np.float32) * stride


def _centre_and_extent(boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, jnp.maximum(boxes[..., 2:] - boxes[..., :2], 1e-3)


def encode_boxes(boxes: jax.Array, anchors: jax.Array) -> jax.Array:
    """R-CNN's offsets: the centre's shift in anchor sizes, and the log of the size's ratio."""
    centre, extent = _centre_and_extent(boxes)
    anchor_centre, anchor_extent = _centre_and_extent(anchors)
    return jnp.concatenate([(centre - anchor_centre) / anchor_extent, jnp.log(extent / anchor_extent)], -1)


def decode_boxes(offsets: jax.Array, anchors: jax.Array) -> jax.Array:
    """The inverse of `encode_boxes`."""
    anchor_centre, anchor_extent = _centre_and_extent(anchors)
    centre = anchor_centre + offsets[..., :2] * anchor_extent
    half = anchor_extent * jnp.exp(jnp.minimum(offsets[..., 2:], _MAX_LOG_SCALE)) / 2
    return jnp.concatenate([centre - half, centre + half], -1)


def non_maximum_suppression(
    boxes: jax.Array, scores: jax.Array, count: int, max_overlap: float
) -> tuple[jax.Array, jax.Array]:
    """Indices of the first `count` boxes that greedy suppression keeps, best first, and which of them exist."""

    def keep_best(remaining: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        best = jnp.argmax(remaining)
        overlapping = (box_iou(boxes[best], boxes) > max_overlap).at[best].set(True)
        return jnp.where(overlapping, -jnp.inf, remaining), (best, remaining[best] > -jnp.inf)

    return jax.lax.scan(keep_best, scores, length=count)[1]
