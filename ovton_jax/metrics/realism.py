"""How far an image's patch features lie from those of real images."""

from collections.abc import Sequence

import cv2
import numpy as np

from ovton_jax.labels import Mask


def normalize_patches(features: np.ndarray) -> np.ndarray:
    """Unit vectors (patch_count, channels) from features (..., channels)."""
    vectors = features.reshape(-1, features.shape[-1]).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def compute_nearest_patch_distance(features: np.ndarray, mask: Mask, real_patches: Sequence[np.ndarray]) -> float:
    """The mean cosine distance from each patch in `mask` to its nearest neighbor in `real_patches`.

    `features` is (rows, columns, channels) and spans `mask`. `real_patches` holds results of `normalize_patches`.
    """
    coverage = cv2.resize(mask.astype(np.float32), features.shape[1::-1], interpolation=cv2.INTER_AREA)
    queries = normalize_patches(features[coverage > coverage.max() / 2])
    similarities = np.max([(queries @ patches.T).max(axis=1) for patches in real_patches], axis=0)
    return float(np.mean(1 - similarities))
