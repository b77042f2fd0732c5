"""Runs the frozen backbone on a frame."""

from collections.abc import Callable

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import Picture, Tree
from ovton_jax.models.dinov2 import PATCH, DinoV2
from ovton_jax.models.layers import to_signed

FEATURE_STRIDE = 16


@jax.jit
def patch_features(variables: Tree, picture: jax.Array) -> jax.Array:
    features: Tree = DinoV2.fitting(variables, 2, 3).apply(variables, to_signed(picture)[None])
    return features[0]


def compute_batch_features(variables: Tree, images: jax.Array, dtype: str = "float32") -> jax.Array:
    """`frozen_features` on the device, for a batch in [-1, 1]."""
    rows, columns = (
        cv2.resize(np.eye(side, dtype=np.float32), (side, side // FEATURE_STRIDE * PATCH), interpolation=cv2.INTER_AREA)
        for side in images.shape[1:3]
    )
    resized = jnp.einsum("Hh,Ww,bhwc->bHWc", rows, columns, images)
    features: Tree = DinoV2.fitting(variables, 2, 3).clone(dtype=dtype).apply(variables, resized)
    return features


def frozen_features(variables: Tree, picture: Picture, run: Callable = patch_features) -> jax.Array:
    """DINOv2 features at two thirds of its depth and at its end, one for each 16x16 cell of the picture."""
    height, width = (side // FEATURE_STRIDE * PATCH for side in picture.shape[:2])
    return run(variables, cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))
