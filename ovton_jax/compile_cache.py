"""Repairs JAX's persistent compilation cache.

JAX writes entries non-atomically and never replaces one. After a kill or a full disk, every later process would warn
about the damaged entry and compile its program again.
"""

import functools
import re
import sys
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

_READ_ERROR = "Error reading persistent compilation cache entry for '(.+?)'"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def install_cache_repair() -> None:
    """Handles JAX's warning about an unreadable entry by deleting the entry. JAX then compiles and stores it again."""
    warnings.filterwarnings("always", _READ_ERROR)
    if getattr(warnings.showwarning, "func", None) is not _handle_warning:
        warnings.showwarning = functools.partial(_handle_warning, warnings.showwarning)


def _handle_warning(show_warning: Any, message: Warning | str, *arguments: Any, **keywords: Any) -> None:
    directory = str(jax.config.values["jax_compilation_cache_dir"])
    if (match := re.match(_READ_ERROR, str(message))) and "://" not in directory:  # a bucket's writes are atomic
        with suppress(OSError):  # a read-only cache keeps the warning
            _delete_damaged_entries(Path(directory), match[1])
            return
    show_warning(message, *arguments, **keywords)


def _delete_damaged_entries(directory: Path, module_name: str) -> None:
    """The warning names the module but not the entry, so if every entry of the module decompresses, all are deleted."""
    entries = list(directory.glob(f"{module_name}-*-cache"))
    for path in [path for path in entries if not _can_decompress(path.read_bytes())] or entries:
        path.unlink(missing_ok=True)


def _can_decompress(content: bytes) -> bool:
    decompress: Any = zlib.decompress
    if sys.version_info >= (3, 14) and content.startswith(_ZSTD_MAGIC):
        from compression.zstd import decompress
    try:
        decompress(content)
    except Exception:  # each codec has its own error type
        return False
    return True
