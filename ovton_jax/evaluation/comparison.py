"""Runs several methods on the same checks."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

from scipy.stats import spearmanr
from tqdm import tqdm

from ovton_jax.errors import InputError
from ovton_jax.evaluation.checks import CHECKS, Check
from ovton_jax.evaluation.differences import estimate_differences
from ovton_jax.evaluation.report import Report
from ovton_jax.evaluation.settings import CheckOptions
from ovton_jax.evaluation.tables import COLUMNS, format_page
from ovton_jax.evaluation.variants import Variant
from ovton_jax.image.sheets import contact_sheet
from ovton_jax.io.files import write_atomically
from ovton_jax.io.image_writing import write_image
from ovton_jax.io.result_writer import ResultWriter
from ovton_jax.labels import Picture

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_HEIGHT = 3, 8, 448
_MIN_CORRELATED_ROWS = 5


class _Trial:
    """The methods' attempts at one check."""

    def __init__(self, check: Check, tryons: Mapping[str, Callable], variants: Sequence[Variant]) -> None:
        self._check = check
        self._variants = [each for each in variants if each.can_dress(check.slots)]
        self._methods = {each.name: partial(tryons[each.weights], **each.options) for each in self._variants}
        self._scores: dict[str, list[Any]] = {name: [] for name in self._methods}
        self._rows: list[Report] = []  # one for each case and method
        self._case_count = 0
        self.captions = ["person", *check.slots, *self._methods]

    def run(self, folder: Path, options: CheckOptions, limit: int | None) -> Iterator[list[Picture]]:
        """Yields each case's pictures, in the order of `captions`. A refused case scores as its input."""
        cases = self._check.cases(folder, options) if self._methods else iter(())
        for case in tqdm(islice(cases, limit), folder.name, limit, unit="photo", disable=None):
            pictures = [case.person, *case.outfit.values()]
            for name, dress in self._methods.items():
                row: Report = {"photo": case.name, "method": name, "error": None, "seconds": None}
                start, result = time.perf_counter(), case.person
                try:
                    dressed = dress(case.person, **case.outfit)
                except InputError as error:
                    tqdm.write(f"{name} refused {case.name} of {folder}: {error}", sys.stderr)
                    row["error"] = str(error)
                else:
                    # Each method is charged for the analyses that it shares with an earlier one.
                    row["seconds"], result = time.perf_counter() - start + dressed.seconds_saved, dressed.picture
                    row |= {"quality": dressed.quality, "warnings": list(dressed.warnings)}
                self._scores[name].append(score := case.score(result))
                self._rows.append(row | self._check.summarise([score]))
                pictures.append(result)
            self._case_count += 1
            yield pictures

    def compare_weights(self, check_name: str) -> Report:
        """Each method's scores less those of the same method with the first weights."""
        signs = {column.key: column.sign for column in COLUMNS if column.check == check_name and column.sign}
        differences = {}
        for variant in self._variants if self._case_count else ():
            if (baseline := replace(variant, weights=self._variants[0].weights)) != variant:
                scores = self._scores[baseline.name], self._scores[variant.name]
                estimates = estimate_differences(self._check.summarise, *scores, signs)
                differences[variant.name] = {"baseline": baseline.name, "scores": estimates}
        return differences

    def report(self) -> Report:
        methods = {}
        for name, scores in self._scores.items():
            seconds = [row["seconds"] for row in self._rows if row["method"] == name and not row["error"]]
            methods[name] = {
                **(self._check.summarise(scores) if scores else {}),
                "seconds": statistics.median(seconds[1:]) if seconds[1:] else None,  # the first call compiles
                "refused": len(scores) - len(seconds),
                **_correlate_quality([row for row in self._rows if row["method"] == name and not row["error"]]),
            }
        how = {"network": self._check.network, "protocol": self._check.protocol}
        return {"samples": self._case_count, **how, "methods": methods, "rows": self._rows}


def _correlate_quality(rows: Sequence[Report]) -> Report:
    """Spearman's correlation of the quality score with the similarity to the true photo, in the repaint check."""
    if len({row["quality"] for row in rows}) < _MIN_CORRELATED_ROWS or "likeness_ratio" not in rows[0]:
        return {}
    correlation = spearmanr([row["quality"] for row in rows], [-row["result_distance"] for row in rows])
    return {"quality_correlation": float(correlation.statistic)}


def has_check_layout(directory: Path) -> bool:
    """Otherwise `directory` is itself a set of people."""
    return any((directory / check.folder).is_dir() for check in CHECKS.values())


def compare(
    folder: Path,
    tryons: Mapping[str, Callable],
    variants: Sequence[Variant],
    checks: Sequence[str] = ("repaint", "street"),
    limit: int | None = None,
    sheets: Path | None = None,
    writer: ResultWriter | None = None,
    options: CheckOptions | None = None,
    page_directory: Path | None = None,
) -> Report:
    """A report for each of `checks`, on the first `limit` of its photos in `folder`.

    `tryons` is by each variant's `weights`, and `writer` writes the sheets.
    """
    writer = writer or ResultWriter(job_keys=())
    options = options or CheckOptions()
    directories = {name: folder / CHECKS[name].folder for name in checks}
    for name in checks:
        if CHECKS[name].uses_pairs and options.pairs_directory:
            directories[name] = options.pairs_directory
        elif CHECKS[name].uses_pairs and not has_check_layout(folder):
            directories[name] = folder
        elif not directories[name].is_dir():
            raise InputError(f"{folder} has no {CHECKS[name].folder} folder, which the {name} check needs.")
        for path in sheets.glob(f"{name}-[0-9][0-9].png") if sheets else ():
            writer.check_path(path)
    report = {}
    for name, directory in directories.items():
        trial, row_count = _Trial(CHECKS[name], tryons, variants), 0
        abreast = max(1, _SHEET_COLUMNS // len(trial.captions))
        for number, cases in enumerate(
            batched(trial.run(directory, options, limit), abreast * _SHEET_ROWS, strict=False), 1
        ):
            if sheets:
                rows = [list(chain(*row)) for row in batched(cases, abreast, strict=False)]
                writer.write_image(
                    sheets / f"{name}-{number:02}.png", contact_sheet(rows, _SHEET_HEIGHT, trial.captions * abreast)
                )
            if page_directory:
                for index, images in enumerate(cases, row_count):
                    write_image(
                        page_directory / name / f"{index}.jpg", contact_sheet([images], _SHEET_HEIGHT, trial.captions)
                    )
            row_count += len(cases)
        report[name] = trial.report() | {"differences": trial.compare_weights(name)}
    if page_directory:
        page = format_page(report, [variant.name for variant in variants])
        write_atomically(page_directory / "index.html", page.encode(errors="replace"))
    return report
