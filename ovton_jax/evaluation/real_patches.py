"""The patch features of real images, to which the realism ratio compares results."""

import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ovton_jax import runtime
from ovton_jax.errors import InputError
from ovton_jax.evaluation.features import REPAINT_NETWORK
from ovton_jax.evaluation.results import pictures_by_stem
from ovton_jax.io.files import digest_of, stamp_of, write_atomically
from ovton_jax.io.images import read_image
from ovton_jax.io.label_maps import load_array
from ovton_jax.labels import Picture
from ovton_jax.metrics.realism import normalize_patches

_STRIDE = 10


def load_real_patches(
    directory: Path, excluded: Iterable[Path], extract_features: Callable[[Picture], np.ndarray]
) -> list[np.ndarray]:
    """Unit features of every tenth image in `directory`, or in its image/.

    Copies of the files in `excluded` are omitted, since a scored image would be its own nearest neighbor.
    """
    paths = {digest_of(path): path for path in list(pictures_by_stem(directory).values())[::_STRIDE]}
    for path in excluded:
        paths.pop(digest_of(path), None)
    if not paths:
        raise InputError(f"Every tenth image in {directory} is a scored person: the realism ratio needs other images.")
    progress = tqdm(paths.items(), "real images", unit="image", disable=None)
    return [normalize_patches(_load_features(path, digest, extract_features)) for digest, path in progress]


def _load_features(path: Path, digest: str, extract_features: Callable[[Picture], np.ndarray]) -> np.ndarray:
    """Cached on disk by content. A damaged entry fails its zip checksum and is recomputed."""
    cache_path = runtime.cache_folder() / "real_patches" / f"{stamp_of(REPAINT_NETWORK, digest)}.npz"
    with suppress(InputError):
        return load_array(cache_path, "features")
    features = extract_features(read_image(path)[0]).astype(np.float16)
    np.savez(content := io.BytesIO(), features=features)
    with suppress(InputError):  # a read-only cache only costs time
        write_atomically(cache_path, content.getvalue())
    return features
