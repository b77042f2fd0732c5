"""Gives a photo the labels that it lacks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from ovton_jax.data.set_terms import SetTerms, record_terms
from ovton_jax.errors import InputError
from ovton_jax.geometry.frames import Frame
from ovton_jax.labels import Category, Garment, LabelledPhoto, Mask, Picture
from ovton_jax.landmarks.fit_flat import fit_flat
from ovton_jax.landmarks.fit_worn import fit_worn
from ovton_jax.perception.person_reader import PersonReader, Reading
from ovton_jax.perception.products import LOWER, UPPER, GarmentReader
from ovton_jax.terms import Terms
from ovton_jax.weights.exported import PERCEPTION_NAMES, read_terms

_LONGEST_SIDE = 1024  # labels are made at this size at most, which is still finer than the networks see


class Labeller:
    """Loads each network when first needed, so that landmarks can be fitted before any network exists."""

    def __init__(self, weights: str, *, is_own_data: bool = False) -> None:
        """With `is_own_data`, the user may use the images commercially, and no restricted network may label them."""
        self.weights, self._is_own_data, self._lock = weights, is_own_data, Lock()
        self._output: Path | None = None

    def begin_set(self, source: Path, output: Path, *, is_public: bool) -> None:
        """Records the terms of `source` in `output`. The layout of a public data set is taken to hold that set."""
        inherited = SetTerms.read_directory(source)
        if inherited.images == Terms.UNKNOWN and (self._is_own_data or is_public):
            inherited = replace(inherited, images=Terms.UNRESTRICTED if self._is_own_data else Terms.NON_COMMERCIAL)
        record_terms(output, inherited)
        self._output = output

    @cached_property
    def _terms(self) -> Terms:
        return read_terms(self.weights, PERCEPTION_NAMES)

    def _record_use(self, name: str) -> None:
        if self._is_own_data and self._terms != Terms.UNRESTRICTED:
            raise InputError(f"{name} lacks labels, and --own-data forbids weights whose terms are {self._terms}.")
        with self._lock:
            if self._output:
                record_terms(self._output, SetTerms(images=Terms.UNRESTRICTED, added_labels=self._terms))
            self._output = None  # once is enough

    @cached_property
    def _people(self) -> PersonReader:
        return PersonReader(self.weights)

    @cached_property
    def _garments(self) -> GarmentReader:
        return GarmentReader(self.weights)

    def complete(
        self,
        photo: LabelledPhoto,
        alpha: np.ndarray | None = None,
        *,
        name: str = "the photo",
        person: bool = False,
        garment: Sequence[Category] = (),
    ) -> LabelledPhoto | None:
        """The photo with every label, or None if it shows neither a person nor a garment.

        `person` says that it shows one, and `garment` that it shows only one of those. Joints at NaN are guessed.
        """
        lacks_joints = photo.body is not None and photo.body.any() and photo.joints is None
        has_gaps = photo.joints is not None and np.isnan(photo.joints).any()
        if photo.parse is None or photo.body is None or lacks_joints or has_gaps:
            self._record_use(name)
            seen = self._look(photo.image, alpha, person, garment)
            if seen is None:
                return None
            photo = photo.filled_from(seen)
            if photo.joints is not None and seen.joints is not None:
                photo = replace(photo, joints=np.where(np.isnan(photo.joints), seen.joints, photo.joints))
        assert photo.parse is not None and photo.body is not None
        if photo.garments is not None:
            return photo
        if photo.joints is not None:
            return replace(photo, garments=fit_worn(photo.parse, photo.body, photo.joints))
        self._record_use(name)
        found = self._garments.read(photo.image, (photo.parse > 0).astype(np.float32))
        return None if found is None else replace(photo, garments=(found,))

    def _look(
        self, picture: Picture, alpha: np.ndarray | None, person: bool, garment: Sequence[Category]
    ) -> LabelledPhoto | None:
        reading = self._people.read(picture)
        if garment or not (person or reading.shows_a_person()):
            if shot := self._garments.cut_out(reading, alpha, garment or UPPER, garment or LOWER, surely=bool(garment)):
                return _product(picture, shot.matte > 0.5, shot.garment)
            if garment:
                return None
        found = self._people.search(reading)
        return None if found is None else _at_full_size(self._people.closer(found, found.padded_figure_box()))


def from_top_mask(picture: Picture, mask: Mask) -> LabelledPhoto:
    """Labels for a product shot of a top, from its mask alone."""
    return _product(picture, mask, fit_flat(mask, image=picture))


def _product(picture: Picture, mask: Mask, garment: Garment) -> LabelledPhoto:
    parse = mask * np.uint8(garment.category.parse)
    return LabelledPhoto(image=picture, parse=parse, body=np.zeros_like(parse), garments=(garment,))


def _at_full_size(reading: Reading) -> LabelledPhoto:
    labels = reading.through(Frame.shrunk(reading.picture.shape, _LONGEST_SIDE))
    size = reading.picture.shape[1::-1]
    parse, body = (cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT) for ids in (labels.parse, labels.body))
    return LabelledPhoto(image=reading.picture, parse=parse, body=body, joints=reading.joints)
