"""Differentiable bilinear sampling, in the package's coordinates: the first pixel's centre is (0.5, 0.5)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def pixel_centres(size: tuple[int, ...]) -> jax.Array:
    """The (x, y) of every pixel: (height, width, 2). Sampling a picture there returns the picture."""
    return jnp.stack(jnp.meshgrid(jnp.arange(size[1]), jnp.arange(size[0])), axis=-1) + 0.5


@jax.jit
def sample(image: ArrayLike, points: ArrayLike) -> jax.Array:
    """The values of `image` (..., H, W, C) at `points` (..., h, w, 2), as floats (..., h, w, C).

    The edge repeats outwards. Leading axes broadcast.
    """
    return _sample(image, points)


@partial(jnp.vectorize, signature="(H,W,C),(h,w,2)->(h,w,C)")
def _sample(image: jax.Array, points: jax.Array) -> jax.Array:
    last = jnp.array(image.shape[1::-1]) - 1
    position = jnp.clip(points - 0.5, -1, last + 1)
    corner = jnp.floor(position)
    across, down = jnp.split(position - corner, 2, axis=-1)

    def pixel(right: int, below: int) -> jax.Array:
        index = jnp.clip(corner.astype(int) + jnp.array([right, below]), 0, last)
        return image[index[..., 1], index[..., 0]]

    upper = pixel(0, 0) * (1 - across) + pixel(1, 0) * across
    lower = pixel(0, 1) * (1 - across) + pixel(1, 1) * across
    return upper * (1 - down) + lower * down
