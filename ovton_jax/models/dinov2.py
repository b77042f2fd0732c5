"""DINOv2 (Oquab et al., 2023), the frozen backbone under the `lite` perception heads."""

from functools import partial

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import Tree
from ovton_jax.models.layers import imagenet_normalise

PATCH = 14


class _Block(nn.Module):
    heads: int
    dtype: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, tokens, width = x.shape
        dense = partial(nn.Dense, dtype=self.dtype)
        mixed = dense(3 * width, name="qkv")(nn.LayerNorm(name="norm1")(x))
        query, key, value = mixed.reshape(batch, tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        attention = jax.nn.softmax(jnp.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key))
        attended = jnp.einsum("bhqk,bhkd->bhqd", attention, value).transpose(0, 2, 1, 3).reshape(x.shape)
        x += dense(width, name="out")(attended)
        hidden = dense(4 * width, name="fc1")(nn.LayerNorm(name="norm2")(x))
        # The erf form: `nn.gelu` goes through erfc, which is much slower on the CPU.
        return x + dense(width, name="fc2")(hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2)


def _bicubic_matrix(before: int, after: int) -> np.ndarray:
    """OpenCV's bicubic kernel is PyTorch's, which DINOv2 was trained with. JAX's differs."""
    return cv2.resize(np.eye(before, dtype=np.float32), (before, after), interpolation=cv2.INTER_CUBIC)


class DinoV2(nn.Module):
    """Normalised patch features after each block in `layers` (1-based), side by side. The defaults are ViT-S/14.

    The layer scales of the original are folded into the weights before them when a model is loaded.
    """

    width: int = 384
    heads: int = 6
    layers: tuple[int, ...] = (8, 12)
    position_grid: int = 37
    dtype: str = "float32"  # of the blocks' matrix products

    @classmethod
    def fitting(cls, variables: Tree, *thirds: int) -> "DinoV2":
        """The network for these weights, read out after so many thirds of its depth."""
        params = variables["params"]
        (grid, _, width), depth = params["positions"].shape, sum(name.startswith("block") for name in params)
        return cls(width, width // 64, tuple(depth * third // 3 for third in thirds), grid)

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        batch, rows, columns = image.shape[0], image.shape[1] // PATCH, image.shape[2] // PATCH
        patches = imagenet_normalise(image).reshape(batch, rows, PATCH, columns, PATCH, 3).swapaxes(2, 3)
        x = nn.Dense(self.width, name="embed")(patches.reshape(batch, rows * columns, -1))
        grid = self.position_grid
        positions = self.param("positions", nn.initializers.normal(0.02), (grid, grid, self.width))
        positions = jnp.einsum("Hh,Ww,hwc->HWc", _bicubic_matrix(grid, rows), _bicubic_matrix(grid, columns), positions)
        class_token = self.param("class_token", nn.initializers.normal(0.02), (self.width,))
        x = jnp.concatenate([jnp.tile(class_token, (batch, 1, 1)), x + positions.reshape(-1, self.width)], axis=1)

        norm, taps = nn.LayerNorm(name="norm"), []
        for depth in range(1, max(self.layers) + 1):
            x = _Block(self.heads, self.dtype, name=f"block{depth}")(x)
            if depth in self.layers:
                taps.append(norm(x[:, 1:]))
        return jnp.concatenate(taps, axis=-1).reshape(batch, rows, columns, -1)
