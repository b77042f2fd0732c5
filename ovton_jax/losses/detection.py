"""RetinaNet's losses (Lin et al. 2017, "Focal Loss for Dense Object Detection")."""

import jax
import jax.numpy as jnp
import optax

from ovton_jax.geometry.boxes import box_iou, encode_boxes

BACKGROUND = -1  # as an anchor's match; as a category, a padding box
IGNORED = -2


def smooth_l1(error: jax.Array, beta: float) -> jax.Array:
    """Fast R-CNN's equation 3: quadratic below `beta`, then linear with slope 1."""
    return optax.huber_loss(error, delta=beta) / beta


def match_anchors(anchors: jax.Array, boxes: jax.Array, present: jax.Array) -> jax.Array:
    """Section 4.1: each anchor's box from an IoU of 0.5, BACKGROUND below 0.4, IGNORED in between.

    As in Detectron, a box also claims its best anchor, so that no box goes without one.
    """
    overlap = jnp.where(present, box_iou(anchors[:, None], boxes), 0)
    best = overlap.max(1)
    claims = (overlap == overlap.max(0)) & (overlap > 0)
    unmatched = jnp.where(best < 0.4, BACKGROUND, IGNORED)
    return jnp.where(claims.any(1) | (best >= 0.5), (overlap + claims).argmax(1), unmatched)


def detection_losses(
    logits: jax.Array, offsets: jax.Array, anchors: jax.Array, boxes: jax.Array, categories: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One picture's focal loss (equation 5) and box loss, each divided by the number of matched anchors.

    `logits` is (anchors, categories) and `offsets` is (anchors, 4). `categories` holds an index for each of `boxes`.
    """
    match = match_anchors(anchors, boxes, categories != BACKGROUND)
    matched = match >= 0
    labels = jax.nn.one_hot(jnp.where(matched, categories[match], BACKGROUND), logits.shape[-1])
    focal = optax.sigmoid_focal_loss(logits, labels, alpha=0.25, gamma=2.0).sum(-1)
    box = smooth_l1(offsets - encode_boxes(boxes[match], anchors), beta=1 / 9).sum(-1)
    count = jnp.maximum(matched.sum(), 1)
    return focal.sum(where=match != IGNORED) / count, box.sum(where=matched) / count
