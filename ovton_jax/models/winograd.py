"""Winograd's convolution (Lavin and Gray 2016): a tile's products are taken at a few points of a polynomial.

With 6x6 tiles, a 3x3 kernel takes a quarter of the multiplications. The stride is 1, and the input is padded already.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce

import jax
import numpy as np

from ovton_jax.models.windows import adjoint, times_transpose, windows

TILE, NARROW_TILE = (6, 6), (6, 4)
_POINTS = {4: (0, 1, -1), 6: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)}  # and infinity; reciprocal pairs round least


def _evaluation(side: int, coefficients: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS[side], coefficients, increasing=True), np.eye(coefficients)[-1]])


@cache
def _transforms(sides: tuple[int, int], taps: int, order: int) -> list[np.ndarray]:
    """From a tile of the kernel, the input and the output to the points, each as one matrix."""
    along = [
        (_evaluation(side, taps), np.linalg.inv(_evaluation(side, side)).T, _evaluation(side, side - taps + 1))
        for side in sides
    ]
    return [reduce(np.kron, pair)[::order].astype(np.float32) for pair in zip(*along, strict=True)]


@dataclass(frozen=True)
class _Tiling:
    """Each method is linear, and gives (points, tiles or input channels, channels)."""

    shape: tuple[int, ...]  # the input's
    taps: int
    sides: tuple[int, int]
    order: int = 1  # of the points

    def kernel(self, kernel: jax.Array) -> jax.Array:
        matrix = _transforms(self.sides, self.taps, self.order)[0]
        return (matrix @ kernel.reshape(self.taps**2, -1)).reshape(-1, *kernel.shape[2:])

    def inputs(self, x: jax.Array) -> jax.Array:
        return self._transformed(x, self.taps - 1, _transforms(self.sides, self.taps, self.order)[1])

    def outputs(self, y: jax.Array) -> jax.Array:
        return self._transformed(y, 0, _transforms(self.sides, self.taps, self.order)[2])

    def _transformed(self, x: jax.Array, overlap: int, matrix: np.ndarray) -> jax.Array:
        steps = [side - self.taps + 1 for side in self.sides]
        counts = [-(-(side - self.taps + 1) // step) for side, step in zip(self.shape[1:3], steps, strict=True)]
        tiles = windows(x, [step + overlap for step in steps], steps, counts).transpose(3, 4, 0, 1, 2, 5)
        return (matrix @ tiles.reshape(matrix.shape[1], -1)).reshape(len(matrix), -1, x.shape[-1])


def _convolved(x: jax.Array, taps: int, sides: tuple[int, int], times_kernel: Callable) -> jax.Array:
    tiling = _Tiling(x.shape, taps, sides)
    products = times_kernel(tiling.inputs(x))
    return adjoint(tiling.outputs, (len(x), *(side - taps + 1 for side in x.shape[1:3]), products.shape[-1]), products)


@jax.jit
def transform_kernel(kernel: jax.Array) -> jax.Array:
    """Of a 3x3 kernel that will not change. As the left factor, it is multiplied by few tiles almost twice as fast."""
    return _Tiling((), 3, TILE).kernel(kernel.swapaxes(2, 3))


def with_transformed_kernel(x: jax.Array, transformed: jax.Array) -> jax.Array:
    return _convolved(x, 3, TILE, lambda tiles: times_transpose(tiles, transformed))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def winograd(x: jax.Array, kernel: jax.Array, sides: tuple[int, int]) -> jax.Array:
    return _convolved(x, len(kernel), sides, lambda tiles: tiles @ _Tiling((), len(kernel), sides).kernel(kernel))


def _forward(x: jax.Array, kernel: jax.Array, sides: tuple[int, int]) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return winograd(x, kernel, sides), (x, kernel)


def _backward(
    sides: tuple[int, int], inputs: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    # In another order, the transforms are worked out again. Shared with the forward pass, they would hold gigabytes.
    tiling = _Tiling(x.shape, len(kernel), sides, order=-1)
    transformed = tiling.outputs(gradient)
    to_inputs = times_transpose(transformed, tiling.kernel(kernel))
    to_kernel = tiling.inputs(x).swapaxes(1, 2) @ transformed
    return adjoint(tiling.inputs, x.shape, to_inputs), adjoint(tiling.kernel, kernel.shape, to_kernel)


winograd.defvjp(_forward, _backward)
