"""The forms in which a user can give an image, and the file access that they share."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from ovton_jax.errors import ErrorCode, InputError


class FileContent(bytes):
    """An encoded image in memory. `name` is for messages, and `filename` is the path that it was read from, if any."""

    name: str
    filename: str | None

    def __str__(self) -> str:
        return self.name


type ImageFile = str | os.PathLike | FileContent
type ImageLike = ImageFile | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray


def buffer_source(source: Any, default_name: str) -> Any:
    """Turns bytes, an open file or a pipe into `FileContent`, which can be read again. Others are unchanged."""
    if isinstance(source, FileContent):
        return source
    if isinstance(source, str | os.PathLike) and _is_pipe(source):
        with Path(source).open("rb") as file:
            return buffer_source(file.read(), os.fspath(source))
    filename = None
    if hasattr(source, "read") and not isinstance(source, Image.Image):
        filename = name if isinstance(name := getattr(source, "name", None), str) else None
        source = _read_whole_file(source, filename or default_name)
    if not isinstance(source, bytes | bytearray | memoryview):
        return source
    content = FileContent(source)
    content.name, content.filename = filename or default_name, filename
    return content


def _is_pipe(path: str | os.PathLike) -> bool:
    return Path(path).is_fifo() and os.access(path, os.R_OK)


def _read_whole_file(file: IO[bytes], name: str) -> bytes:
    """From the start where it can seek, as Pillow does, so that one file can be given twice."""
    try:
        if isinstance(file, io.TextIOBase):
            raise ValueError("it is open in text mode")
        if getattr(file, "seekable", bool)():
            file.seek(0)
        return file.read()
    except (OSError, ValueError) as error:
        message = f"Cannot read {name}: {str(error).rstrip('.')}."
        raise InputError(message, code=ErrorCode.UNREADABLE_IMAGE) from error


@contextmanager
def open_seekable(source: ImageFile) -> Iterator[IO[bytes]]:
    if isinstance(source, FileContent):
        yield io.BytesIO(source)
        return
    with Path(source).open("rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def get_source_name(source: object, default_name: str) -> str:
    """What to call an image in a message."""
    if isinstance(source, FileContent):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else default_name
