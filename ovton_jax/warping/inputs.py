"""The warp network's inputs. They hold no pixel of the person, and no outline of the old top.

The hands' outline is left out too: it ends at the old cuff, and the network would draw a cuff there.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from ovton_jax.image.filters import blur_gaussian, estimate_signed_distance, pool_average, resize_linear
from ovton_jax.image.random_fields import RandomSampler
from ovton_jax.labels import FACE, LOWER_CLOTHES, UPPER_CLOTHES, Parse
from ovton_jax.models.garment_warp import PART_GROUPS, WarpInputs
from ovton_jax.perception.classes import select_labels, select_parts


def build_warp_inputs(
    parse: Integer[Array, "height width"],
    part_map: Integer[Array, "height width"],
    garment_image: Float[Array, "height width 3"],
    garment_mask: Float[Array, "height width"],
    tuck: Float[Array, ""],
    part_offsets: Float[Array, "height width groups"] | float = 0.0,
) -> WarpInputs:
    """`tuck` is 1 to end the top where the bottoms start to show, -1 to ignore that edge, and 0 to infer it.

    `part_offsets` moves each part's outline outwards by that many pixels.
    """
    distance = estimate_signed_distance(pool_average(select_parts(part_map, *PART_GROUPS), 2) > 0.4, 1.0)
    parts = jax.nn.sigmoid(2 * resize_linear(distance, parse.shape) + part_offsets)
    visible = [select_labels(parse, labels) for labels in ((Parse.HAT, Parse.HAIR), FACE, LOWER_CLOTHES)]
    masks = blur_gaussian(jnp.stack(visible, -1), 1.0)
    flags = jnp.broadcast_to(jnp.stack([tuck > 0, tuck < 0]), (*parse.shape, 2))
    garment = jnp.concatenate([(2 * garment_image - 1) * garment_mask[..., None], garment_mask[..., None]], -1)
    return WarpInputs(jnp.concatenate([parts, masks, flags], -1), garment)


def sample_warp_inputs(
    parse: Integer[Array, "height width"],
    part_map: Integer[Array, "height width"],
    garment_image: Float[Array, "height width 3"],
    garment_mask: Float[Array, "height width"],
    key: jax.Array,
) -> WarpInputs:
    """For training on a pair: the bottoms show as they would under another top, and the part map is less exact."""
    sampler, height = RandomSampler(key, parse.shape), len(parse)
    upper, lower = select_labels(parse, UPPER_CLOTHES), select_labels(parse, LOWER_CLOTHES)
    choice = sampler.sample_uniform(0, 1)
    longer, shorter = choice < 0.3, choice > 0.75
    offset = (height * jnp.where(longer, 0.3, -0.17) * sampler.sample_uniform(0.25, 1) ** 2).astype(int)
    shifted = lower[jnp.clip(np.arange(height) - offset, 0, height - 1)]
    hips = select_parts(part_map, ("torso", "thigh"))[..., 0]
    visible = jnp.select([longer, shorter], [lower & shifted, lower | shifted & upper & hips], lower)
    # Between an old garment's open fronts, the bottoms show only in a strip, or reach higher there.
    coat = _sample_coat_mask(sampler, parse.shape)
    visible &= ~(coat & (longer | ~lower))
    tuck = jnp.where(longer | shorter, -1.0, 1.0) * sampler.sample_bernoulli(0.4)
    parse = jnp.where(visible, int(Parse.TROUSERS), jnp.where(lower, int(Parse.TOP), parse))
    offsets = sampler.sample_fields(len(PART_GROUPS)) * sampler.sample_uniform(0, height / 110)
    return build_warp_inputs(parse, part_map, garment_image, garment_mask, tuck, offsets)


def _sample_coat_mask(sampler: RandomSampler, size: tuple[int, ...]) -> Bool[Array, "height width"]:
    """One time in three, all but a vertical strip, as an open coat leaves."""
    distance = jnp.abs(np.linspace(-0.5, 0.5, size[1]) + sampler.sample_field(-0.05, 0.05))
    return (distance > sampler.sample_uniform(0, 0.15)) & sampler.sample_bernoulli(1 / 3)
