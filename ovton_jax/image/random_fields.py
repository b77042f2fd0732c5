"""Random scalars and smooth random fields, for augmentation on the device."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from ovton_jax.image.filters import blur_gaussian, resize_linear

_SCALAR_COUNT = 64


class RandomSampler:
    """Draws all its numbers at once, since each call of a random generator adds to the compile time."""

    def __init__(self, key: jax.Array, size: Sequence[int], cell_size: int = 16, field_count: int = 24) -> None:
        scalar_key, field_key = jax.random.split(key)
        self._size = tuple(size)
        self._scalars, self._scalar_indices = jax.random.uniform(scalar_key, (_SCALAR_COUNT,)), itertools.count()
        grid = jax.random.normal(field_key, (size[0] // cell_size, size[1] // cell_size, field_count))
        self._fields, self._field_indices = jax.nn.sigmoid(8 * blur_gaussian(grid, 1.2)), itertools.count()

    def sample_uniform(self, low: ArrayLike, high: ArrayLike) -> jax.Array:
        fraction = jax.lax.index_in_dim(self._scalars, next(self._scalar_indices), keepdims=False)
        return low + (high - low) * fraction

    def sample_bernoulli(self, probability: ArrayLike) -> jax.Array:
        return self.sample_uniform(0, 1) < probability

    def sample_field(self, low: float, high: float) -> Float[Array, "height width"]:
        """Values from `low` to `high` that vary over about three cells."""
        field = jax.lax.index_in_dim(self._fields, next(self._field_indices), 2, keepdims=False)
        return low + (high - low) * resize_linear(field, self._size)

    def sample_fields(self, count: int) -> Float[Array, "height width count"]:
        """Independent fields from -1 to 1."""
        return jnp.stack([self.sample_field(-1, 1) for _ in range(count)], -1)
