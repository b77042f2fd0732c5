"""Least-squares GAN losses (O-VITON's equation 1), summed over the discriminator's scales."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from ovton_jax.labels import Tree
from ovton_jax.losses.pictures import masked_mean


def least_squares(scores: Sequence[jax.Array], target: float, mask: jax.Array | None = None) -> jax.Array:
    return jnp.stack([masked_mean((score - target) ** 2, mask) for score in scores]).sum(0)


def gan_terms(
    judge: Callable[[Tree, jax.Array], Sequence[jax.Array]], weights: Tree, real: jax.Array, fake: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The generator's term and the discriminator's. Each reaches only its own player, so their sum trains both."""
    stop = jax.lax.stop_gradient
    fooling = least_squares(judge(stop(weights), fake), 1)
    return fooling, (least_squares(judge(weights, real), 1) + least_squares(judge(weights, stop(fake)), 0)) / 2
