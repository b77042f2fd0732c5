"""Losses between pictures."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp


def l1(predicted: jax.Array, truth: jax.Array) -> jax.Array:
    """The mean absolute difference."""
    return jnp.abs(predicted - truth).reshape(len(truth), -1).mean(-1)


def masked_mean(values: jax.Array, mask: jax.Array | None) -> jax.Array:
    """Each row's mean, under a (batch, height, width) mask of any size. An empty mask gives 0."""
    if mask is None:
        return values.mean((1, 2, 3))
    weights = jax.image.resize(mask, values.shape[:3], "linear")
    return jnp.sum(values.mean(-1) * weights, (1, 2)) / jnp.maximum(weights.sum((1, 2)), 1e-3)


def feature_matching(
    predicted: Sequence[jax.Array],
    truth: Sequence[jax.Array],
    weights: Sequence[float],
    mask: jax.Array | None = None,
    power: float = 1.0,
) -> jax.Array:
    """O-VITON's L_FM (equation 2), with means for its sums. Under a mask, it is the first term of equation 4."""
    pairs = zip(weights, predicted, truth, strict=True)
    total = jnp.stack([weight * masked_mean((ours - theirs) ** 2, mask) for weight, ours, theirs in pairs]).sum(0)
    return total if power == 1 else (total + 1e-8) ** power  # a root has no slope at 0


def perceptual(predicted: Sequence[jax.Array], truth: Sequence[jax.Array], weights: Sequence[float]) -> jax.Array:
    """KP-VTON's L_perc (section 3.7): a weighted sum of L1 distances between a frozen network's feature maps."""
    terms = [weight * l1(ours, theirs) for weight, ours, theirs in zip(weights, predicted, truth, strict=True)]
    return jnp.stack(terms).sum(0)
