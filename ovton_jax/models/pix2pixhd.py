"""pix2pixHD's generator and multi-scale PatchGAN (Wang et al. 2018), on which both of O-VITON's stages are built."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.models.convolution import Channels, Conv
from ovton_jax.models.layers import segment

_EPSILON = 1e-5


def instance_norm(x: jax.Array) -> jax.Array:
    """Without scale or shift. Two passes, since one loses the variance of a flat map."""
    centred = x - x.mean((1, 2), keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, (1, 2), keepdims=True) + _EPSILON)


def _pixel_norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + _EPSILON)


def without_checks(x: jax.Array) -> jax.Array:
    """A 1-2-1 blur, which cancels the chequered pattern that an enlargement leaves until it is long trained."""
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    x = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + 2 * x[:, :, 1:-1] + x[:, :, 2:]) / 16


class Generator(nn.Module):
    """A halving for each width after the first, residual blocks, and the way back up, with no last activation.

    With no blocks, it is the encoder. `lite` suits short training: skip connections, blurred enlargements, 3x3 outer
    kernels, and a norm within each pixel, so that what it learns on crops holds for any frame. `noise` channels join
    each enlargement: they are the same in every row, and without a key, in every call.
    """

    outputs: int
    widths: tuple[int, ...]
    blocks: int = 0
    lite: bool = False
    noise: int = 0

    @nn.compact
    @segment
    def __call__(self, *inputs: Channels, key: jax.Array | None = None) -> jax.Array:
        # A bias would cancel in an instance norm.
        norm, bias, outer = (_pixel_norm, True, 3) if self.lite else (instance_norm, False, 7)
        x = nn.relu(norm(Conv(self.widths[0], outer, reflect=True, bias=bias, name="first")(inputs)))
        skips = []
        for level, width in enumerate(self.widths[1:]):
            skips.append(x)
            x = nn.relu(norm(Conv(width, stride=2, bias=bias, name=f"down{level}")(x)))
        for block in range(self.blocks):
            first, second = (Conv(x.shape[-1], reflect=True, bias=bias, name=f"block{block}{part}") for part in "ab")
            x += norm(second(nn.relu(norm(first(x)))))
        for level, skip in reversed(list(enumerate(skips))):
            if self.noise:
                level_key = jax.random.fold_in(jax.random.key(0) if key is None else key, level)
                noise = jax.random.normal(level_key, (1, *x.shape[1:3], self.noise))
                x = jnp.concatenate([x, noise.repeat(len(x), 0)], -1)
            x = Conv(skip.shape[-1], stride=2, transposed=True, bias=bias, name=f"up{level}")(x)
            x = nn.relu(norm(without_checks(x)) + skip if self.lite else norm(x))
        return Conv(self.outputs, outer, reflect=True, bias=True, name="last")(x)


def _halved(x: jax.Array) -> jax.Array:
    """The mean of 3x3 windows, without counting the padding."""

    def sums(x: jax.Array) -> jax.Array:
        x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        x = x[:, :-2:2] + x[:, 1:-1:2] + x[:, 2::2]
        return x[:, :, :-2:2] + x[:, :, 1:-1:2] + x[:, :, 2::2]

    return sums(x) / sums(jnp.ones_like(x[:1, :, :, :1]))


class Discriminator(nn.Module):
    """A map of scores for each scale, finest first. Every width but the last halves the picture."""

    widths: tuple[int, ...]
    scales: int = 2

    @nn.compact
    @segment
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        scores = []
        for scale in range(self.scales):
            y = x = _halved(x) if scale else x
            for level, width in enumerate(self.widths):
                stride = 1 if level == len(self.widths) - 1 else 2
                y = Conv(width, 4, stride, bias=level == 0, name=f"scale{scale}_{level}")(y)
                y = nn.leaky_relu(instance_norm(y) if level else y, 0.2)
            scores.append(Conv(1, 4, bias=True, name=f"scale{scale}_score")(y))
        return scores
