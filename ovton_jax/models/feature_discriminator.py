"""The renderer's discriminator: patch classifiers on pixels and on frozen VGG features (Sauer et al., 2021)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.models.unet import Convolution


class FeatureDiscriminator(nn.Module):
    """`maps` are an image in [0, 1], then unit-length feature maps. Returns a map of logits for each."""

    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, maps: Sequence[jax.Array], *, update_stats: bool = False) -> list[jax.Array]:
        def classify_patches(x: jax.Array, *layers: tuple[int, int, int]) -> jax.Array:
            for index, (features, kernel_size, stride) in enumerate((*layers, (8, 3, 1))):
                layer = nn.SpectralNorm(Convolution(features, self.dtype, kernel_size, stride))
                x = layer(1.4 * (nn.leaky_relu(x, 0.2) if index else x), update_stats=update_stats)
            return x[..., 0].astype(jnp.float32)

        image, *features = maps
        pixels = jnp.pad(8 * image - 4, [(0, 0)] * 3 + [(0, 5)])  # tensor cores need channels in multiples of 8
        logits = [classify_patches(pixels, (self.width, 4, 2), (3 * self.width, 4, 2), (4 * self.width, 4, 2))]
        for x in features:
            width = min(x.shape[-1] // 2, 8 * self.width)
            logits.append(
                classify_patches(8 * x, (width, 3, 2 if x.shape[1] * 16 > image.shape[1] else 1), (width, 3, 1))
            )
        return logits
