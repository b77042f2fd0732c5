"""Reduces parse maps and part maps to the classes that the warp and the renderer use."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Integer

from ovton_jax.image.filters import dilate_mask
from ovton_jax.labels import LOWER_CLOTHES, SKIN, UPPER_CLOTHES, Parse, RenderClass, body_parts

_PARSE_IDS = {
    RenderClass.BACKGROUND: (Parse.BACKGROUND,),
    RenderClass.SKIN: SKIN,
    RenderClass.HAIR: (Parse.HAT, Parse.HAIR),
    RenderClass.UPPER: (*UPPER_CLOTHES, Parse.SCARF),
    RenderClass.LOWER: LOWER_CLOTHES,
}
# Indexed by parse id.
RENDER_CLASSES = np.array(
    [next((key for key, ids in _PARSE_IDS.items() if label in ids), RenderClass.OTHER) for label in Parse], np.uint8
)


def select_labels(label_map: Integer[Array, "height width"], labels: Sequence[int]) -> Bool[Array, "height width"]:
    return (label_map[..., None] == np.array(labels)).any(-1)


def select_parts(part_map: Integer[Array, "height width"], *groups: Sequence[str]) -> Bool[Array, "height width count"]:
    """One mask for each group of suffixes of the names in `labels.BODY_GROUPS`."""
    return jnp.stack([select_labels(part_map, body_parts(*group)) for group in groups], -1)


def classify_parse(
    parse: Integer[Array, "height width"], in_bounds: Bool[Array, "height width"]
) -> Integer[Array, "height width"]:
    """`RenderClass` ids. Padding beyond the source image is OTHER, so that its colour is never taken for background."""
    masks = [select_labels(parse, labels) & in_bounds for labels in _PARSE_IDS.values()]
    return jnp.select(masks, [int(label) for label in _PARSE_IDS], int(RenderClass.OTHER))


def find_hands(
    parse: Integer[Array, "height width"], part_map: Integer[Array, "height width"]
) -> Bool[Array, "height width"]:
    """The parse map's outline is finer than the part map's, so the part map only selects."""
    return select_labels(parse, (*SKIN, Parse.GLOVE)) & dilate_mask(select_labels(part_map, body_parts("hand")), 3)
