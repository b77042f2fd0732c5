"""Turns a downloaded data set into a record set."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ovton_jax.data import records
from ovton_jax.data.sets.builder import publish
from ovton_jax.data.sets.entry import Entry
from ovton_jax.data.sets.layouts import entries
from ovton_jax.data.sets.staging import DATABASE_NAME, Staging, open_staging
from ovton_jax.errors import InputError, WeightsError
from ovton_jax.io.files import digest_of, stamp_of, write_atomically
from ovton_jax.io.images import read_image
from ovton_jax.labels import HEAD, SKIN, LabelledPhoto, mask_of
from ovton_jax.preprocessing.labelling import Labeller
from ovton_jax.preprocessing.preparation import given_labels
from ovton_jax.weights.exported import PERCEPTION_NAMES, weights_stamp


@dataclass(frozen=True)
class Tally:
    records: Counter[str]  # by split
    skipped: int
    lacking: int  # records that have only their set's own labels, and lack others


class SetPreparation:
    """Makes `output` hold the photos that `root` has now: with `limit`, the first of each directory of each split.

    A photo is labelled again only if it, one of its label files, the scheme or the weights have changed.
    """

    def __init__(
        self,
        root: Path,
        layout: str,
        output: Path,
        labeller: Labeller,
        scheme: str | None = None,
        limit: int | None = None,
    ) -> None:
        self._root, self._layout, self._output, self._labeller = root, layout, output, labeller
        self._list_all, self._limit = partial(entries, root, layout, scheme), limit
        self._weights = _weights_stamp(labeller.weights)

    def _list_entries(self) -> Iterator[Entry]:
        counts = Counter[tuple[str, Path]]()
        for entry in self._list_all():
            counts[key := (entry.split, entry.image.parent)] += 1
            if self._limit is None or counts[key] <= self._limit:
                yield entry

    def check_source(self) -> None:
        if not _survey(self._list_all(), self._output):
            raise InputError(f"{self._root} holds no photos in the {self._layout} layout.")

    def record_terms(self) -> None:
        self._labeller.begin_set(self._root, self._output, is_public=self._layout != "photos")

    def _stage_entry(self, entry: Entry, staging: Staging) -> str:
        """Returns the digest of its image."""
        if entry.fault:
            raise InputError(entry.fault)
        digest = digest_of(entry.image)
        stamp = _stamp(entry, digest, self._weights)
        if not staging.has(entry.split, entry.name, stamp):
            staging.put(entry.split, entry.name, stamp, _labelled(entry, self._labeller))
        return digest

    def _get_share_directory(self, host_index: int) -> Path:
        return self._output / records.STAGING / f"host{host_index}"

    def label_share(self, host_index: int, host_count: int) -> None:
        """Labels every `host_count`th photo for `build`, which reports those that fail."""
        directory = self._get_share_directory(host_index)
        with open_staging(directory) as staging:
            share = islice(self._list_entries(), host_index, None, host_count)
            for entry in tqdm(share, unit="photo", disable=bool(host_index) or None):
                with suppress(InputError):
                    self._stage_entry(entry, staging)
        write_atomically(directory / DATABASE_NAME, (staging.folder / DATABASE_NAME).read_bytes())

    def build(self, report: Callable[[str], None], share_count: int = 0) -> Tally:
        """Labels what the first `share_count` hosts have not. `report` is told why each skipped photo is."""
        surveyed_samples, kept = _read_samples(self._output), Counter[str]()
        self.check_source()
        total = sum(1 for _ in self._list_entries())
        with open_staging(self._output) as staging:
            if _read_samples(self._output) != surveyed_samples:  # another process has published since the survey
                self.check_source()
            self.record_terms()
            for path in (self._get_share_directory(index) / DATABASE_NAME for index in range(share_count)):
                write_atomically(copy := staging.folder / "share.sqlite", path.read_bytes())
                staging.merge_labels(copy)
                copy.unlink()
                path.unlink()
            for entry in tqdm(self._list_entries(), total=total, unit="photo", disable=None):
                try:
                    if not staging.keep(entry.split, entry.name, entry.image, self._stage_entry(entry, staging)):
                        raise InputError(f"{entry.image} shows {_expected(entry)}.")
                    kept[entry.split] += 1
                except InputError as error:
                    report(str(error))
            if not kept:
                raise InputError(f"No photo in {self._root} could be used.")
            publish(staging, self._output)
            return Tally(kept, total - kept.total(), staging.lacking())


def _read_samples(output: Path) -> dict[str, list[str]]:
    return records.read_manifest(output)["samples"] if records.is_record_set(output) else {}


def _survey(sources: Iterable[Entry], output: Path) -> int:
    """Counts the photos. Refuses to replace a split that was made from other ones."""
    others = _read_samples(output)
    total = 0
    for entry in sources:
        total += 1
        if entry.name in others.get(entry.split, ()):
            del others[entry.split]
    if others and total:
        raise InputError(f"{output} holds a {next(iter(others))} split of other photos: choose another output folder.")
    return total


def _weights_stamp(weights: str) -> str:
    """Weights that cannot be found go by their name: a set that has every label never loads them."""
    try:
        return weights_stamp(weights, PERCEPTION_NAMES)
    except WeightsError:
        return weights


def _stamp(entry: Entry, digest: str, weights: str) -> str:
    """By content, so that a copied or moved set keeps its labels."""
    fields = vars(entry) | {"image": digest, "joints": None if entry.joints is None else entry.joints.tobytes()}
    fields = {name: digest_of(value) if isinstance(value, Path) else value for name, value in fields.items()}
    return stamp_of(fields, weights)


def _expected(entry: Entry) -> str:
    return "no person" if entry.person else "no garment" if entry.garment else "neither a person nor a garment"


def _labelled(entry: Entry, labeller: Labeller) -> LabelledPhoto:
    """The entry's own labels, and all that the labeller can add. It labels one figure, so it leaves crowds alone."""
    known, alpha = given_labels(entry, *read_image(entry.image))
    if entry.shows_a_crowd(known):
        return known
    person = entry.person or _has_a_person(known)
    garment = () if person else entry.garment or [garment.category for garment in known.garments or ()]
    photo = labeller.complete(known, alpha, name=str(entry.image), person=person, garment=garment) or known
    if photo.joints is None:
        return photo
    # Training ignores joints that lie far outside the picture.
    return replace(photo, joints=np.nan_to_num(photo.joints, nan=-10.0 * max(photo.image.shape)))


def _has_a_person(photo: LabelledPhoto) -> bool:
    return (
        photo.joints is not None
        or (photo.body is not None and bool(photo.body.any()))
        or (photo.parse is not None and bool(mask_of(photo.parse, (*SKIN, *HEAD)).any()))
        or any(garment.worn for garment in photo.garments or ())
    )
