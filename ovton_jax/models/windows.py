"""Overlapping windows of a map, from reshapes and slices alone, so that their adjoint is quick too."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp


def windows(x: jax.Array, sides: Sequence[int], steps: Sequence[int], counts: Sequence[int]) -> jax.Array:
    """(batch, rows of windows, columns of windows, height, width, channels). Past its end, `x` counts as zeros."""
    for axis in (1, 0):
        x = _along(x, axis + 1, sides[axis], steps[axis], counts[axis])
    return x.swapaxes(2, 3)


def _along(x: jax.Array, axis: int, side: int, step: int, count: int) -> jax.Array:
    starts, before = range(0, side, step), (slice(None),) * axis
    spare = (count + len(starts) - 1) * step - x.shape[axis]
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, spare if index == axis else 0, 0) for index in range(x.ndim)])
    x = x.reshape(*x.shape[:axis], -1, step, *x.shape[axis + 1 :])
    parts = [x[*before, shift : shift + count, : side - start] for shift, start in enumerate(starts)]
    return jnp.concatenate(parts, axis + 1)


def adjoint(linear: Callable[[jax.Array], jax.Array], shape: Sequence[int], value: jax.Array) -> jax.Array:
    """Takes `value` back through a linear function of arrays of `shape`."""
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, value.dtype))(value)[0]


def times_transpose(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right.mT`, moving only the smaller of the two. XLA would copy `right`, however large."""
    keep = jax.lax.optimization_barrier
    return left @ keep(right.mT) if right.size < 2 * left.size else keep(right @ keep(left.mT)).mT
