"""Reads a manifest: a CSV file with one try-on a row, as spreadsheets save it."""

import csv
import difflib
import io
import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from ovton_jax.controls import CHOICES, MAP_NAMES, is_keep, is_none, parse_choice
from ovton_jax.data.sets.entry import Entry
from ovton_jax.errors import InputError
from ovton_jax.io.images import PHOTO_SUFFIXES
from ovton_jax.io.text_files import read_text
from ovton_jax.labels import KEEP, NONE, SLOTS

_PHOTO_COLUMNS = ("person", *SLOTS)
_COLUMNS = ("id", *_PHOTO_COLUMNS, *MAP_NAMES, *CHOICES)
_EMPTY_CELLS = frozenset(("n/a", "#n/a", "-", "--", "\N{EN DASH}", "\N{EM DASH}"))
_EMPTY_PATHS = frozenset(("na", "nan", "null"))  # from R, pandas and SQL exports; each is a valid id
_REMOVABLE_SLOT_SYNONYMS = re.compile(r"(coat|outerwear|outer|blazer|cardigan|cap|beanie|headwear)s?")
NOT_IN_FILE_NAMES = re.compile(r"[/\\:\x00-\x1f]")

type _Rows = dict[int, list[str]]  # the cells of each row that is not blank, by line number


@dataclass(frozen=True, kw_only=True)
class Job:
    """One row of a manifest."""

    id: str  # safe as a file's name, and unique even where case is ignored
    photos: Mapping[str, Path]  # by column: "person" and the slots that the row fills
    taken_off: tuple[str, ...] = ()  # the slots that say "none"
    kept: tuple[str, ...] = ()  # those that say "keep"
    maps: Mapping[str, Path] = field(default_factory=dict)  # the mask and the parse map
    controls: Mapping[str, str] = field(default_factory=dict)  # as typed; they replace the command's own
    problem: str | None = None  # why the row cannot be run
    entries: Mapping[str, Entry] = field(default_factory=dict)  # by column, for photos that a data set has labelled

    @property
    def outfit(self) -> dict[str, Path | str]:
        garments = {slot: photo for slot, photo in self.photos.items() if slot in SLOTS}
        return {**garments, **dict.fromkeys(self.taken_off, NONE), **dict.fromkeys(self.kept, KEEP)}


def read_manifest(path: Path) -> list[Job]:
    """The manifest's rows, with paths taken from its folder. A row without an id gets its number, counted from 1.

    Raises InputError for faults of the whole file: its encoding, its header or its ids.
    """
    try:
        header, rows = _find_table(read_text(path))
        _check_columns(header, rows, path.parent)
        jobs = {line: _job(header, rows[line], number, path.parent) for number, line in enumerate(rows, 1)}
        check_ids(jobs)
    except (OSError, InputError) as error:
        raise InputError(f"Cannot use {path}: {getattr(error, 'strerror', None) or error}.") from error
    return list(jobs.values())


def _find_table(text: str) -> tuple[list[str], _Rows]:
    """The header is the first line that names a person and a garment column. It also settles the delimiter."""
    lines = io.StringIO(text, newline=None).readlines()
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            header = [cell.strip().strip("\"'").lower() for cell in line.split(delimiter)]
            header = [column if (column := re.sub("[ -]", "_", name)) in CHOICES else name for name in header]
            if "person" in header and set(header) & set(SLOTS):
                return header, _rows(lines[number:], delimiter, number + 1)
    raise InputError("it needs a header with a person column and a garment column, such as id,person,top")


def _rows(lines: list[str], delimiter: str, first_line: int) -> _Rows:
    # Without strictness, one stray quote would swallow every later row.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, first_line
    try:
        for row in reader:
            if any(cells := ["" if cell.strip().lower() in _EMPTY_CELLS else cell.strip() for cell in row]):
                rows[line] = cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line} is not valid CSV, so check its quotes ({error})") from error
    if not rows:
        raise InputError("it has no rows under its header")
    return rows


def _check_columns(header: list[str], rows: _Rows, directory: Path) -> None:
    """Other columns, such as notes, are ignored, unless ignoring one would drop a garment, a control or an id."""
    missing, problems = [name for name in _COLUMNS if name not in header], []
    for index, name in enumerate(header):
        cells = {row[index] for row in rows.values() if index < len(row)} - {""}
        # A word with another initial, such as "what" or "address", is not a misspelling of "hat" or "dress".
        candidates = [column for column in missing if column[0] == name[:1] and _could_be_column(column, cells)]
        if name in _COLUMNS:
            if header.count(name) > 1:
                raise InputError(f"it has the column {name!r} twice")
        elif matches := difflib.get_close_matches(name, candidates, 1, cutoff=0.8):
            problems.append(f"its column {name!r} looks like a misspelling of {matches[0]!r}")
        elif name and any(_names_a_photo(cell) or os.path.isfile(_photo_path(directory, cell)) for cell in cells):  # noqa: PTH113 - it never raises
            problems.append(f"its column {name!r} holds photos")
        elif _REMOVABLE_SLOT_SYNONYMS.fullmatch(name) and NONE in map(str.lower, cells):
            problems.append(f"its column {name!r} removes a garment")
    if problems:
        raise InputError(f"{' and '.join(problems)}, but the valid columns are {', '.join(_COLUMNS)}")


def _could_be_column(column: str, cells: set[str]) -> bool:
    """A column such as `top_style` is taken for a control only if it holds that control's values."""
    if column in MAP_NAMES:
        return any(map(_names_a_photo, cells))
    if column not in CHOICES:
        return True
    for cell in cells:
        with suppress(InputError):
            return bool(parse_choice(column, cell))
    return False


def _names_a_photo(cell: str) -> bool:
    return cell.lower().endswith(PHOTO_SUFFIXES)


def _job(header: list[str], cells: list[str], number: int, folder: Path) -> Job:
    filled = {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if cell}
    taken_off, kept = (tuple(slot for slot in SLOTS if test(filled.get(slot))) for test in (is_none, is_keep))
    given = {name: cell for name, cell in filled.items() if cell.lower() not in _EMPTY_PATHS}
    photos, maps = (
        {name: _photo_path(folder, given[name]) for name in names if name in given and name not in (*taken_off, *kept)}
        for names in (_PHOTO_COLUMNS, MAP_NAMES)
    )
    controls = {name: given[name] for name in CHOICES if name in given}
    problem = None
    if any(cells[len(header) :]) or _names_a_photo(filled.get("", "")):
        problem = f"The cell {filled['']!r} is under no column; a name that holds the delimiter needs quotes."
    elif "person" not in photos:
        problem = "The row names no person."
    elif len(photos) == 1 and not taken_off:
        problem = "The row names no garment."
    row_id = filled.get("id", str(number))
    return Job(id=row_id, photos=photos, taken_off=taken_off, kept=kept, maps=maps, controls=controls, problem=problem)


def _photo_path(folder: Path, cell: str) -> Path:
    """An accent is one character as typed, but two in the name of a file that came from a Mac."""
    name = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 - Path's method raises for "~name.jpg"
    spellings = [] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return next(filter(os.path.exists, (folder / spelling for spelling in spellings)), folder / name)


def fold_id(row_id: str) -> str:
    """Equal for ids that macOS or Windows would give one file."""
    return unicodedata.normalize("NFC", row_id).casefold()


def check_ids(jobs: Mapping[int, Job]) -> None:
    """Takes the jobs by line number. Its message follows the name of their file."""
    lines: dict[str, int] = {}
    for line, job in jobs.items():
        if found := NOT_IN_FILE_NAMES.search(job.id):
            raise InputError(f"the id {job.id!r} on line {line} names a file, so it cannot hold {found[0]!r}")
        first = lines.setdefault(fold_id(job.id), line)
        if first != line:
            raise InputError(f"the id {job.id!r} on line {line} repeats {jobs[first].id!r} on line {first}")
