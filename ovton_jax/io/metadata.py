"""Re-encodes a user's image file without its metadata: location, camera, times, names and thumbnails."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from ovton_jax.errors import InputError
from ovton_jax.labels import Picture

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")  # excludes stuffed bytes, restart markers, SOI and fill bytes
_END_OF_IMAGE, _START_OF_SCAN, _FIRST_METADATA_MARKER = 0xD9, 0xDA, 0xE0
# JFIF and Adobe headers of the minimal length, which select the color transform.
_COLOR_HEADERS = (b"\xff\xe0\x00\x10JFIF\0", b"\xff\xee\x00\x0eAdobe")


def read_stripped_jpeg(path: Path, image: Picture) -> bytes | None:
    """The JPEG file at `path` without metadata or recompression, or None unless those bytes decode to `image`.

    They do not if the file has another format, or needs its orientation tag or its color profile.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {(error.strerror or str(error)).lower()}.") from error
    if not content.startswith(b"\xff\xd8\xff"):
        return None
    stripped = _strip_segments(content)
    try:
        with Image.open(io.BytesIO(stripped), formats=("JPEG",)) as decoded:
            return stripped if np.array_equal(np.asarray(decoded), image) else None
    except OSError:
        return None


def _strip_segments(content: bytes) -> bytes:
    """Drops APPn and COM segments, and the data after EOI, where phones append more images and video."""
    parts, offset, in_scan = [content[:2]], 2, False
    while marker := _MARKER.search(content, offset):
        start, code = marker.start(), marker[0][1]
        if in_scan:
            parts.append(content[offset:start])
        if code == _END_OF_IMAGE:
            break
        offset, in_scan = marker.end() + int.from_bytes(content[start + 2 : start + 4]), code == _START_OF_SCAN
        if code < _FIRST_METADATA_MARKER or content.startswith(_COLOR_HEADERS, start):
            parts.append(content[start:offset])
    return b"".join([*parts, b"\xff\xd9"])
