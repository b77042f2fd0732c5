"""A batch's report, its page and its progress bar."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from threading import Event, Thread
from typing import Any, NamedTuple

import jinja2
from tqdm import tqdm

from ovton_jax.batch.previews import PREVIEW_DIRECTORY
from ovton_jax.batch.redaction import PathRedactor
from ovton_jax.data.manifest import Job
from ovton_jax.errors import InputError

REPORT_NAME, PAGE_NAME = "results.jsonl", "index.html"
_MIN_WRITE_INTERVAL = 0.1  # seconds


class Outcome(NamedTuple):
    """Of one row. It travels between hosts as a JSON list."""

    error: str | None = None
    code: str | None = None  # these two are the error's
    slot: str | None = None
    quality: float | None = None
    warnings: Mapping[str, str] = {}
    refinements: Sequence[Mapping[str, object]] = ()
    notes: Sequence[str] = ()
    skipped: bool = False  # an earlier run had done it
    previews: Mapping[str, str | None] = {}  # file names by column


class BatchSummary(NamedTuple):
    failed_count: int
    skipped_count: int
    previews: set[str]  # the file names that the page uses


def write_report(
    jobs: Sequence[Job],
    outcomes: Iterable[tuple[int, Outcome]],
    write_files: Callable[[Mapping[str, bytes]], None],
    redactor: PathRedactor,
    suffix: str,
    refine: bool,
) -> BatchSummary:
    """Each outcome comes with its index in `jobs`. `write_files` takes the files' contents by name.

    Both files are rewritten as the outcomes come: the report in the order of `jobs`, and the page worst first.
    """
    source = (resources.files(__package__) / "page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    rows: list[tuple[int, str, dict[str, Any]]] = []
    failed_count = skipped_count = 0
    previews: set[str] = set()

    def write_rows(row_count: int) -> None:
        finished = sorted(rows[:row_count])
        ranked = sorted((fields for _, _, fields in finished), key=lambda row: -1 if row["error"] else row["quality"])
        page = template.render(rows=ranked, filters=Counter(code for row in ranked for code in row["codes"]))
        report = "".join(line for _, line, _ in finished)
        write_files({REPORT_NAME: report.encode(), PAGE_NAME: page.encode(errors="replace")})

    with _write_periodically(write_rows, rows.__len__), tqdm(total=len(jobs), unit="try-on") as progress:
        for index, outcome in outcomes:
            job = jobs[index]
            output = None if outcome.error else f"{job.id}{suffix}"
            line = _format_line(job, outcome, output, redactor, refine)
            rows.append((index, line, _get_page_row(job, outcome, output, redactor)))
            failed_count += bool(outcome.error)
            skipped_count += outcome.skipped
            previews.update(filter(None, outcome.previews.values()))
            for message in filter(None, (outcome.error, *outcome.notes)):
                tqdm.write(f"{job.id}: {message}", file=sys.stderr)
            progress.total -= outcome.skipped  # as steps, they would make the time left look short
            progress.update(not outcome.skipped)
    return BatchSummary(failed_count, skipped_count, previews)


@contextmanager
def _write_periodically(write: Callable[[int], None], get_count: Callable[[], int]) -> Iterator[None]:
    """Calls `write(get_count())` before and after the block, and from a thread whenever the count has changed.

    Rewriting after every row would take quadratic time, so the thread sleeps twenty times as long as it writes.
    """
    stopped = Event()

    def write_changes() -> None:
        written_count, interval = 0, _MIN_WRITE_INTERVAL
        while not stopped.wait(interval):
            if get_count() != written_count:
                written_count, start = get_count(), time.monotonic()
                with suppress(InputError):  # if the error persists, the final write reports it
                    write(written_count)
                interval = max(_MIN_WRITE_INTERVAL, 20 * (time.monotonic() - start))

    write(0)
    thread = Thread(target=write_changes, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        write(get_count())


def _format_line(job: Job, outcome: Outcome, output: str | None, redactor: PathRedactor, refine: bool) -> str:
    error = outcome.error and redactor.redact_for_report(job, outcome.error)
    row: dict[str, object] = {"id": job.id, "status": "error" if error else "ok", "error": error}
    row |= {"code": outcome.code, "slot": outcome.slot, "output": output}
    row |= {"quality": outcome.quality, "warnings": outcome.warnings}
    if refine or outcome.refinements:
        row["refine"] = outcome.refinements
    if outcome.notes:
        row["notes"] = outcome.notes
    return json.dumps(row) + "\n"


def _get_page_row(job: Job, outcome: Outcome, output: str | None, redactor: PathRedactor) -> dict[str, Any]:
    return {
        "id": job.id,
        "previews": {column: f"{PREVIEW_DIRECTORY}/{name}" for column, name in outcome.previews.items() if name},
        "taken_off": job.taken_off,
        "result": output,
        "error": outcome.error and redactor.redact_for_page(job, outcome.error),
        "quality": outcome.quality,
        "codes": ["refused"] if outcome.error else list(outcome.warnings),
        "messages": list(dict.fromkeys((*outcome.warnings.values(), *outcome.notes))),
    }
