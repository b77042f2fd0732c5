"""Rejects label maps that contradict their image: ids of another scheme, or the map of another image."""

import numpy as np

from ovton_jax.errors import InputError
from ovton_jax.geometry.frames import resample
from ovton_jax.labels import ARMS, HEAD, LEGS, UNLABELLED, LabelledPhoto, LabelMap, Parse, body_parts, mask_of
from ovton_jax.perception.person_reader import Reading

# Only these coarse groups are compared, so that a map may correct the networks. Other classes form one more group.
_PARSE_GROUPS = ((Parse.BACKGROUND,), HEAD, (Parse.NECK, *ARMS, *LEGS))
_BODY_GROUPS = ((0,), body_parts("head"), body_parts("torso"), body_parts("arm", "hand"))
# On 41 training images, correct maps scored at least 0.84, 0.69 and 0.97. ATR ids scored at most 0.32 on the face.
_MIN_PARSE_AGREEMENT, _MIN_BODY_AGREEMENT, _MIN_FACE_AGREEMENT = 0.65, 0.45, 0.5
_MIN_FACE_PIXELS = 30  # in the overview
_MIN_FIGURE_FRACTION = 0.05  # of the image; the networks are unreliable on a smaller figure


def validate_labels(predicted: Reading, known: LabelledPhoto, name: str) -> None:
    """Raises InputError if a map in `known` contradicts `predicted`, the networks' own analysis of the image `name`."""
    if (known.parse is None and known.body is None) or not predicted.shows_a_person():
        return
    frame, _ = predicted.overview
    if known.parse is not None:
        given, expected = resample(known.parse, frame.matrix, frame.size, nearest=True), predicted.parse.labels(frame)
        face = given[(expected == Parse.FACE) & _get_foreground(given)]
        if len(face) >= _MIN_FACE_PIXELS and mask_of(face, (*HEAD, Parse.NECK)).mean() < _MIN_FACE_AGREEMENT:
            label = Parse(int(np.bincount(face).argmax())).name.lower().replace("_", " ")
            raise InputError(
                f"The parse map of {name} disagrees with the image: it labels the face as {label}, so its ids are "
                "probably of another scheme, such as ATR; convert the map or remove it."
            )
        _check_agreement(given, expected, _PARSE_GROUPS, _MIN_PARSE_AGREEMENT, f"parse map of {name}")
    if known.body is not None:
        given, expected = resample(known.body, frame.matrix, frame.size, nearest=True), predicted.body.labels(frame)
        _check_agreement(given, expected, _BODY_GROUPS, _MIN_BODY_AGREEMENT, f"body part map of {name}")


def _get_foreground(labels: LabelMap) -> np.ndarray:
    return (labels > 0) & (labels != UNLABELLED)


def _check_agreement(
    given: LabelMap, expected: LabelMap, groups: tuple[tuple[int, ...], ...], minimum: float, description: str
) -> None:
    foreground = _get_foreground(given)
    if foreground.mean() < _MIN_FIGURE_FRACTION:
        return
    matches = np.all([mask_of(given, group) == mask_of(expected, group) for group in groups], axis=0)
    if (agreement := matches[foreground].mean()) < minimum:
        raise InputError(
            f"The {description} disagrees with the image on {1 - agreement:.0%} of the figure, so it probably "
            "belongs to another image or has other ids; correct the map or remove it."
        )
