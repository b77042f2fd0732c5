import io

import numpy as np
import pytest
from PIL import Image

from ovton_jax.errors import InputError
from ovton_jax.io.label_maps import PARSE_PALETTE
from ovton_jax.io.person_maps import read_edit_mask, read_person_parse

SIZE = (32, 24)
MASK = np.zeros(SIZE, bool)
MASK[8:24, 8:16] = True
GREY = MASK * np.uint8(255)
PARSE = np.where(MASK, np.uint8(5), np.uint8(13) * (np.arange(32)[:, None] < 4))


def encode_image(image, image_format="PNG"):
    image.save(buffer := io.BytesIO(), image_format)
    return buffer


def build_layer(level, alpha):
    return np.dstack([np.broadcast_to(np.uint8(level), SIZE)] * 3 + [alpha])


@pytest.mark.parametrize(
    "source",
    [
        MASK,
        MASK.astype(int),
        MASK.astype(float),
        Image.fromarray(MASK),
        encode_image(Image.fromarray(GREY), "JPEG").getvalue(),
        encode_image(Image.fromarray(GREY).convert("P")),
        build_layer(255, GREY),
        build_layer(0, ~GREY),
    ],
    ids=["bool", "int", "float", "1-bit", "jpeg", "open file", "white strokes", "black strokes"],
)
def test_masks_as_editors_save_them_are_the_same(source):
    np.testing.assert_array_equal(read_edit_mask(source, SIZE), MASK)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (GREY.T, "24x32, but the mask is 32x24"),
        (0 * GREY, "no white"),
        (b"text", "not a picture"),
        (build_layer(GREY, np.roll(GREY, 4, 0)), "flatten"),
    ],
)
def test_unusable_mask_is_refused_with_its_code(source, message):
    with pytest.raises(InputError, match=message) as error:
        read_edit_mask(source, SIZE)
    assert (error.value.code, error.value.slot) == ("invalid_mask", "mask")


def test_parse_maps_by_id_and_by_colour_are_the_same():
    (indexed := Image.fromarray(PARSE)).putpalette(PARSE_PALETTE)
    for source in (PARSE, PARSE.astype(int), indexed, indexed.convert("RGBA"), encode_image(indexed.convert("RGB"))):
        np.testing.assert_array_equal(read_person_parse(source, SIZE), PARSE)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PARSE.T, "photo's size"),
        (PARSE + 30, "ids outside"),
        (PARSE / 2, "float64"),
        ("gone.png", "no such file"),
        (3, "not a whole"),
    ],
)
def test_unusable_parse_is_refused_with_its_code(source, message):
    with pytest.raises(InputError, match=message) as error:
        read_person_parse(source, SIZE)
    assert (error.value.code, error.value.slot) == ("invalid_parse", "parse")
