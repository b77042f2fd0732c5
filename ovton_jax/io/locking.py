"""One writer for each directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ovton_jax.errors import InputError
from ovton_jax.io.files import in_bucket

LOCK_NAME = ".ovton.lock"


@contextmanager
def lock_directory(directory: str | os.PathLike, timeout_seconds: float = 0) -> Iterator[None]:
    """Creates `directory` and holds its exclusive lock. Raises InputError if it stays held for `timeout_seconds`.

    The kernel releases the lock when its process ends, even by SIGKILL. The empty file `LOCK_NAME` stays: deleting it
    would let two processes lock different inodes. The lock is not reentrant. A gs:// directory is not locked.
    """
    if in_bucket(directory):
        yield
        return
    lock = FileLock(Path(directory) / LOCK_NAME, timeout=timeout_seconds, thread_local=False)
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another process is writing to {directory}: wait until it ends, or use another directory."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot write to the directory {directory}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()
