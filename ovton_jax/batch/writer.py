"""Writes a batch's images, and archives those that no longer match their row."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ovton_jax.batch.completion_records import get_record_path, read_record
from ovton_jax.batch.legacy import is_legacy_image
from ovton_jax.batch.outputs import EXTRA_KINDS, OutputFiles
from ovton_jax.batch.ownership import BatchIdentity
from ovton_jax.data.manifest import Job
from ovton_jax.errors import InputError
from ovton_jax.io.result_writer import ResultWriter

STALE_DIRECTORY = ".stale"


class BatchWriter(ResultWriter):
    """A failed row's images are moved, not deleted: an unmounted input disk makes every row fail."""

    def __init__(
        self,
        directory: Path,
        identity: BatchIdentity,
        jobs: Sequence[Job],
        input_paths: Iterable[Path],
        *,
        suffix: str,
        overwrite: bool,
    ) -> None:
        super().__init__([identity.key], input_paths, overwrite=overwrite)
        self.directory, self.identity = directory, identity
        self._suffix = suffix
        self._result_names = {self.get_result_path(job).name.casefold() for job in jobs}

    def get_result_path(self, job: Job) -> Path:
        return self.directory / f"{job.id}{self._suffix}"

    def is_result_path(self, path: Path) -> bool:
        return path.name.casefold() in self._result_names

    def owns_file(self, path: Path) -> bool:
        return path.is_file() and (
            super().owns_file(path)
            or (self.identity.has_legacy_images and is_legacy_image(self.directory, path))
            or self._is_truncated_result(path)
        )

    def _is_truncated_result(self, path: Path) -> bool:
        """Whether the batch wrote a result under this name, and the file is now empty or an incomplete PNG."""
        if read_record(get_record_path(self.directory, path.stem)).get("batch") != self.identity.key:
            return False
        try:
            with Image.open(path, formats=("PNG",)) as image:
                image.verify()
        except (OSError, SyntaxError):
            with path.open("rb") as file:
                return b"\x89PNG".startswith(file.read(4))
        return False

    def archive_outputs(self, job: Job) -> None:
        self._archive_file(self.get_result_path(job))
        self.archive_extras(job)

    def archive_extras(self, job: Job, kept_kinds: Sequence[str] = ()) -> None:
        for kind in set(EXTRA_KINDS).difference(kept_kinds):
            path = OutputFiles(self.get_result_path(job)).get_extra_path(kind)
            if os.path.lexists(path) and not self.is_result_path(path) and self.owns_file(path):
                self._archive_file(path)

    def _archive_file(self, path: Path) -> None:
        with suppress(OSError, InputError):  # the file may not be replaced, or the directory is not writable
            if self.check_path(path) and path.is_file():
                (self.directory / STALE_DIRECTORY).mkdir(exist_ok=True)
                path.replace(self.directory / STALE_DIRECTORY / path.name)

    def restore_output(self, path: Path) -> None:
        """Undoes the archiving, so that a row whose inputs are back is skipped, and a redone one keeps its mode."""
        archived = self.directory / STALE_DIRECTORY / path.name
        if os.path.lexists(archived) and not os.path.lexists(path) and self.owns_file(archived):
            archived.replace(path)
