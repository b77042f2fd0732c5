"""Decodes the text files that users save from spreadsheets and editors."""

from pathlib import Path

import charset_normalizer

from ovton_jax.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """Raises OSError, or InputError with a message that follows the file's name."""
    # Paths and ids are not prose, so the threshold accepts any mix of characters.
    match = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=float("inf")).best()
    if match is None:
        raise InputError('it is not UTF-8, UTF-16 or Windows-1252 text, so save it as UTF-8 ("CSV UTF-8" in Excel)')
    return str(match)
