"""A photo that a user gave, known by its content before it is decoded."""

import hashlib
import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np

from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.io.files import digest_of
from ovton_jax.io.images import read_image
from ovton_jax.io.sources import ImageLike, get_source_name
from ovton_jax.labels import LabelledPhoto

Decoded = tuple[LabelledPhoto, np.ndarray | None]  # with its alpha


class Photo:
    """`key` stands for the content. `read` gives arrays that share no memory with the user's."""

    def __init__(self, source: ImageLike | LabelledPhoto, otherwise: str) -> None:
        """Messages call it by its path, or `otherwise`."""
        self.name, self.source = get_source_name(source, otherwise), source
        self.read: Callable[[], Decoded]
        if isinstance(source, LabelledPhoto):
            self.key = digest_arrays(source.image, source.parse, source.body, source.uv, source.joints)
            self.read = partial(deepcopy, (source, None))
        elif isinstance(source, np.ndarray) and source.dtype == np.uint8:
            self.key, self.read = digest_arrays(source), partial(_decoded, source)
        elif isinstance(source, bytes):
            self.key, self.read = hashlib.sha256(source).hexdigest(), partial(_decoded, source)
        elif isinstance(source, str | os.PathLike) and os.path.isfile(source):  # noqa: PTH113 (it never raises)
            self.key = digest_of(Path(source))
            self.read = partial(_decoded_file, Path(source), self.key)
        else:  # it may be readable only once, as a pipe is
            decoded = _decoded(source)
            self.key, self.read = digest_arrays(decoded[0].image, decoded[1]), lambda: decoded


def _decoded(source: ImageLike) -> Decoded:
    picture, alpha = read_image(source)
    return LabelledPhoto(image=picture), alpha


def _decoded_file(path: Path, digest: str) -> Decoded:
    decoded = _decoded(path)
    if digest_of(path) != digest:
        raise InputError(f"Cannot read {path}: it changed while it was being read.", code=ErrorCode.UNREADABLE_IMAGE)
    return decoded


def digest_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(None if array is None else (array.dtype, array.shape)).encode())
        digest.update(b"" if array is None else np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()
