"""The demo's files: a folder for each visitor, inside one that the server owns."""

import hmac
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path


class Store:
    def __init__(self, root: Path) -> None:
        self.root, self._key = root.resolve(), secrets.token_bytes()

    def holds(self, path: str) -> bool:
        return Path(path).is_absolute() and "\0" not in path and Path(path).resolve().is_relative_to(self.root)

    def new_folder(self, visitor: str) -> Path:
        """Its name cannot be guessed, and knowing it is what lets a browser fetch the files in it."""
        folder = self._home(visitor) / secrets.token_hex(16)
        folder.mkdir(parents=True)
        return folder

    def forget(self, visitor: str) -> None:
        delete(self._home(visitor))

    def expire(self, seconds: float) -> None:
        """Deletes older files, whoever made them, and folders that have been empty for as long."""
        for path in list(self.root.rglob("*")):
            with suppress(OSError):  # it is gone already, or a folder in use
                if time.time() - path.stat().st_mtime > seconds:
                    path.rmdir() if path.is_dir() else path.unlink()

    def _home(self, visitor: str) -> Path:
        # The browser chooses the visitor's name, so that is never part of a path.
        return self.root / hmac.new(self._key, visitor.encode(), "sha256").hexdigest()[:16]


def delete(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
