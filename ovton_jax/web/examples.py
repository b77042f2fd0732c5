"""The demo's gallery of drawn examples."""

import base64
from dataclasses import dataclass

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.geometry.frames import Frame
from ovton_jax.io.image_writing import encode_result
from ovton_jax.io.images import read_image
from ovton_jax.labels import LONG_SLEEVE_TOP, SHORT_SLEEVE_DRESS, SHORT_SLEEVE_TOP, SKIRT, VEST, Picture

_SEED, _THUMBNAIL_SIDE = 100_000, 160  # the seed is beyond the drawings that the weights were trained on


@dataclass(frozen=True)
class Example:
    slot: str
    name: str
    image: Picture

    def encode_thumbnail(self) -> str:
        """As a data URI, so that the store holds only visitors' files."""
        thumbnail = Frame.shrunk(self.image.shape, _THUMBNAIL_SIDE).picture(self.image)
        return f"data:image/jpeg;base64,{base64.b64encode(encode_result('thumbnail.jpg', thumbnail)).decode()}"


def draw_examples() -> list[Example]:
    return [
        Example("person", "Portrait", read_image(EXAMPLE_PERSON)[0]),
        Example(
            "person", "Standing", draw_person(_SEED, (768, 576), category=SHORT_SLEEVE_TOP, full_length=True).image
        ),
        Example("top", "T-shirt", read_image(EXAMPLE_TOP)[0]),
        Example("top", "Jumper", draw_flat(_SEED + 1, category=LONG_SLEEVE_TOP).image),
        Example("top", "Vest", draw_flat(_SEED + 2, category=VEST).image),
        Example("bottom", "Skirt", draw_flat(_SEED + 3, category=SKIRT).image),
        Example("dress", "Dress", draw_flat(_SEED + 4, category=SHORT_SLEEVE_DRESS).image),
    ]
