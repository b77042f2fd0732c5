"""Random views of a labelled photo, for training."""

from dataclasses import replace

import cv2
import numpy as np

from ovton_jax.geometry.frames import Frame, box_of, grown_box, upper_body_box
from ovton_jax.labels import SKIN, UNLABELLED, LabelledPhoto, Picture, Size, body_parts, mask_of


def random_view(photo: LabelledPhoto, size: Size, rng: np.random.Generator) -> LabelledPhoto:
    """The photo framed as inference might frame it: whole, around its subject, or around the upper body."""
    box = _subject_box(photo, rng)
    return vary_look(random_frame(box, size, rng).photo(photo), rng)


def _subject_box(photo: LabelledPhoto, rng: np.random.Generator) -> np.ndarray:
    height, width = photo.image.shape[:2]
    whole = np.array([0, 0, width, height], np.float32)
    if photo.parse is None:
        return whole
    subject = (photo.parse != 0) & (photo.parse != UNLABELLED)
    choice = rng.random()
    if not subject.any() or choice < 0.15:
        return whole
    if photo.body is None or not photo.body.any():
        return grown_box(box_of(subject), 0.12)
    if choice < 0.17:  # a corner of the scenery, so that the networks learn what nobody looks like
        return whole / 4 + np.tile(rng.integers(2, size=2) * whole[2:] * 0.75, 2)
    if choice < 0.55:
        return upper_body_box(photo.body, photo.joints)
    return grown_box(box_of(subject), 0.04)


def random_frame(box: np.ndarray, size: Size, rng: np.random.Generator, *, mirror: bool = True) -> Frame:
    """A jittered frame around `box`. One in four is widened, since most of the people in photo sets are slim."""
    shift = np.tile(rng.normal(0, 0.02, 2) * (box[2:] - box[:2]), 2)
    frame = Frame.around(
        box + shift,
        size,
        margin=rng.uniform(-0.08, 0.08),
        degrees=rng.normal(0, 2.5),
        mirror=rng.random() < 0.5 * mirror,
    )
    widening = rng.uniform(1.05, 1.25) if rng.random() < 0.25 else 1.0
    matrix = frame.matrix * [[widening], [1]]
    matrix[0, 2] -= (widening - 1) * size[1] / 2
    return Frame(matrix, size)


def cut_off_head(photo: LabelledPhoto, rng: np.random.Generator) -> LabelledPhoto:
    """The photo from a row between the chin and the chest downwards, as shops and sellers often crop one."""
    _, top, _, bottom = box_of(mask_of(np.asarray(photo.body), body_parts("torso")))
    row, (height, width) = max(round(top + rng.uniform(-0.1, 0.35) * (bottom - top)), 0), photo.image.shape[:2]
    return Frame(np.array([[1.0, 0, 0], [0, 1, -row]]), (height - row, width)).photo(photo)


def vary_look(photo: LabelledPhoto, rng: np.random.Generator) -> LabelledPhoto:
    """Changes exposure and colour cast, and darkens one in four light complexions, which photo sets over-represent."""
    image = _graded(photo.image, rng.uniform(0.85, 1.05) * rng.uniform(0.96, 1.04, 3), rng.uniform(0.85, 1.2))
    skin = None if photo.parse is None else mask_of(photo.parse, SKIN)
    if skin is not None and skin.any() and rng.random() < 0.25 and np.median(image[skin]) > 130:
        depth = rng.uniform(0.3, 1)
        darker = _graded(image, 1 - depth * np.array([0.42, 0.52, 0.56]), 1 + 0.4 * depth)
        weight = cv2.GaussianBlur(skin.astype(np.float32), (0, 0), 0.7)
        image = cv2.blendLinear(darker, image, weight, 1 - weight)
    return replace(photo, image=image)


def _graded(image: Picture, gains: np.ndarray, gamma: float) -> Picture:
    table = 255 * np.linspace(0, 1, 256)[:, None, None] ** gamma * gains
    return cv2.LUT(image, table.clip(0, 255).round().astype(np.uint8))
