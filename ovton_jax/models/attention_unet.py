"""Attention U-Net (Oktay et al., 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.models.layers import ConvBlock, batch_norm, max_pool, resize, segment


class AttentionGate(nn.Module):
    """Scales a skip connection by a map that it and the decoder's state agree on."""

    @nn.compact
    def __call__(self, skip: jax.Array, gate: jax.Array, train: bool, rows: jax.Array | None) -> jax.Array:
        from_skip, from_gate = (
            batch_norm(nn.Dense(skip.shape[-1] // 2, use_bias=False)(x), train, rows) for x in (skip, gate)
        )
        logit = nn.Dense(1, use_bias=False)(nn.relu(from_skip + from_gate))
        return skip * nn.sigmoid(batch_norm(logit, train, rows))


class AttentionUNet(nn.Module):
    """One level for each of `widths`, with `depth` convolutions on the way down and as many on the way up."""

    widths: tuple[int, ...]
    depth: int = 2
    mirrored_borders: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, rows: jax.Array | None = None) -> jax.Array:
        skips = [self._blocks(x, self.widths[0], self.depth, train, rows)]
        for width in self.widths[1:]:
            skips.append(self._down(skips[-1], width, train, rows))
        x = skips.pop()
        for skip in reversed(skips):
            x = self._up(x, skip, train, rows)
        return x

    def _blocks(self, x: jax.Array, width: int, count: int, train: bool, rows: jax.Array | None) -> jax.Array:
        for _ in range(count):
            x = ConvBlock(width, mirrored_borders=self.mirrored_borders)(x, train, rows)
        return x

    @segment
    def _down(self, x: jax.Array, width: int, train: bool, rows: jax.Array | None) -> jax.Array:
        return self._blocks(max_pool(x), width, self.depth, train, rows)

    @segment
    def _up(self, x: jax.Array, skip: jax.Array, train: bool, rows: jax.Array | None) -> jax.Array:
        # Narrowing before enlarging takes a quarter of the work.
        x = resize(self._blocks(x, skip.shape[-1], 1, train, rows), skip.shape[1:3])
        x = jnp.concatenate([AttentionGate()(skip, x, train, rows), x], axis=-1)
        return self._blocks(x, skip.shape[-1], self.depth, train, rows)
