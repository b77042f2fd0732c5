"""Paths that may lie in a bucket, digests of content, and writing files whole or not at all."""

import errno
import hashlib
import os
import stat
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from ovton_jax.errors import ErrorCode, InputError


def in_bucket(path: str | os.PathLike) -> bool:
    return os.fspath(path).startswith("gs://")


def as_path(name: str | os.PathLike) -> Path:
    """A local path, or for gs://, etils' stand-in for one."""
    if not in_bucket(name):
        return Path(name)
    import fsspec.config
    from etils import epath

    # A cached listing would hide what other hosts and libraries have written since.
    fsspec.config.conf.setdefault("gs", {}).setdefault("use_listings_cache", False)
    return cast(Path, epath.Path(name))


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {(error.strerror or str(error)).lower()}.", code=ErrorCode.UNREADABLE_IMAGE
        ) from error


def stamp_of(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


@cache
def code_stamp() -> str:
    """Of the package's source, which can change between releases."""
    return stamp_of(*map(digest_of, sorted(Path(__file__).parents[1].rglob("*.py"))))


def remove_partial_files(folder: Path) -> None:
    """Those that `write_atomically` leaves when its process is killed."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Creates the parent directories too. A replaced file keeps its mode, and its owner and group where permitted.

    With `replace=False`, raises FileExistsError if the local `path` exists.
    """
    try:
        if in_bucket(path):  # an object appears only once it is whole
            path.write_bytes(content)
            return
        partial = path.parent / f".{uuid.uuid4().hex}.partial"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            replaced = path.stat() if path.is_file() else None
            if replaced:
                partial.touch(0o600)  # the new content is never readable by more users than the old
            partial.write_bytes(content)
            if replaced:
                _copy_permissions(replaced, partial)
            if replace:
                partial.replace(path)
            elif not _rename_exclusively(partial, path):
                raise _PathExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        finally:
            partial.unlink(missing_ok=True)
    except _PathExistsError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


class _PathExistsError(FileExistsError):
    """Distinct from the FileExistsError of `mkdir` for a parent that is a regular file."""


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    """FAT and gcsfuse have no permissions, and only root may change an owner."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(status.st_mode))


def _rename_exclusively(source: Path, target: Path) -> bool:
    """Returns False if `target` exists. `source` may remain as a second link."""
    try:
        target.hardlink_to(source)
    except OSError:
        if os.path.lexists(target):
            return False
        source.replace(target)  # the file system has no hard links
    return True
