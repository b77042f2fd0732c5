"""LPIPS 0.1 on VGG-16 (Zhang, Isola, Efros, Shechtman and Wang 2018), frozen, as a score and as a loss."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.labels import Tree
from ovton_jax.models.convolution import convolve
from ovton_jax.models.layers import imagenet_normalise, max_pool

LEAST_SIDE = 16  # four poolings leave one pixel
TRAINING_EPSILON = 1e-2  # bounds the gradient where a feature vector is nearly 0


def extract_features(
    variables: Tree, image: jax.Array, dtype: str = "float32", epsilon: float = 1e-20
) -> list[jax.Array]:
    """Unit feature vectors at the end of each stage that `variables` holds. `image` is in [-1, 1]."""
    x, features = imagenet_normalise(image).astype(dtype), []
    for index, stage in enumerate(variables):
        x = max_pool(x) if index else x
        for conv in stage["convs"]:
            x = nn.relu(convolve(x, conv["kernel"].astype(dtype), 1, 1) + conv["bias"].astype(dtype))
        squared_norm = jnp.square(x.astype(jnp.float32)).sum(-1, keepdims=True)
        features.append((x * jax.lax.rsqrt(squared_norm + epsilon)).astype(dtype))
    return features


def compare_features(variables: Tree, first: Sequence[jax.Array], second: Sequence[jax.Array]) -> jax.Array:
    """The weighted squared distance, averaged over pixels and summed over stages."""
    distance = jnp.zeros(())
    for stage, ours, theirs in zip(variables, first, second, strict=True):
        distance += (jnp.square(ours.astype(jnp.float32) - theirs) * stage["weights"]).sum(-1).mean((1, 2))
    return distance


def lpips(variables: Tree, first: jax.Array, second: jax.Array) -> jax.Array:
    halves = [jnp.split(stage, 2) for stage in extract_features(variables, jnp.concatenate([first, second]))]
    return compare_features(variables, *zip(*halves, strict=True))
