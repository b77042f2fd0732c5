"""Verifies files in the model hub's local cache."""

import hashlib
import re
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from ovton_jax.errors import InputError
from ovton_jax.io.files import digest_of, write_atomically

_CHUNK_BYTES = 1 << 20


def get_assets_directory() -> Path:
    """This library's directory under HF_HOME, so that a copy of HF_HOME serves an offline machine."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "ovton_jax")


def matches_blob_hash(path: Path) -> bool:
    """The hub's cache links each file to a blob named by its SHA-256 or, for a small file, by its Git object id.

    A cache without symbolic links stores no hash, so its files pass.
    """
    blob_name = path.readlink().name if path.is_symlink() else ""
    if re.fullmatch("[0-9a-f]{64}", blob_name):
        return matches_sha256(path, blob_name)
    if re.fullmatch("[0-9a-f]{40}", blob_name):
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest() == blob_name
    return True


def matches_sha256(path: Path, sha256: str) -> bool:
    """Once a file has passed, later calls compare only its CRC-32, which is several times faster."""
    marker = get_assets_directory() / "verified" / f"{sha256}-{_compute_crc32(path):08x}"
    if marker.exists():
        return True
    if digest_of(path) != sha256:
        return False
    with suppress(InputError):  # a read-only cache only costs time
        write_atomically(marker, b"")
    return True


def _compute_crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
