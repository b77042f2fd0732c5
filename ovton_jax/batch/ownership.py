"""Decides which batch an output directory belongs to, and records it.

A batch is identified by its manifest's path, so that the manifest can be edited. The path matches either absolutely or
relative to the directory, so that either can move. A manifest at another path continues the batch if it has all the
finished rows, with the same content.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ovton_jax.batch.completion_records import fingerprint_inputs, read_input_fingerprints
from ovton_jax.batch.legacy import is_legacy_output_of
from ovton_jax.batch.report import PAGE_NAME, REPORT_NAME
from ovton_jax.data.manifest import Job
from ovton_jax.errors import OverwriteError
from ovton_jax.io.files import digest_of, stamp_of, write_atomically

STATE_NAME = ".ovton-batch.json"
REPORT_NAMES = (PAGE_NAME, REPORT_NAME)


class BatchIdentity(NamedTuple):
    """Travels between hosts as a JSON list."""

    key: str  # signs the batch's images
    has_legacy_images: bool = False  # the batch began under 0.4.0, whose images are unsigned


class _State(NamedTuple):
    identity: BatchIdentity
    locations: Sequence[str]  # fingerprints of the manifest's absolute and relative paths
    report_digests: Sequence[str]


class DirectoryClaim:
    """Needs the directory's lock. Raises OverwriteError if the page or the report there is not this batch's."""

    def __init__(self, directory: Path, sources: Sequence[Path], jobs: Sequence[Job], *, overwrite: bool) -> None:
        """`sources` are the manifest, or the list of pairs and its data set."""
        self._directory = directory
        absolute = [os.path.realpath(source) for source in sources]
        relative = [os.path.relpath(path, os.path.realpath(directory)) for path in absolute]
        self._locations = [stamp_of(*absolute), stamp_of(*relative)]
        paths = [directory / name for name in REPORT_NAMES if os.path.lexists(directory / name)]
        digests = {path: digest_of(path) if path.is_file() else "" for path in paths}
        self._report_digests = list(digests.values())

        state = self._read_state()
        if state and self._continues_batch(state, jobs):
            self.identity, own_digests = state.identity, state.report_digests
        elif not state and is_legacy_output_of(directory, jobs):
            self.identity, own_digests = BatchIdentity(self._locations[0], True), self._report_digests
        else:
            self.identity, own_digests = BatchIdentity(self._locations[0]), []
        for path, digest in digests.items():
            if digest in own_digests or overwrite:
                continue
            if state and digest in state.report_digests:
                raise OverwriteError(
                    f"{directory} holds the results of another manifest or directory than {sources[0]}: "
                    "choose another --output, or pass --overwrite."
                )
            raise OverwriteError.for_path(path)

    def _read_state(self) -> _State | None:
        with suppress(OSError, ValueError, TypeError):
            state = _State(**json.loads((self._directory / STATE_NAME).read_bytes()))
            return state._replace(identity=BatchIdentity(*state.identity))
        return None

    def _continues_batch(self, state: _State, jobs: Sequence[Job]) -> bool:
        if set(state.locations) & set(self._locations):
            return True
        finished = set(read_input_fingerprints(self._directory, state.identity.key))
        return bool(finished) and finished <= set(map(fingerprint_inputs, jobs))

    def write_reports(self, contents: Mapping[str, bytes]) -> None:
        """Takes the contents by file name. Their digests are recorded first, so a kill leaves no unrecorded file."""
        digests = [hashlib.sha256(content).hexdigest() for content in contents.values()]
        self._write_state(list(dict.fromkeys([*self._report_digests, *digests])))
        for name, content in contents.items():
            write_atomically(self._directory / name, content)
        self._write_state(digests)

    def _write_state(self, report_digests: list[str]) -> None:
        state = _State(self.identity, self._locations, report_digests)
        write_atomically(self._directory / STATE_NAME, json.dumps(state._asdict()).encode())
        self._report_digests = report_digests
