"""Weights a second loss by its gradient's norm, as VQGAN does (Esser et al., 2021), within one backward pass."""

from functools import partial

import jax
import jax.numpy as jnp


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def split_balanced(x: jax.Array, ratio: float) -> tuple[jax.Array, jax.Array]:
    """Two copies of `x`. The second's gradient is scaled to `ratio` times the norm of the first's."""
    return x, x


def _add_gradients(ratio: float, _: None, gradients: tuple[jax.Array, jax.Array]) -> tuple[jax.Array]:
    first, second = (gradient.astype(jnp.float32) for gradient in gradients)
    scale = ratio * jnp.linalg.norm(first.ravel()) / (jnp.linalg.norm(second.ravel()) + 1e-20)
    return ((first + scale * second).astype(gradients[0].dtype),)


split_balanced.defvjp(lambda x, ratio: ((x, x), None), _add_gradients)
