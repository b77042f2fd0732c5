"""Keeps a record set's build from being deleted while a process reads it.

Readers hold a shared `flock` on one of the build's files, which needs no write access and ends with their process, even
after SIGKILL. Deleting needs the exclusive lock.
"""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ovton_jax.io.files import in_bucket

_LOCKED_FILE = "features.json"  # every build has it


def lease_build(build_directory: Path, reader: object) -> None:
    """Protects the build until `reader` is garbage-collected. Waits for a deletion that is under way."""
    if in_bucket(build_directory):
        return
    with suppress(OSError):  # without flock, `lock_unleased_build` never succeeds either
        descriptor = os.open(build_directory / _LOCKED_FILE, os.O_RDONLY)
        weakref.finalize(reader, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)


@contextmanager
def lock_unleased_build(build_directory: Path) -> Iterator[bool]:
    """Yields whether the build is known to have no reader. A bucket has no locks, so for one it yields False."""
    with ExitStack() as stack:
        try:
            if is_unleased := not in_bucket(build_directory):
                file = stack.enter_context((build_directory / _LOCKED_FILE).open("r+b"))  # NFS needs write access
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            is_unleased = isinstance(error, FileNotFoundError)  # an interrupted build or deletion
        yield is_unleased
