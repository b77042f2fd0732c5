"""Runs a batch of try-ons, which can be stopped and run again."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ovton_jax.batch.completion_records import RECORD_DIRECTORY, CompletionRecord
from ovton_jax.batch.hosts import Hosts
from ovton_jax.batch.jobs import Dresser, get_input_files, run_job
from ovton_jax.batch.outputs import OutputFiles
from ovton_jax.batch.ownership import REPORT_NAMES, BatchIdentity, DirectoryClaim
from ovton_jax.batch.previews import PREVIEW_DIRECTORY, PreviewStore
from ovton_jax.batch.redaction import PathRedactor
from ovton_jax.batch.report import Outcome, write_report
from ovton_jax.batch.schedule import order_rows
from ovton_jax.batch.writer import BatchWriter
from ovton_jax.data.manifest import Job
from ovton_jax.errors import ErrorCode, InputError, OverwriteError, TryOnError
from ovton_jax.inference.cache import LruCache
from ovton_jax.io.files import remove_partial_files
from ovton_jax.io.locking import lock_directory
from ovton_jax.io.result_writer import InputFiles

_DECODED_BYTES = 96 * 2**20  # for the images of a data set, with their labels


def run_batch(
    dress: Dresser,
    jobs: Sequence[Job],
    directory: Path,
    hosts: Hosts,
    *,
    sources: Sequence[Path],
    settings: str | None = None,
    suffix: str = ".png",
    extra_kinds: tuple[str, ...] = (),
    refine: bool = False,
    overwrite: bool = False,
) -> tuple[int, int]:
    """Writes `<id><suffix>`, `results.jsonl` and `index.html` into `directory`. Counts the failed and skipped rows.

    `sources` identify the batch: the manifest, the list of pairs and its data set, or the directories.
    Each host runs its share of the rows on all its devices. Host 0 holds the lock and writes the report and the page.
    `settings` is a fingerprint of all that affects an image besides its row. Given it, finished rows are skipped.
    """
    from ovton_jax.inference.devices import map_over_devices, thread_count  # imports JAX, which --help does without

    input_paths = list({*sources, *(path for job in jobs for path in get_input_files(job).values())})
    hosts.check_shared(directory)
    with ExitStack() as lock:
        claim = refusal = None
        with hosts.together():
            if hosts.index == 0:
                lock.enter_context(lock_directory(directory))
                try:
                    input_files = InputFiles(input_paths)
                    for name in REPORT_NAMES:
                        input_files.check_output(directory / name)
                    claim = DirectoryClaim(directory, sources, jobs, overwrite=overwrite)
                    _remove_partial_files(directory)
                except OverwriteError as error:  # raised below with this type on every host, for one exit status
                    refusal = str(error)
        identity, refusal = hosts.exchange((claim and claim.identity, refusal))[0]
        if refusal:
            raise OverwriteError(refusal)

        writer = BatchWriter(directory, BatchIdentity(*identity), jobs, input_paths, suffix=suffix, overwrite=overwrite)
        previews, redactor = PreviewStore(directory), PathRedactor(directory, sources)
        runner = _RowRunner(dress, writer, previews, redactor, LruCache(_DECODED_BYTES), settings, extra_kinds)
        order = order_rows({index: jobs[index] for index in hosts.share(range(len(jobs)))}, thread_count())
        outcomes = map_over_devices(lambda index: (index, runner.run_row(jobs[index])), order)
        counts = 0, 0
        with hosts.together(), closing(outcomes):
            if claim:
                indexed = ((index, Outcome._make(outcome)) for index, outcome in hosts.collect(outcomes, len(jobs)))
                summary = write_report(jobs, indexed, claim.write_reports, redactor, suffix, refine)
                previews.remove_unused(summary.previews, writer.input_files)
                counts = summary.failed_count, summary.skipped_count
            else:
                hosts.hand_in(outcomes)
        failed_count, skipped_count = hosts.exchange(counts)[0]
    return failed_count, skipped_count


@dataclass(frozen=True)
class _RowRunner:
    dress: Dresser
    writer: BatchWriter
    previews: PreviewStore
    redactor: PathRedactor
    decoded: LruCache
    settings: str | None
    extra_kinds: tuple[str, ...]

    def run_row(self, job: Job) -> Outcome:
        """A row that fails does not stop the others."""
        try:
            outcome = self._write_row(job)
        except TryOnError as error:
            outcome = Outcome(str(error), error.code, error.slot)
        except Exception as error:  # a bug that one image triggers should not cost a long run its other rows
            outcome = Outcome(f"Unexpected {type(error).__name__}: {error}", ErrorCode.INTERNAL_ERROR)
        if outcome.error:
            self.writer.archive_outputs(job)
        return outcome._replace(previews={role: self.previews.add_image(path) for role, path in job.photos.items()})

    def _write_row(self, job: Job) -> Outcome:
        if job.problem:
            raise InputError(job.problem)
        files = OutputFiles(self.writer.get_result_path(job), self.extra_kinds).without_input_maps(self.writer)
        paths = files.paths
        for path in filter(self.writer.is_result_path, paths[1:]):
            raise InputError(f"Cannot write {path}: it is another row's result.")
        for path in paths:
            self.writer.input_files.check_output(path)
            self.writer.restore_output(path)
        record = CompletionRecord(self.writer.directory, self.writer.identity.key, job, self.settings, paths)
        if recorded := record.read_details():
            return Outcome(**recorded, skipped=True)
        files.check_paths(self.writer)
        result = run_job(self.dress, job, self.decoded)
        notes = [self.redactor.replace_inputs(job, note) for note in result.notes]
        details: dict[str, Any] = {"refinements": result.refinements, "notes": notes}
        details |= {"quality": result.quality, "warnings": result.warnings}
        self.writer.archive_extras(job, self.extra_kinds)
        files.write_result(self.writer, result)
        record.write_details(details)
        return Outcome(**details)


def _remove_partial_files(directory: Path) -> None:
    try:
        for parent in (directory, directory / RECORD_DIRECTORY, directory / PREVIEW_DIRECTORY):
            remove_partial_files(parent)
    except OSError as error:
        raise InputError(f"Cannot write to the directory {directory}: {error.strerror}.") from error
