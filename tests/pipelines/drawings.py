"""Drawn people and garments in plain colours, and ways to read a result."""

from functools import cache

import cv2
import numpy as np

from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.geometry.stature import Stature
from ovton_jax.image.fields import signed_distance
from ovton_jax.labels import LONG_SLEEVE_OUTWEAR, TROUSERS, Parse, body_parts, mask_of
from ovton_jax.metrics.pictures import cie76, srgb_to_lab
from ovton_jax.metrics.repaint import paint_green

SEED = 100_000  # beyond the drawings that the weights were trained on
RED, GREEN, BLUE = range(3)


@cache
def person_in(*categories):
    """The first drawn person who wears exactly these."""
    for seed in range(SEED, SEED + 200):
        if {
            item.category for item in draw_person(seed, (64, 48), category=categories[0], full_length=True).garments
        } == set(categories):
            return draw_person(seed, category=categories[0], full_length=True)
    raise AssertionError("no such drawing")


@cache
def draw_person_in_open_jacket():
    for seed in range(SEED, SEED + 50):
        person = draw_person(seed, category=LONG_SLEEVE_OUTWEAR, full_length=True)
        if (person.parse == Parse.TOP).sum() > 2000 and TROUSERS in {item.category for item in person.garments}:
            return person
    raise AssertionError("no such drawing")


def shot(category, channel):
    flat = draw_flat(SEED, category=category)
    cloth = np.roll(paint_green(flat.image, flat.parse > 0), channel - GREEN, -1)
    detail = flat.image.mean(-1, keepdims=True) - cv2.blur(flat.image, (5, 5)).mean(-1, keepdims=True)
    return np.dstack([(cloth + detail.clip(-15, 15)).clip(0, 255).astype(np.uint8), (flat.parse > 0) * np.uint8(255)])


def leads(picture, channel):
    return picture[..., channel] - np.delete(picture, channel, -1).max(-1).astype(int) > 60


def part(person, *names):
    return signed_distance(mask_of(person.body, body_parts(*names))) > 2


def green(person, *labels):
    return paint_green(person.image, mask_of(person.parse, labels))


def skin_gap(picture, mask, person):
    return cie76(
        *(
            np.median(srgb_to_lab(pixels), axis=0)
            for pixels in (picture[mask], person.image[person.parse == Parse.FACE])
        )
    )


def band(person, first, last, half_width=0.12):
    """Down the middle of the body, in torsos."""
    stature, (rows, columns) = Stature.of(person), np.indices(person.parse.shape)
    beside = np.abs(columns - stature.middle[0]) < half_width * stature.torso
    return beside & (rows > stature.row(first)) & (rows < stature.row(last))
