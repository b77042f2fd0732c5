"""Turns the renderer's coarse outputs into layers with sharp outlines, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from ovton_jax.conditioning.renderer_inputs import RenderScene
from ovton_jax.image.filters import blur_gaussian, pool_average, resize_linear
from ovton_jax.labels import RenderClass
from ovton_jax.models.renderer import GARMENT_CLASSES, RenderOutputs

_EDGE_WIDTH, _MAX_DISTANCE = 1.0, 4.0  # in the scene's pixels
_LOGIT_BLUR, _OWNER_BLUR = 0.9, 3.0  # in cells of the network's grid
_EXCLUDED_LOGIT = -30.0


class RenderLayers(NamedTuple):
    under: UInt8[Array, "height width 3"]  # all but the new garments, continued beneath them
    under_classes: UInt8[Array, "height width"]
    outline: Float[Array, "height width"]  # signed distance to the new garments, positive inside
    shading: Float[Array, "rows columns"]  # on the network's grid


def decode_layers(
    outputs: RenderOutputs, scene: RenderScene, fills: UInt8[Array, "height width 2 3"] | None = None
) -> RenderLayers:
    """`fills` replace the network's colours for the background and the bottoms.

    A garment class is new wherever a new garment of that class is nearer than a kept one.
    """
    size, class_ids = scene.layout.shape, np.arange(len(RenderClass))
    sign = jnp.where(scene.garment_mask, 1, jnp.where(scene.inpaint_mask, 0, -1))
    votes = pool_average((scene.layout[..., None] == class_ids) * sign[..., None], size[0] // len(outputs.logits))
    is_new = (blur_gaussian(votes, _OWNER_BLUR) > 0) & np.isin(class_ids, GARMENT_CLASSES)
    logits = blur_gaussian(outputs.logits, _LOGIT_BLUR)
    kept_logits = jnp.where(is_new, _EXCLUDED_LOGIT, logits)
    margin = jnp.where(is_new, logits, _EXCLUDED_LOGIT).max(-1) - kept_logits.max(-1)

    # A softmax whose temperature follows the slope gives every edge one width, however sure the network is.
    kept_logits = resize_linear(kept_logits, size)
    best = kept_logits.max(-1, keepdims=True)
    weights = jnp.clip(1 + _divide_by_slope(kept_logits - best) / _EDGE_WIDTH, 0, 1)
    colours = [resize_linear(255 * outputs.colours[:, :, label], size) for label in RenderClass]
    if fills is not None:
        colours[RenderClass.BACKGROUND], colours[RenderClass.LOWER] = fills[:, :, 0], fills[:, :, 1]
    under = sum(weights[..., label, None] * colours[label] for label in RenderClass) / weights.sum(-1, keepdims=True)
    return RenderLayers(
        under=under.round().clip(0, 255).astype(jnp.uint8),
        under_classes=kept_logits.argmax(-1).astype(jnp.uint8),
        outline=_divide_by_slope(jax.image.resize(margin, size, "cubic")),
        shading=outputs.shading,
    )


def _divide_by_slope(field: Float[Array, "height width ..."]) -> Float[Array, "height width ..."]:
    """The first-order distance to the field's zero crossing, up to _MAX_DISTANCE."""
    down, across = jnp.gradient(field, axis=(0, 1))
    return jnp.clip(field / (jnp.sqrt(down**2 + across**2) + 1e-6), -_MAX_DISTANCE, _MAX_DISTANCE)
