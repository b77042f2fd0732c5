"""Makes a batch from directories of images: every person in every combination of the garments."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, product
from pathlib import Path

from ovton_jax.data.manifest import NOT_IN_FILE_NAMES, Job, fold_id
from ovton_jax.errors import InputError
from ovton_jax.io.images import PHOTO_SUFFIXES

MAX_PAIRINGS = 1_000_000
_MAX_STEM_BYTES = 200  # shared by the stems of an id, so that file names stay under 255 bytes


def build_catalogue_jobs(sources: Mapping[str, Path], template: Job) -> list[Job]:
    """`sources` holds an image or a directory for the person and for each slot. `template` gives the other fields."""
    images = {role: _list_images(path) if path.is_dir() else [path] for role, path in sources.items()}
    if (pairing_count := math.prod(map(len, images.values()))) > MAX_PAIRINGS:
        raise InputError(f"The directories give {pairing_count:,} pairings, and the limit is {MAX_PAIRINGS:,}.")
    jobs, used_ids = [], set[str]()
    for paths in product(*images.values()):
        stem = "_".join(_shorten_stem(path, _MAX_STEM_BYTES // len(paths)) for path in paths)
        candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        row_id = next(name for name in candidates if fold_id(name) not in used_ids)
        used_ids.add(fold_id(row_id))
        jobs.append(replace(template, id=row_id, photos=dict(zip(images, paths, strict=True))))
    return jobs


def _list_images(directory: Path) -> list[Path]:
    """Without hidden files, such as macOS's `._` companions, and without subdirectories."""
    try:
        paths = [path for path in directory.iterdir() if path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir()]
    except OSError as error:
        raise InputError(f"Cannot read the directory {directory}: {error.strerror}.") from error
    if not (paths := sorted(path for path in paths if not path.name.startswith("."))):
        raise InputError(f"The directory {directory} holds no images.")
    return paths


def _shorten_stem(path: Path, byte_count: int) -> str:
    return re.sub(NOT_IN_FILE_NAMES, "-", path.stem).encode(errors="replace")[:byte_count].decode(errors="ignore")
