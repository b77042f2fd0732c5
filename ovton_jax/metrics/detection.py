"""Scores of detected garments and their landmarks, each as a sum and a count for every picture."""

import jax
import jax.numpy as jnp

from ovton_jax.geometry.boxes import box_iou

_CLOSE = 0.05  # of the garment's scale


def detection_scores(
    boxes: jax.Array, categories: jax.Array, true_boxes: jax.Array, true_categories: jax.Array
) -> dict[str, tuple[jax.Array, jax.Array]]:
    """A picture with n garments is scored on its n best detections. True categories below 0 only pad.

    "box_iou" is each garment's best overlap. "recall" counts those overlapped by a half, under the right category.
    """
    present = true_categories >= 0
    count = present.sum(-1)
    allowed = jnp.arange(boxes.shape[1]) < count[:, None, None]
    overlap = box_iou(true_boxes[:, :, None], boxes[:, None]) * allowed * present[..., None]
    found = (overlap >= 0.5) & (true_categories[..., None] == categories[:, None])
    return {"box_iou": (overlap.max(-1).sum(-1), count), "recall": (found.any(-1).sum(-1), count)}


def landmark_scores(
    points: jax.Array, true_points: jax.Array, known: jax.Array, box: jax.Array
) -> dict[str, tuple[jax.Array, jax.Array]]:
    """Distances in units of the square root of the box's area: their mean, and the share within 0.05 (PCK)."""
    scale = jnp.sqrt(jnp.maximum((box[:, 2:] - box[:, :2]).prod(-1, keepdims=True), 1))
    error = jnp.linalg.norm(points - true_points, axis=-1) / scale
    count = known.sum(-1)
    return {"error": (error.sum(-1, where=known), count), "pck": ((known & (error <= _CLOSE)).sum(-1), count)}
