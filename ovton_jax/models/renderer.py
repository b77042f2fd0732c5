"""The renderer: a U-Net that predicts each pixel's class, a colour for every class, and the new garments' shading.

colour_c = gain_c * (mix(fill_c, dominant_c) + BLACK_LEVEL) - BLACK_LEVEL

`fill_c` is class c's kept colours, extended into the hole, and `dominant_c` their commonest. So skin tone comes from
the photo. A class's colour is trained only on that class's pixels, so outlines can be sharpened without a fringe. The
outputs are smooth maps on a coarse grid: they are enlarged, and the garments sampled, at any resolution.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ovton_jax.labels import RenderClass
from ovton_jax.models.unet import SMALL_INIT, AttentionBlock, Decoder, Encoder, ResidualBlock, project_channels

BLACK_LEVEL = 0.06  # added before a gain applies, so that black cloth can take highlights
GARMENT_CLASSES = (RenderClass.UPPER, RenderClass.LOWER)
GRID_STRIDE = 2  # pixels of a training image in one cell of the network's grid
_LAYOUT_LOGIT = 4.0  # the prior for the layout's own class


class RenderInputs(NamedTuple):
    """What `conditioning.renderer_inputs.build_renderer_inputs` returns."""

    features: Float[Array, "*batch rows columns features"]
    layout: Float[Array, "*batch rows columns classes"]  # each class's fraction of the cell
    fills: Float[Array, "*batch rows columns classes 3"]
    dominant_colours: Float[Array, "*batch classes 3"]


class RenderOutputs(NamedTuple):
    logits: Float[Array, "*batch rows columns classes"]
    colours: Float[Array, "*batch rows columns classes 3"]  # about [0, 1]
    shading: Float[Array, "*batch rows columns"]  # a gain on the new garments' texture, plus BLACK_LEVEL


class Renderer(nn.Module):
    """`widths` are of the levels, from the grid's own resolution down by halves."""

    widths: tuple[int, ...]
    encoder_depths: tuple[int, ...]
    decoder_depths: tuple[int, ...]
    attention_depth: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, inputs: RenderInputs) -> RenderOutputs:
        dtype, class_count = self.dtype, len(RenderClass)
        *skips, x = Encoder(self.widths, (*self.encoder_depths, 0), dtype)(inputs.features.astype(dtype))
        for _ in range(self.attention_depth):
            x = AttentionBlock(dtype)(ResidualBlock(dtype)(x))
        x = Decoder(self.decoder_depths, dtype)(x, skips)
        x = project_channels(x, 5 * class_count + 1, dtype, SMALL_INIT).astype(jnp.float32)
        scores, blend, brightness, red, blue, shading = jnp.split(
            x, [*range(class_count, x.shape[-1], class_count)], -1
        )

        tints = jnp.stack([red, -(red + blue) / 2, blue], -1)
        gains = jnp.exp(jnp.clip(0.2 * brightness[..., None] + 0.04 * tints, -3, 2))
        dominant = inputs.dominant_colours[..., None, None, :, :]
        colours = inputs.fills + nn.sigmoid(blend - 1)[..., None] * (dominant - inputs.fills)
        return RenderOutputs(
            logits=2 * scores + _LAYOUT_LOGIT * inputs.layout,
            colours=gains * (colours + BLACK_LEVEL) - BLACK_LEVEL,
            shading=jnp.exp(jnp.clip(0.1 * shading[..., 0], -3, 2)),
        )
