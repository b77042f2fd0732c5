"""Input channels with so much structure that they can be convolved without ever being made.

Each `convolved` is exact, with reflected borders and a stride of 1.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovton_jax.models.direct import direct


def one_hot_cells(labels: jax.Array, classes: int, cell: int) -> jax.Array:
    """Each class's share of every square of `cell` pixels."""
    corners = [labels[:, row::cell, column::cell] for row in range(cell) for column in range(cell)]
    return reduce(jnp.add, (jax.nn.one_hot(corner, classes) for corner in corners)) / cell**2


def broadcast(codes: jax.Array, regions: jax.Array) -> jax.Array:
    return jnp.einsum("nhwc,ncd->nhwd", regions, codes)


@dataclass(frozen=True)
class CoarseChannels:
    """An enlargement of a small grid, whose convolution can be done on that grid."""

    values: jax.Array  # (batch, rows, columns, channels)
    down: np.ndarray  # (height, rows) and (width, columns): the enlargement
    across: np.ndarray

    @property
    def depth(self) -> int:
        return self.values.shape[-1]

    def convolved(self, kernel: jax.Array) -> jax.Array:
        down, across = (
            sliding_window_view(np.pad(matrix, [(len(kernel) // 2,) * 2, (0, 0)], "reflect"), len(kernel), axis=0)
            for matrix in (self.down, self.across)
        )
        on_grid = jnp.einsum("nrcd,ijdo->nricjo", self.values, kernel)
        return jnp.einsum("hri,nriwo->nhwo", down, jnp.einsum("wcj,nricjo->nriwo", across, on_grid))


@dataclass(frozen=True)
class ClassChannels:
    """A label map's one-hot channels, then those of each pixel's class's code. Other labels give zeros."""

    labels: jax.Array
    classes: int
    cell: int = 1
    codes: jax.Array | None = None  # (batch, classes, channels)

    @property
    def depth(self) -> int:
        return self.classes + (0 if self.codes is None else self.codes.shape[-1])

    def dense(self) -> jax.Array:
        regions = one_hot_cells(self.labels, self.classes, self.cell)
        return regions if self.codes is None else jnp.concatenate([regions, broadcast(self.codes, regions)], -1)

    def convolved(self, kernel: jax.Array) -> jax.Array:
        """For a `cell` of 1. The codes fold into a kernel for each row."""
        labels = jnp.pad(self.labels.astype(jnp.int32), [(0, 0), *[(len(kernel) // 2,) * 2] * 2], "reflect")
        if self.codes is None:
            return _looked_up(labels, kernel[None])
        own, of_codes = jnp.split(kernel, [self.classes], axis=2)
        return _looked_up(labels, own + jnp.einsum("ncd,ijdo->nijco", self.codes, of_codes))


@jax.custom_vjp
def _looked_up(labels: jax.Array, kernels: jax.Array) -> jax.Array:
    """Each tap adds the weights that its label picks. There is a kernel for each row of the batch, or one for all."""
    count, taps, _, classes, outputs = kernels.shape
    height, width = (side - taps + 1 for side in labels.shape[1:])
    table = jnp.moveaxis(jnp.pad(kernels, [(0, 0)] * 3 + [(0, 1), (0, 0)]), 0, 2).reshape(taps, taps, -1, outputs)
    rows = jnp.minimum(labels, classes) + (classes + 1) * jnp.arange(count)[:, None, None]

    def summed() -> jax.Array:
        picks = (table[i, j].at[rows[:, i : i + height, j : j + width]] for i, j in product(range(taps), repeat=2))
        return reduce(jnp.add, (pick.get(mode="promise_in_bounds", wrap_negative_indices=False) for pick in picks))

    # In a branch of their own, XLA fuses the look-ups into one pass. Elsewhere it may store each, at 20 times the cost.
    return jax.lax.cond((labels < classes).any(), summed, lambda: jnp.zeros((len(labels), height, width, outputs)))


def _forward(labels: jax.Array, kernels: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _looked_up(labels, kernels), (labels, kernels)


def _backward(inputs: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[None, jax.Array]:
    """As a convolution, since a scatter for each tap would read the gradient that many times."""

    def of_one_kernel(parts: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        labels, kernel, gradient = parts
        regions = jax.nn.one_hot(labels, kernel.shape[2])
        return jax.vjp(lambda kernel: direct(regions, kernel, 1, 0), kernel)[1](gradient)[0]

    labels, kernels = inputs
    labels, gradient = (each.reshape(len(kernels), -1, *each.shape[1:]) for each in (labels, gradient))
    return None, jax.lax.map(of_one_kernel, (labels, kernels, gradient))


_looked_up.defvjp(_forward, _backward)
