"""Lays a comparison's report out as tables, in Markdown or on a page beside the images."""

from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import batched
from typing import NamedTuple

import jinja2

from ovton_jax.evaluation.report import Report


class Column(NamedTuple):
    title: str
    check: str
    key: str
    style: str
    sign: int  # 1 where higher is better, -1 where lower is, and 0 for no comparison


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


COLUMNS = (
    Column("Likeness ratio", "repaint", "likeness_ratio", ".3f", -1),
    Column("Colour gap", "repaint", "colour_gap", ".1f", -1),
    Column("Paint left", "repaint", "paint_left", ".2%", -1),
    Column("SSIM", "repaint", "ssim", ".3f", 1),
    Column("LPIPS", "repaint", "lpips", ".3f", -1),
    Column("Arms right", "repaint", "arms_right", ".1%", 1),
    Column("Body lost", "repaint", "body_lost", ".1%", -1),
    Column("Realism ratio", "swap", "realism_ratio", ".3f", -1),
    Column("Seconds a top", "repaint", "seconds", ".1f", 0),
    Column("Outfit colour gap", "street", "colour_gap", ".1f", -1),
    Column("Seconds an outfit", "street", "seconds", ".1f", 0),
)


def format_markdown(report: Report, names: Sequence[str]) -> str:
    """The methods' scores, their differences if any, and for each check a row for each photo and method."""
    methods, *differences = map(_format_table, _build_summary_tables(report, names))
    counts = " ".join(f"Photos in the {name} check: {check['samples']}." for name, check in report.items())
    photos = (_format_table(_build_photo_table(name, check["rows"])) for name, check in report.items())
    return "\n\n".join([methods, counts, *differences, *photos])


def format_page(report: Report, names: Sequence[str]) -> str:
    """The images are `<check>/<number of the photo>.jpg`, from 0."""
    source = resources.files("ovton_jax.evaluation").joinpath("comparison.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    photos = {
        name: [_build_photo_table(name, rows) for rows in batched(check["rows"], len(check["methods"]), strict=True)]
        for name, check in report.items()
        if check["rows"]
    }
    return template.render(tables=list(_build_summary_tables(report, names)), photos=photos)


def _build_summary_tables(report: Report, names: Sequence[str]) -> Iterator[Table]:
    columns = [column for column in COLUMNS if column.check in report]
    rows = [
        [f"`{name}`", *(_format_score(report[each.check]["methods"].get(name, {}), each) for each in columns)]
        for name in names
    ]
    yield Table(["Method", *(column.title for column in columns)], rows)
    rows = [
        [f"`{name}`", f"`{entry['baseline']}`", column.title, *_format_difference(difference, column)]
        for name in names
        for column in columns
        if (entry := report[column.check]["differences"].get(name))
        if (difference := entry["scores"].get(column.key))
    ]
    if rows:
        yield Table(["Method", "Baseline", "Score", "Difference", "95% interval", "Verdict"], rows)


def _build_photo_table(check_name: str, rows: Sequence[Report]) -> Table:
    columns = [column for column in COLUMNS if column.check == check_name]
    cells = [
        [
            row["photo"],
            f"`{row['method']}`" + " (refused)" * bool(row["error"]),
            *(_format_score(row, c) for c in columns),
        ]
        for row in rows
    ]
    return Table([f"Photo ({check_name})", "Method", *(column.title for column in columns)], cells)


def _format_score(scores: Report, column: Column) -> str:
    return "n/a" if scores.get(column.key) is None else format(scores[column.key], column.style)


def _format_difference(difference: Report, column: Column) -> list[str]:
    interval = " to ".join(format(end, f"+{column.style}") for end in difference["interval"] or ())
    return [format(difference["value"], f"+{column.style}"), interval or "n/a", difference["verdict"]]


def _format_table(table: Table) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, ["---"] * len(table.header), *table.rows))
