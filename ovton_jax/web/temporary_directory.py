"""The demo's temporary directory. The next demo deletes one whose process was killed.

A running demo holds `flock` on the directory itself. A lock file in it would expire as uploads do.
"""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "ovton_jax-demo-"


@contextmanager
def _open_directory(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with ExitStack() as cleanup:
        while True:  # another demo that is starting may delete the directory before it is locked
            path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX)))
            with suppress(OSError):  # where flock is unsupported, no other demo can lock the directory either
                fcntl.flock(cleanup.enter_context(_open_directory(path)), fcntl.LOCK_EX)
            if path.exists():
                break
        yield path


def remove_abandoned_directories() -> None:
    """Deletes this user's directories that `create_temporary_directory` made and that no process has locked."""
    for path in Path(tempfile.gettempdir()).glob(_PREFIX + "[a-z0-9_]" * 8):
        with suppress(OSError), _open_directory(path) as descriptor:
            status = os.fstat(descriptor)
            if status.st_uid == os.getuid() and stat.S_IMODE(status.st_mode) & 0o777 == 0o700:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)
