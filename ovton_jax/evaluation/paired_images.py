"""People paired with an image of their top, at the resolution of the checks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ovton_jax.data.layout import find_file
from ovton_jax.data.records import RecordSet, find_scoring_split, is_record_set
from ovton_jax.data.sets.pairs import PAIRS_NAME, read_pairs
from ovton_jax.errors import InputError
from ovton_jax.evaluation.results import pictures_by_stem
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.io.images import read_image
from ovton_jax.io.label_maps import read_parse
from ovton_jax.labels import LabelMap, Picture
from ovton_jax.metrics.pictures import same_proportions

_SIZE = (512, 384)
_PARSE_DIRECTORIES = ("model-parse", "image-parse-v3", "parse")


class PersonPair(NamedTuple):
    name: str
    path: Path | None  # of the person's image; None for a record
    read_person: Callable[[], tuple[Picture, LabelMap]]
    read_top: Callable[[], Picture]


def list_pairs(directory: Path) -> list[PersonPair]:
    """The people of VITON-HD's test_pairs.txt, of a record set's scoring split, or of image/.

    Where a set has product images, only the people who have one are listed. Otherwise each top is the person's image.
    """
    if is_record_set(directory):
        return _list_record_pairs(RecordSet(directory, find_scoring_split(directory), ("parse", "joints")))
    if (directory / PAIRS_NAME).exists():
        tops = {pair.person: pair.own_top for pair in read_pairs(directory)}
    elif (directory / "image").is_dir():
        products = pictures_by_stem(directory / "cloth" if (directory / "cloth").is_dir() else directory)
        tops = {path: products[stem] for stem, path in pictures_by_stem(directory).items() if stem in products}
    else:
        raise InputError(f"{directory} must hold records, {PAIRS_NAME} and test/, or image/ and parse/.")
    return [
        PersonPair(path.stem, path, partial(read_person, path), partial(_read_top, top)) for path, top in tops.items()
    ]


def _list_record_pairs(records: RecordSet) -> list[PersonPair]:
    def read_record(index: int) -> tuple[Picture, LabelMap]:
        person = records[index]
        return _frame_person(person.image, np.asarray(person.parse))

    def read_top(index: int) -> Picture:
        return (records.read_product(index) if records.has_product(index) else records[index]).image

    indices = [index for index in range(len(records)) if records.has_product(index)] or range(len(records))
    return [
        PersonPair(Path(records.name(index)).stem, None, partial(read_record, index), partial(read_top, index))
        for index in indices
    ]


def _read_top(path: Path) -> Picture:
    return read_image(path)[0]


def read_person(path: Path) -> tuple[Picture, LabelMap]:
    """The image at `path` and its parse map, at 384x512."""
    root, names = path.parent.parent, [f"{name}/{path.stem}.png" for name in _PARSE_DIRECTORIES]
    if (parse_path := find_file(root, names)) is None:
        raise InputError(f"{root} has none of {', '.join(names)}.")
    image, parse = read_image(path)[0], read_parse(parse_path, read_image(parse_path)[0].shape[:2])
    if not same_proportions(image, parse):
        raise InputError(f"{parse_path} must have the proportions of {path}.")
    return _frame_person(image, parse)


def _frame_person(image: Picture, parse: LabelMap) -> tuple[Picture, LabelMap]:
    """An image of other proportions than 3:4 is framed around the person, not stretched."""
    if same_proportions(image, np.empty(_SIZE)):
        return (
            cv2.resize(image, _SIZE[::-1], interpolation=cv2.INTER_AREA),
            cv2.resize(parse, _SIZE[::-1], interpolation=cv2.INTER_NEAREST_EXACT),
        )
    parse = cv2.resize(parse, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    frame = Frame.around(box_of(parse > 0), _SIZE, margin=0.05)
    return frame.picture(image), resample(parse, frame.matrix, _SIZE, nearest=True)
