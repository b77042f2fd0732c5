"""Analyses each image of a person or a garment once, and caches the result by the image's content."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ovton_jax.errors import ErrorCode, InputError, attribute_errors
from ovton_jax.inference.cache import LruCache
from ovton_jax.inference.devices import cached_per_device
from ovton_jax.io.person_maps import read_person_parse
from ovton_jax.io.photos import Photo, digest_arrays
from ovton_jax.io.sources import ImageLike
from ovton_jax.labels import Category, LabelledPhoto, Picture
from ovton_jax.perception.garment import GarmentAnalysis, analyze_garment
from ovton_jax.perception.label_validation import validate_labels
from ovton_jax.perception.person import Framing, PersonAnalysis, analyze_person
from ovton_jax.perception.person_reader import PersonReader, Reading
from ovton_jax.perception.products import GarmentReader


@dataclass(frozen=True)
class _WholeImage:
    """What every analysis starts from."""

    reading: Reading
    given_labels: LabelledPhoto
    alpha: np.ndarray | None


@dataclass(frozen=True)
class FoundPerson:
    """`reading` is the first that shows the person, and may be of the whole image."""

    photo: Photo
    reading: Reading
    given_labels: LabelledPhoto
    alpha: np.ndarray | None
    key: str  # of the image's content, and of any parse map that replaces its own
    other_people: str | None  # a sentence for the user, if the image shows some


class Analyzer:
    def __init__(self, weights: str, cache: LruCache) -> None:
        self._cache = cache
        self._people = cached_per_device(partial(PersonReader, weights))
        self._garments = cached_per_device(partial(GarmentReader, weights))
        for load in (self._people, self._garments):  # so that missing weights are reported before any work
            load()

    @attribute_errors("person")
    def analyze_person(self, person: FoundPerson, framing: Framing) -> PersonAnalysis:
        """Raises `InputError` unless `person` can be dressed."""
        photo, found = person.photo, person.reading

        def analyze() -> PersonAnalysis:
            reading = self._people().closer(found, framing.find_box(found)).with_labels(person.given_labels)
            if fault := reading.find_fault():
                raise InputError(f"The person in {photo.name} {fault[1]}.", code=fault[0])
            if framing is Framing.UPPER_BODY and reading.is_side_view():
                message = f"The person in {photo.name} is seen from the side: use a photo from the front."
                raise InputError(message, code=ErrorCode.SIDE_VIEW)
            return analyze_person(reading, framing)

        return self._cache.get((PersonAnalysis, person.key, framing), analyze)

    def analyze_garment(self, source: ImageLike, slot: str, category: Category | None = None) -> GarmentAnalysis:
        """Raises `InputError` unless `source` shows a garment for `slot`. `category` overrules the detector."""

        def analyze() -> GarmentAnalysis:
            whole, readers = self._read_whole_image(photo), (self._people(), self._garments())
            return analyze_garment(slot, category, whole.reading, whole.alpha, photo.name, *readers)

        with attribute_errors(slot):
            photo = Photo(source, f"the {slot} photo")
            return self._cache.get((GarmentAnalysis, photo.key, slot, category), analyze)

    @attribute_errors("person")
    def find_person(self, source: ImageLike | LabelledPhoto, parse: ImageLike | None = None) -> FoundPerson:
        """`parse` replaces the predicted parse map, and any that `source` has."""
        photo = Photo(source, "the photo")
        whole = self._read_whole_image(photo)
        found = self._cache.get((FoundPerson, photo.key), partial(self._people().search, whole.reading))
        if found is None:
            raise InputError(f"Nobody was found in {photo.name}.", code=ErrorCode.NO_PERSON)
        if parse is None:
            return self._build_person(photo, found, whole.given_labels, whole.alpha, photo.key)

        labels = replace(whole.given_labels, parse=read_person_parse(parse, whole.reading.picture.shape[:2]))
        key = f"{photo.key} {digest_arrays(labels.parse)}"

        def apply_parse() -> Reading:
            with attribute_errors("parse", ErrorCode.INVALID_PARSE):
                validate_labels(whole.reading, labels, photo.name)
                if not (reading := found.with_labels(labels)).shows_a_person():
                    raise InputError(f"The parse map of {photo.name} labels no skin, face or hair.")
            return reading

        return self._build_person(photo, self._cache.get((FoundPerson, key), apply_parse), labels, whole.alpha, key)

    def compute_features(self, image: Picture) -> np.ndarray | None:
        """The parser's frozen backbone's features, or None if it has no backbone."""
        return self._people().compute_features(image)

    def _build_person(
        self, photo: Photo, reading: Reading, labels: LabelledPhoto, alpha: np.ndarray | None, key: str
    ) -> FoundPerson:
        other_people = self._cache.get((Reading.describe_other_people, key), reading.describe_other_people)
        return FoundPerson(photo, reading, labels, alpha, key, other_people)

    def _read_whole_image(self, photo: Photo) -> _WholeImage:
        def read() -> _WholeImage:
            given_labels, alpha = photo.read()
            predicted = self._people().read(given_labels.image)
            validate_labels(predicted, given_labels, photo.name)
            return _WholeImage(predicted.with_labels(given_labels), given_labels, alpha)

        return self._cache.get(photo.key, read)
