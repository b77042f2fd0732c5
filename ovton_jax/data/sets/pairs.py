"""The lists of people and garments that come with VITON-HD, VITON and DressCode."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ovton_jax.data.manifest import Job, check_ids
from ovton_jax.data.sets.entry import Entry
from ovton_jax.data.sets.layouts import entries
from ovton_jax.errors import InputError
from ovton_jax.io.text_files import read_text
from ovton_jax.labels import Parse

PAIRS_NAME = "test_pairs.txt"
_SLOTS = {Parse.TOP: "top", Parse.TROUSERS: "bottom", Parse.DRESS: "dress"}  # the first that a garment may be
_DRESSCODE_CATEGORIES = ("0", "1", "2")  # a third column in the lists at its root


class Pair(NamedTuple):
    person: Path
    own_top: Path  # the product shot of what the person wears, which has the person's file name
    listed_top: Path


def read_pairs(dataset: Path) -> list[Pair]:
    """The lines of `test_pairs.txt`, as files in `test/`."""
    people, tops = dataset / "test" / "image", dataset / "test" / "cloth"
    return [Pair(people / person, tops / person, tops / top) for person, top in _names(dataset / PAIRS_NAME).values()]


def dataset_jobs(dataset: Path, pairs: Path) -> list[Job]:
    """A job for each line of `pairs`."""
    return build_dataset_jobs(dataset, pairs, _names(pairs))


def build_dataset_jobs(dataset: Path, pairs: Path, lines: Mapping[int, tuple[str, str]]) -> list[Job]:
    """A job for each person and garment in `lines`, with the set's own labels. Its id is `<person>_<garment>`."""
    if not dataset.is_dir():
        raise InputError(f"{dataset} is not a folder.")
    layout = _layout_of(dataset)
    photos = list(entries(dataset, layout))
    if not photos:
        raise InputError(f"{dataset} holds no photos in the layout of VITON-HD, VITON or DressCode.")
    split, by_name = "train" if "train" in pairs.name.lower() else "test", defaultdict(list)
    near = os.path.abspath(pairs.parent)  # noqa: PTH100 - as `entries` spells its paths
    for entry in photos:
        by_name[entry.image.name].append(entry)

    def find(name: str, role: str) -> Entry:
        """VITON-HD gives a person and a garment one name, and any set may use a name in several folders."""
        found = [entry for entry in by_name[name] if entry.fault or entry.person == (role == "person")]
        if not found:
            raise InputError(f"{dataset} has no photo of a {role} called {name}.")
        best = max(found, key=lambda entry: (entry.image.is_relative_to(near), entry.split == split))
        if best.fault:
            raise InputError(best.fault)
        return best

    def job(person: str, garment: str) -> Job:
        name = f"{Path(person).stem}_{Path(garment).stem}"
        try:
            wearer, worn = find(person, "person"), find(garment, "garment")
        except InputError as error:
            return Job(id=name, photos={}, problem=str(error))
        kinds = {category.parse for category in worn.garment}
        chosen = {"person": wearer, next(slot for kind, slot in _SLOTS.items() if kind in kinds): worn}
        return Job(id=name, photos={column: entry.image for column, entry in chosen.items()}, entries=chosen)

    jobs = {number: job(*names) for number, names in lines.items()}
    try:
        check_ids(jobs)
    except InputError as error:
        raise InputError(f"Cannot use {pairs}: {error}.") from error
    return list(jobs.values())


def _layout_of(dataset: Path) -> str:
    """By folders that only one of the sets has."""

    def has(*names: str) -> bool:
        return any(any(dataset.glob(f"{'*/' * depth}{name}/")) for depth in range(4) for name in names)

    if not has("cloth"):
        return "dresscode"
    return "viton" if not has("image-parse-v3") and has("pose", "image-parse-new") else "viton-hd"


def _names(path: Path) -> dict[int, tuple[str, str]]:
    """The file names of a person and a garment, by line number."""
    try:
        lines = [line.split() for line in read_text(path).splitlines()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {(error.strerror or str(error)).lower()}.") from error
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    lines = [names[:2] if len(names) == 3 and names[2] in _DRESSCODE_CATEGORIES else names for names in lines]
    for number, names in enumerate(lines, 1):
        if len(names) not in (0, 2) or any(Path(name).name != name for name in names):
            raise InputError(f"Line {number} of {path} must hold two file names: a person's and a garment's.")
    if not any(lines):
        raise InputError(f"{path} lists no pairs.")
    return {number: (names[0], names[1]) for number, names in enumerate(lines, 1) if names}
