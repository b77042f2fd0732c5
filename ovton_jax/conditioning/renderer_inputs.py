"""The renderer's inputs. Training and inference each describe a `RenderScene`, and share all that follows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from ovton_jax.image.filters import (
    blur_gaussian,
    erode_mask,
    estimate_dominant_colours,
    fill_push_pull,
    pool_average,
)
from ovton_jax.labels import RenderClass
from ovton_jax.models.renderer import GARMENT_CLASSES, RenderInputs
from ovton_jax.perception.classes import select_parts

_PART_GROUPS = (("torso",), ("head",), ("upper_arm",), ("forearm",), ("hand",), ("thigh",), ("shin", "foot"))
# For each class, where the image shows none of it.
_DEFAULT_COLOURS = np.array(
    [[0.93] * 3, [0.7, 0.53, 0.45], [0.2, 0.15, 0.12], [0.5] * 3, [0.2, 0.23, 0.29], [0.2] * 3], np.float32
)
COLOUR_TOLERANCE = 0.2  # the RGB distance within which pixels count towards a dominant colour


class RenderScene(NamedTuple):
    """What is kept, what is drawn, and what lies where. The size is a multiple of the network's grid."""

    image: Float[Array, "height width 3"]  # in [0, 1]; read only outside `inpaint_mask`
    inpaint_mask: Bool[Array, "height width"]
    layout: Integer[Array, "height width"]  # RenderClass ids: exact outside `inpaint_mask`, approximate inside it
    garment_mask: Bool[Array, "height width"]  # where `layout` is a new garment
    garment_colours: Float[Array, "2 3"]  # the dominant colour of the new garments in each of GARMENT_CLASSES
    part_map: Integer[Array, "height width"]


def build_renderer_inputs(scene: RenderScene, noise: Float[Array, "rows columns"]) -> RenderInputs:
    """`noise` is standard normal, on the network's grid. A network with an adversarial loss shapes it into folds.

    The network sees no garment's texture, so it cannot alter a print, or copy the folds that it is trained to draw.
    """
    stride = len(scene.layout) // len(noise)
    kept, one_hot = ~scene.inpaint_mask, scene.layout[..., None] == np.arange(len(RenderClass))
    kept_image, kept_fraction = (pool_average(x, stride) for x in (scene.image * kept[..., None], kept[..., None]))
    image, layout = kept_image / jnp.maximum(kept_fraction, 1e-3), pool_average(one_hot, stride)
    # Pixels on a class's boundary are part its neighbour's colour.
    sources = (pool_average(erode_mask(one_hot, stride // 2), stride) > 0.99) * kept_fraction
    dominant = estimate_dominant_colours(image, sources, _DEFAULT_COLOURS, COLOUR_TOLERANCE)
    fills = fill_push_pull(image, sources, dominant)

    garments = pool_average(one_hot[..., np.array(GARMENT_CLASSES)] & scene.garment_mask[..., None], stride)
    filled = (layout[..., None] * fills).sum(-2)
    features = [
        kept_fraction * (4 * image - 2),
        8 * kept_fraction * (image - filled),
        garments @ (4 * scene.garment_colours - 2),
        (4 * filled - 2) * (1 - garments.sum(-1, keepdims=True)),
        8 * (fills - dominant)[..., RenderClass.SKIN, :],
        jnp.broadcast_to(4 * dominant[RenderClass.SKIN] - 2, image.shape),
        2 * kept_fraction - 1,
        2 * garments,
        2 * layout,
        2 * blur_gaussian(pool_average(select_parts(scene.part_map, *_PART_GROUPS), stride), len(noise) / 128),
        noise[..., None] / 4,
    ]
    return RenderInputs(jnp.concatenate(features, -1), layout, fills, dominant)
