"""Pre-normalised residual and attention blocks, and the U-Net halves that the warp and the renderer are made of."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ovton_jax.models.convolution import convolve, space_to_depth

SMALL_INIT = nn.initializers.variance_scaling(0.05, "fan_in", "normal")
_DEFAULT_INIT = nn.initializers.variance_scaling(1.0, "fan_in", "normal")
_HEAD_WIDTH = 64


class Convolution(nn.Module):
    """With zero padding and a bias. Inputs, kernel and outputs take `dtype`."""

    features: int
    dtype: str
    kernel_size: int = 3
    stride: int = 1
    kernel_init: nn.initializers.Initializer = _DEFAULT_INIT

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width inputs"]) -> Float[Array, "batch rows columns outputs"]:
        shape = (self.kernel_size, self.kernel_size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(self.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,)).astype(self.dtype)
        return convolve(x.astype(self.dtype), kernel, self.stride, (self.kernel_size - 1) // 2) + bias


def project_channels(
    x: jax.Array, features: int, dtype: str, kernel_init: nn.initializers.Initializer = _DEFAULT_INIT
) -> jax.Array:
    """A linear layer on the last axis. Call it inside a compact module."""
    return nn.Dense(features, dtype=dtype, kernel_init=kernel_init)(x)


def upsample_nearest(x: Float[Array, "batch height width channels"]) -> Float[Array, "batch rows columns channels"]:
    return jnp.repeat(jnp.repeat(x, 2, 1), 2, 2)


class ResidualBlock(nn.Module):
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> Float[Array, "batch height width channels"]:
        hidden = Convolution(x.shape[-1], self.dtype)(nn.RMSNorm(dtype=self.dtype)(x))
        return x + Convolution(x.shape[-1], self.dtype, kernel_init=SMALL_INIT)(nn.silu(hidden))


class AttentionBlock(nn.Module):
    """Self-attention over all positions, then an MLP that is `mlp_ratio` times as wide, if that is not 0."""

    dtype: str
    mlp_ratio: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> Float[Array, "batch height width channels"]:
        channels = x.shape[-1]
        head_count = max(1, channels // _HEAD_WIDTH)
        projected = project_channels(nn.RMSNorm(dtype=self.dtype)(x), 3 * channels, self.dtype)
        query, key, value = projected.reshape(len(x), -1, 3, head_count, channels // head_count).transpose(
            2, 0, 3, 1, 4
        )
        query, key = (nn.RMSNorm(dtype=self.dtype)(part) for part in (query, key))
        logits = jnp.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key)
        weights = jax.nn.softmax(logits.astype(jnp.float32)).astype(self.dtype)
        attended = jnp.einsum("bhqk,bhkd->bhqd", weights, value).transpose(0, 2, 1, 3).reshape(x.shape)
        x += project_channels(attended, channels, self.dtype, SMALL_INIT)
        if self.mlp_ratio:
            hidden = project_channels(nn.RMSNorm(dtype=self.dtype)(x), self.mlp_ratio * channels, self.dtype)
            x += project_channels(nn.silu(hidden), channels, self.dtype, SMALL_INIT)
        return x


class Encoder(nn.Module):
    """Returns a map for each level. The first has the input's resolution, and each later one half of the last."""

    widths: Sequence[int]
    depths: Sequence[int]
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> list[jax.Array]:
        maps = []
        for level, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            x = project_channels(space_to_depth(x, 2) if level else x, width, self.dtype)
            for _ in range(depth):
                x = ResidualBlock(self.dtype)(x)
            maps.append(x)
        return maps


class Decoder(nn.Module):
    """Takes `x` up through the levels of `skips`, which are finest first, and normalises the result."""

    depths: Sequence[int]
    dtype: str

    @nn.compact
    def __call__(self, x: jax.Array, skips: Sequence[jax.Array]) -> Float[Array, "batch height width channels"]:
        for skip, depth in reversed(list(zip(skips, self.depths, strict=True))):
            x = upsample_nearest(project_channels(x, skip.shape[-1], self.dtype)) + skip
            for _ in range(depth):
                x = ResidualBlock(self.dtype)(x)
        return nn.RMSNorm(dtype=self.dtype)(x)
