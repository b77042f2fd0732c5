"""Runs one try-on from its input files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ovton_jax.data.layout import read_mask
from ovton_jax.data.manifest import Job
from ovton_jax.data.sets.entry import Entry
from ovton_jax.inference.cache import LruCache
from ovton_jax.io.files import digest_of
from ovton_jax.io.images import read_image
from ovton_jax.labels import LabelledPhoto, Picture


class Dressed(Protocol):
    @property
    def pixels(self) -> np.ndarray: ...

    @property
    def quality(self) -> float: ...

    @property
    def warnings(self) -> Mapping[str, str]: ...

    @property
    def refinements(self) -> Sequence[Mapping[str, object]]: ...

    @property
    def notes(self) -> Sequence[str]: ...

    def sheet(self) -> Picture: ...


class Dresser(Protocol):
    """`TryOn`, with its default controls chosen."""

    def __call__(self, person: Any, /, **outfit: Any) -> Dressed: ...


def get_input_files(job: Job) -> dict[str, Path]:
    """Every file that `job` reads, by its role."""
    labels = {
        f"{column} {name}": value
        for column, entry in job.entries.items()
        for name, value in vars(entry).items()
        if isinstance(value, Path) and name != "image"
    }
    return {**job.photos, **job.maps, **labels}


def run_job(dress: Dresser, job: Job, decoded: LruCache | None = None) -> Dressed:
    sources = {"person": job.photos["person"], **job.outfit}
    labelled = {column: _with_labels(entry, decoded or LruCache(0)) for column, entry in job.entries.items()}
    outfit = sources | labelled
    return dress(outfit.pop("person"), **outfit, **job.maps, **job.controls)


def _with_labels(entry: Entry, decoded: LruCache) -> LabelledPhoto | np.ndarray | Path:
    """A person with their set's labels, or a garment with its mask as alpha."""
    if not (entry.person or entry.mask):
        return entry.image
    files = tuple(digest_of(value) for value in vars(entry).values() if isinstance(value, Path))
    return decoded.get((entry.image, entry.person, files), lambda: _read(entry))


def _read(entry: Entry) -> LabelledPhoto | np.ndarray:
    picture = read_image(entry.image)[0]
    if entry.mask:
        return np.dstack([picture, read_mask(entry.mask, picture.shape[:2]) * np.uint8(255)])
    return entry.read(picture)
