"""CPN's losses (Chen et al. 2018, "Cascaded Pyramid Network for Multi-Person Pose Estimation")."""

import jax
import jax.numpy as jnp


def heatmap_squared_error(heatmaps: jax.Array, targets: jax.Array) -> jax.Array:
    """The paper's L2 loss, summed over each map's cells."""
    return ((heatmaps - targets) ** 2).sum((-2, -1))


def heatmap_divergence(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """KL divergence of a softmax over each map's cells from its target, scaled to sum to 1.

    An empty map is nearly right by L2, and a network lingers there. Under a softmax it cannot.
    """
    shares = targets / jnp.maximum(targets.sum((-2, -1), keepdims=True), 1e-12)
    return (shares * (jnp.log(shares + 1e-12) - jax.nn.log_softmax(logits, (-2, -1)))).sum((-2, -1))


def mean_over_known(losses: jax.Array, known: jax.Array) -> jax.Array:
    """The mean over the last axis of the known landmarks' losses; 0 where none is known."""
    return losses.sum(-1, where=known) / jnp.maximum(known.sum(-1), 1)


def mean_over_hardest(losses: jax.Array, known: jax.Array, share: float) -> jax.Array:
    """Online hard keypoint mining (section 3.2): the mean over the worst `share` of the known landmarks.

    The paper keeps 8 of 17 joints. Garments have 8 to 39 landmarks, so this takes a share and rounds it up.
    """
    rank = jnp.argsort(jnp.argsort(jnp.where(known, -losses, jnp.inf)))
    return mean_over_known(losses, rank < share * known.sum(-1, keepdims=True))
