"""Small copies of a batch's inputs, without metadata, so that its page needs no file outside its directory."""

import io
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from threading import Lock

from PIL import Image

from ovton_jax.errors import InputError
from ovton_jax.io.files import digest_of, write_atomically
from ovton_jax.io.images import read_image
from ovton_jax.io.result_writer import InputFiles

PREVIEW_DIRECTORY = ".previews"
_MAX_SIZE = (768, 768)


class PreviewStore:
    """A preview is named after its image's content. Threads may share a store."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / PREVIEW_DIRECTORY
        self._names: dict[Path, str | None] = {}
        self._locks: dict[Path, Lock] = {}

    def add_image(self, path: Path) -> str | None:
        """Returns the preview's file name, or None if `path` is unreadable, which its row reports."""
        with self._locks.setdefault(path, Lock()):
            if path not in self._names:
                self._names[path] = None
                with suppress(InputError, OSError, ValueError):
                    self._names[path] = self._write_preview(path) if path.is_file() else None
            return self._names[path]

    def _write_preview(self, path: Path) -> str:
        preview = self._directory / f"{digest_of(path)[:32]}.jpg"
        if not os.path.lexists(preview):
            image = Image.fromarray(read_image(path)[0])
            image.thumbnail(_MAX_SIZE)
            image.save(encoded := io.BytesIO(), "JPEG", quality=90)
            write_atomically(preview, encoded.getvalue())
        return preview.name

    def remove_unused(self, used_names: Container[str], input_files: InputFiles) -> None:
        """An image that has left the manifest must not be sent along with the directory."""
        for path in self._directory.glob(f"{'[0-9a-f]' * 32}.jpg"):
            if path.name not in used_names and path not in input_files:
                with suppress(OSError):
                    path.unlink()
