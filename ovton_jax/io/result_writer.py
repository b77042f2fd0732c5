"""Writes a job's results, and replaces only the files that the same job wrote."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ovton_jax.errors import InputError, OverwriteError
from ovton_jax.io.files import digest_of, stamp_of, write_atomically
from ovton_jax.io.image_writing import encode_result, is_signed_with
from ovton_jax.labels import NONE, LabelledPhoto


class InputFiles:
    """Files that no output may replace, under any name or link, even with `overwrite`."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._inodes = set(map(_get_inode, paths)) - {None}

    def __contains__(self, path: Path) -> bool:
        return _get_inode(path) in self._inodes

    def check_output(self, path: Path) -> None:
        if path in self:
            raise OverwriteError(f"Cannot write {path}: it is one of the inputs.")


def _get_inode(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        # Resolving first also follows ".." out of a directory that is yet to be made.
        status = Path(os.path.realpath(path)).stat()
        return status.st_dev, status.st_ino
    return None


class ResultWriter:
    """A job is identified by `job_keys`: an image that is signed with any of them is its own."""

    def __init__(
        self,
        job_keys: Sequence[str],
        input_paths: Iterable[Path] = (),
        *,
        overwrite: bool = False,
        overwrite_option: str = "--overwrite",
    ) -> None:
        self.job_keys, self.input_files, self.overwrite = job_keys, InputFiles(input_paths), overwrite
        self._overwrite_option = overwrite_option

    def owns_file(self, path: Path) -> bool:
        return path.is_file() and is_signed_with(path, self.job_keys)

    def check_path(self, path: Path) -> bool:
        """Returns whether `path` exists. Raises OverwriteError if it may not be replaced."""
        self.input_files.check_output(path)
        exists = os.path.lexists(path)
        if exists and not self.overwrite and not self.owns_file(path):
            raise OverwriteError.for_path(path, self._overwrite_option)
        return exists

    def write_image(self, path: Path, pixels: np.ndarray, palette: bytes | None = None) -> None:
        content = encode_result(path, pixels, self.job_keys, palette)
        try:
            write_atomically(path, content, replace=self.check_path(path))
        except FileExistsError:  # another process has created it since the check
            self.check_path(path)
            write_atomically(path, content)


@dataclass(frozen=True)
class TryOnIdentity:
    """Two try-ons are the same job if their inputs have the same paths or the same content, whatever their options."""

    job_keys: tuple[str, ...] = ()
    input_paths: tuple[Path, ...] = ()

    @classmethod
    def from_inputs(cls, inputs: Mapping[str, object], maps: Iterable[object] = ()) -> "TryOnIdentity":
        """`inputs` holds the person and the garments by slot. `maps`, a mask and a parse map, count as options."""
        paths = {role: path for role, source in inputs.items() if (path := _get_path(source))}
        digests = {role: _compute_digest(source) for role, source in sorted(inputs.items())}
        # A PIL image may have been edited since it was opened, so only its content identifies it.
        locations = digests | {role: str(paths[role]) for role in paths if isinstance(inputs[role], str | os.PathLike)}
        return cls((stamp_of(digests), stamp_of(locations)), (*paths.values(), *filter(None, map(_get_path, maps))))


def _get_path(source: object) -> Path | None:
    """The absolute path of a path, an opened PIL image or `FileContent`."""
    if not isinstance(source, str | os.PathLike):
        source = getattr(source, "filename", None)
    elif isinstance(source, str) and source.lower() == NONE:
        return None
    return Path(os.path.abspath(source)) if isinstance(source, str | os.PathLike) else None  # noqa: PTH100


def _compute_digest(source: object) -> str:
    if isinstance(source, LabelledPhoto):
        source = source.image
    if isinstance(source, np.ndarray | Image.Image):
        # Every call pays for this, and a CRC is enough against accidental collisions.
        pixels = np.ascontiguousarray(source)
        return f"{pixels.shape} {zlib.crc32(pixels.data)}"
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    if isinstance(source, str) and source.lower() == NONE:
        return NONE
    path = _get_path(source)
    with suppress(InputError):  # the try-on reports an unreadable file
        if path and os.path.isfile(path):  # noqa: PTH113 (it never raises); a pipe can be read only once
            return digest_of(path)
    return os.urandom(32).hex()  # unknown content equals no other
