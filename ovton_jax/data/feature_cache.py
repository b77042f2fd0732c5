"""A disk cache for what a frozen network makes of a picture."""

import hashlib
import io
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ovton_jax.io.files import write_atomically
from ovton_jax.labels import Picture


class FeatureCache:
    """Entries are named by the picture's content, so tasks that use the same views share them.

    An entry is a .npy file followed by its CRC-32. A damaged entry is computed again.
    """

    def __init__(self, folder: Path, compute: Callable[[Picture], ArrayLike]) -> None:
        self._folder, self._compute = folder, compute

    def __call__(self, picture: Picture) -> np.ndarray:
        digest = hashlib.sha256(repr(picture.shape).encode() + picture.tobytes()).hexdigest()
        path = self._folder / f"{digest[:32]}.npy"
        if (cached := _read_entry(path)) is not None:
            return cached
        features = np.asarray(self._compute(picture)).astype(np.float16)
        np.save(buffer := io.BytesIO(), features)
        write_atomically(path, buffer.getvalue() + _encode_checksum(buffer.getvalue()))
        return features


def _encode_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")


def _read_entry(path: Path) -> np.ndarray | None:
    """None if the entry is missing or damaged."""
    try:
        content = path.read_bytes()
        features = np.lib.format.read_array(stream := io.BytesIO(content))
    except Exception:  # NumPy's header parser raises many unrelated types
        return None
    if checksum := stream.read():
        return features if checksum == _encode_checksum(content[: -len(checksum)]) else None
    # Entries of 0.4.0 have no checksum. No real feature vector is all zeros.
    return features if np.isfinite(features).all() and features.any(axis=-1).all() else None
