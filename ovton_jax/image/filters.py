"""Filters on one image, in JAX. The first two axes are height and width; any others are filtered independently."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Shaped


def blur_gaussian(array: Shaped[ArrayLike, "height width ..."], sigma: float) -> Float[Array, "height width ..."]:
    """The kernel is normalised at the borders and not truncated, so its tails can be inverted into distances."""

    def build_kernel(length: int) -> jax.Array:
        offsets = jnp.arange(length, dtype=jnp.float32)
        kernel = jnp.exp(-0.5 * ((offsets[:, None] - offsets) / sigma) ** 2)
        return kernel / kernel.sum(1, keepdims=True)

    values = jnp.asarray(array, jnp.float32)
    values = jnp.einsum("ij,j...->i...", build_kernel(values.shape[0]), values)
    return jnp.einsum("ij,hj...->hi...", build_kernel(values.shape[1]), values)


def estimate_signed_distance(mask: Bool[Array, "height width ..."], sigma: float) -> Float[Array, "height width ..."]:
    """The smoothed distance to the mask's edge in pixels, positive inside. It saturates at about 11 * sigma."""
    inside, outside = blur_gaussian(mask, sigma), blur_gaussian(~mask, sigma)
    distance = -sigma * ndtri(jnp.clip(jnp.minimum(inside, outside), 1e-30, 0.5))
    return jnp.where(inside > outside, distance, -distance)


def filter_maximum(array: Shaped[Array, "height width ..."], radius: int) -> Float[Array, "height width ..."]:
    values = array.astype(jnp.float32)
    for axis in (0, 1):
        window = [2 * radius + 1 if index == axis else 1 for index in range(values.ndim)]
        values = jax.lax.reduce_window(values, -jnp.inf, jax.lax.max, window, [1] * values.ndim, "SAME")
    return values


def dilate_mask(mask: Bool[Array, "height width ..."], radius: int) -> Bool[Array, "height width ..."]:
    """By a square of side 2 * radius + 1."""
    return filter_maximum(mask, radius) > 0


def erode_mask(mask: Bool[Array, "height width ..."], radius: int) -> Bool[Array, "height width ..."]:
    return ~dilate_mask(~mask, radius)


def pool_average(array: Shaped[Array, "height width ..."], factor: int) -> Float[Array, "rows columns ..."]:
    height, width, *rest = array.shape
    return array.astype(jnp.float32).reshape(height // factor, factor, width // factor, factor, *rest).mean((1, 3))


def resize_linear(array: Float[Array, "height width ..."], size: Sequence[int]) -> Float[Array, "rows columns ..."]:
    return jax.image.resize(array, (*size, *array.shape[2:]), "linear", precision=jax.lax.Precision.DEFAULT)


def estimate_dominant_colours(
    image: Float[Array, "height width 3"],
    weights: Float[Array, "height width count"],
    defaults: Float[ArrayLike, "count 3"],
    tolerance: float,
) -> Float[Array, "count 3"]:
    """The mode nearest to the mean under each map of `weights`, by mean shift. An empty map gives its default."""
    pixels, weights = image.reshape(-1, 3), weights.reshape(-1, weights.shape[-1]).T
    closeness: ArrayLike = 1.0
    for _ in range(3):
        current = weights * closeness
        colours = (current @ pixels + 1e-4 * defaults) / (current.sum(1, keepdims=True) + 1e-4)
        squared_distances = sum(jnp.square(pixels[:, channel] - colours[:, channel, None]) for channel in range(3))
        closeness = 1 / jnp.square(1 + squared_distances / tolerance**2)
    return colours


def fill_push_pull(
    image: Float[Array, "height width 3"],
    weights: Float[Array, "height width count"],
    defaults: Float[ArrayLike, "count 3"],
) -> Float[Array, "height width count 3"]:
    """Extends the colours under each map of `weights` over the image (Gortler et al., 1996), towards its default."""
    levels = [jnp.concatenate([weights[..., None] * image[:, :, None], weights[..., None]], -1)]
    for _ in range(4):
        levels.append(pool_average(levels[-1], 2))
    fill = jnp.asarray(defaults)[None, None]
    for level, sigma, prior_weight in [(levels[-1], 2.0, 0.01), *((level, 0.8, 0.1) for level in levels[::-1])]:
        sums = blur_gaussian(level, sigma)
        fill = (sums[..., :3] + prior_weight * resize_linear(fill, level.shape[:2])) / (sums[..., 3:] + prior_weight)
    return fill
