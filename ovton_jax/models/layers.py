"""Layers that the networks share.

Every network takes `train`, and `rows`: a weight per batch row that is 0 where the row only pads the batch.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import Size
from ovton_jax.models.convolution import LecunConv

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
rematerialising = jax.make_user_context(False)


def segment(method: Callable) -> Callable:
    """Marks a module's method whose activations, under `rematerialising(True)`, are recomputed for the gradient."""

    @wraps(method)
    def run(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        def bound(module: nn.Module) -> Any:
            return method(module, *arguments, **keywords)

        return (nn.remat(bound) if rematerialising.value else bound)(module)

    return run


def to_signed[Image: (jax.Array, np.ndarray)](picture: Image) -> Image:
    """uint8 to [-1, 1], on the host or the device."""
    return picture.astype(np.float32) / 127.5 - 1


def imagenet_normalise(image: jax.Array) -> jax.Array:
    return ((image + 1) / 2 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION


def bilinear_matrix(before: int, after: int) -> np.ndarray:
    position = np.clip((np.arange(after) + 0.5) * before / after - 0.5, 0, before - 1)
    return np.maximum(0, 1 - np.abs(position[:, None] - np.arange(before))).astype(np.float32)


def resize(x: jax.Array, size: Size | tuple[int, ...]) -> jax.Array:
    """Bilinear, as PyTorch's with `align_corners=False`."""
    if x.shape[1:3] == tuple(size):
        return x
    x = jnp.einsum("Ww,bhwc->bhWc", bilinear_matrix(x.shape[2], size[1]), x)
    return jnp.einsum("Hh,bhWc->bHWc", bilinear_matrix(x.shape[1], size[0]), x)


def pooled(x: jax.Array, size: Size | tuple[int, ...]) -> jax.Array:
    """Averages over equal cells, down to `size`."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, size[0], height // size[0], size[1], width // size[1], channels).mean((2, 4))


def max_pool(x: jax.Array) -> jax.Array:
    """Over 2x2 squares. On the CPU, a reduction or a window takes several times longer."""
    batch, height, width = len(x), x.shape[1] // 2, x.shape[2] // 2
    squares = x[:, : 2 * height, : 2 * width].reshape(batch, height, 2, width, 2, -1)
    return jnp.maximum(*jnp.unstack(jnp.maximum(*jnp.unstack(squares, axis=2)), axis=3))


def batch_norm(x: jax.Array, train: bool, rows: jax.Array | None) -> jax.Array:
    """PyTorch's batch norm, blind to padded rows. Call it inside a compact module."""
    mask = None if rows is None else (rows > 0).reshape(-1, *[1] * (x.ndim - 1))
    return nn.BatchNorm(use_running_average=not train, momentum=0.9, epsilon=1e-5)(x, mask=mask)


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU."""

    features: int
    kernel: int = 3
    stride: int = 1
    relu: bool = True
    mirrored_borders: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, rows: jax.Array | None = None) -> jax.Array:
        padding = (self.kernel - self.stride + 1) // 2
        x = LecunConv(self.features, self.kernel, self.stride, padding, reflect=self.mirrored_borders)(x)
        x = batch_norm(x, train, rows)
        return nn.relu(x) if self.relu else x
