"""Completion records, which let a batch run again without redoing its finished rows."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ovton_jax.batch.jobs import get_input_files
from ovton_jax.data.manifest import Job
from ovton_jax.errors import InputError
from ovton_jax.io.files import digest_of, stamp_of, write_atomically

RECORD_DIRECTORY = ".receipts"


def fingerprint_inputs(job: Job) -> str | None:
    """Covers the row's id and its files' content, not their paths. None if a file is unreadable."""
    with suppress(InputError, ValueError):  # the try-on reports the file
        digests = {role: digest_of(path) for role, path in get_input_files(job).items()}
        return stamp_of(job.id, digests, job.taken_off, [entry.scheme for entry in job.entries.values()])
    return None


def get_record_path(directory: Path, row_id: str) -> Path:
    return directory / RECORD_DIRECTORY / stamp_of(row_id)[:32]


def read_record(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def read_input_fingerprints(directory: Path, batch_key: str) -> Iterator[str | None]:
    """Of every row that the batch `batch_key` has finished in `directory`."""
    for record in map(read_record, (directory / RECORD_DIRECTORY).glob("*")):
        if record.get("batch") == batch_key:
            yield record.get("inputs")


class CompletionRecord:
    """Says what a row's outputs were made from. Without `settings` it is neither written nor matched.

    Each row has its own file, so hosts write concurrently. It holds the outputs' digests too, so a kill between writing
    the outputs and the record cannot attribute one run's image to another.
    """

    def __init__(
        self, directory: Path, batch_key: str, job: Job, settings: str | None, outputs: Sequence[Path]
    ) -> None:
        self._path, self._outputs = get_record_path(directory, job.id), outputs
        self._sources = {
            "batch": batch_key,
            "settings": stamp_of(settings, job.controls, job.kept),
            "inputs": settings and fingerprint_inputs(job),
        }

    def _get_state(self) -> dict[str, Any]:
        return {**self._sources, "outputs": list(map(digest_of, self._outputs))}

    def read_details(self) -> dict[str, Any] | None:
        """What `write_details` stored, if the inputs, settings and outputs are unchanged."""
        record = read_record(self._path)
        details = record.pop("details", None)
        with suppress(InputError):  # an output is missing
            if details and record == self._get_state():
                return details
        return None

    def write_details(self, details: dict[str, Any]) -> None:
        if self._sources["inputs"]:
            write_atomically(self._path, json.dumps({**self._get_state(), "details": details}).encode())
