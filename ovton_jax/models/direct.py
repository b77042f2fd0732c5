"""Convolutions that take every product, arranged so that XLA's CPU back end runs them and their gradients quickly.

That back end is quick only on NHWC convolutions with many outputs, and on large matrix products. It rewrites its own
gradients into that layout, but not inside a loop, where they are 20 to 60 times slower.
"""

from functools import partial

import jax
import jax.numpy as jnp

from ovton_jax.models.windows import adjoint, windows

_FEW_OUTPUTS = 24


def plain_convolution(
    x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0, dilation: int = 1
) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(padding, padding)] * 2, None, (dilation,) * 2, ("NHWC", "HWIO", "NHWC")
    )


def padded(x: jax.Array, rows: int, columns: int) -> jax.Array:
    """With zeros on both sides. A negative amount crops."""
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (rows, rows, 0), (columns, columns, 0), (0, 0, 0)])


def by_patches(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """One matrix product. Its adjoint spends no time on the zeros that a stride leaves."""
    x, taps = padded(x, padding, padding), len(kernel)
    counts = [(side - taps) // stride + 1 for side in x.shape[1:3]]
    patches = windows(x, (taps, taps), (stride, stride), counts)
    products = patches.reshape(-1, kernel[..., 0].size) @ kernel.reshape(-1, kernel.shape[-1])
    return products.reshape(len(x), *counts, -1)


def _widened(y: jax.Array, taps: int) -> jax.Array:
    """Each column beside the `taps - 1` before it, as channels, nearest first."""
    y, width = padded(y, 0, taps - 1), y.shape[2] + taps - 1
    return jnp.concatenate([y[:, :, start : start + width] for start in reversed(range(taps))], -1)


def _by_columns(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """The kernel's columns stand in for more outputs, and are then shifted and summed."""
    taps, _, inputs, outputs = kernel.shape
    columns = plain_convolution(x, kernel.swapaxes(1, 2).reshape(taps, 1, inputs, -1), 1, padding)
    shape = (*columns.shape[:2], columns.shape[2] - taps + 1, outputs)
    return adjoint(partial(_widened, taps=taps), shape, columns)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def direct(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    if stride == 1 and kernel.shape[-1] < min(x.shape[-1], _FEW_OUTPUTS):
        return _by_columns(x, kernel, padding)
    return plain_convolution(x, kernel, stride, padding)


def _forward(
    x: jax.Array, kernel: jax.Array, stride: int, padding: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return direct(x, kernel, stride, padding), (x, kernel)


def _backward(
    stride: int, padding: int, inputs: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, ...]:
    if stride > 1:
        return jax.vjp(partial(by_patches, stride=stride, padding=padding), *inputs)[1](gradient)
    x, kernel = inputs
    taps, rest = len(kernel), len(kernel) - 1 - padding
    to_inputs = direct(gradient, _turned(kernel), 1, rest)
    if x.shape[-1] < gradient.shape[-1]:  # the narrower of the two is widened
        return to_inputs, _turned(_kernel_gradient(padded(gradient, rest, rest), x, taps))
    return to_inputs, _kernel_gradient(padded(x, padding, padding), gradient, taps)


def _turned(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _kernel_gradient(x: jax.Array, gradient: jax.Array, taps: int) -> jax.Array:
    """With the gradient widened, only rows still shift: it is a convolution whose channels are all of a row."""
    inputs, (_, height, _, outputs) = x.shape[-1], gradient.shape
    by_input = x.transpose(3, 1, 0, 2).reshape(inputs, x.shape[1], 1, -1)
    wide = _widened(gradient, taps).swapaxes(0, 1).reshape(height, 1, -1, taps * outputs)
    return plain_convolution(by_input, wide).reshape(inputs, taps, taps, outputs).transpose(1, 2, 0, 3)


direct.defvjp(_forward, _backward)
