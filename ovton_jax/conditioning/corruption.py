"""Makes a renderer's training scene from one labelled image, which is also the target. No pair is needed.

Lengths are in pixels of a frame that is 512 high; `unit` converts them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer

from ovton_jax.conditioning.renderer_inputs import COLOUR_TOLERANCE, RenderScene
from ovton_jax.image.filters import (
    blur_gaussian,
    dilate_mask,
    estimate_dominant_colours,
    estimate_signed_distance,
    pool_average,
    resize_linear,
)
from ovton_jax.image.random_fields import RandomSampler
from ovton_jax.labels import FACE, Parse, RenderClass
from ovton_jax.models.renderer import BLACK_LEVEL, GARMENT_CLASSES
from ovton_jax.perception.classes import classify_parse, find_hands, select_labels, select_parts

_MAX_SHADING, _CHROMA_WEIGHT = 0.55, 4.0  # in log intensity; a larger difference from the dominant colour is a print


class RenderTarget(NamedTuple):
    image: Float[Array, "height width 3"]
    classes: Integer[Array, "height width"]
    garment_mask: Bool[Array, "height width"]  # the garments that play the new ones
    texture: Float[Array, "height width 3"]  # those garments without their shading


def corrupt_image(
    image: Float[Array, "height width 3"],
    parse: Integer[Array, "height width"],
    part_map: Integer[Array, "height width"],
    in_bounds: Bool[Array, "height width"],
    foreign_garment: Bool[Array, "height width"],
    key: jax.Array,
    *,
    replaces_bottoms: bool,
) -> tuple[RenderScene, RenderTarget]:
    """The worn garments play the new ones. `foreign_garment`, another person's, helps to shape the old ones."""
    unit, (key, fine_key) = len(parse) / 512, jax.random.split(key)
    sampler, classes = RandomSampler(key, parse.shape, round(16 * unit)), classify_parse(parse, in_bounds)
    upper, lower = (classes == label for label in GARMENT_CLASSES)
    shows_legs = select_parts(part_map, ("shin",)).any()
    new_lower = sampler.sample_bernoulli(jnp.where(shows_legs, 0.6, 0.08)) & lower.any() & replaces_bottoms
    new_upper = sampler.sample_bernoulli(0.7) | ~new_lower
    garments = jnp.stack([upper & new_upper, lower & new_lower], -1)

    face, hands = select_labels(parse, FACE), find_hands(parse, part_map)
    occluders = (classes == RenderClass.HAIR) & sampler.sample_bernoulli(0.9) | (classes == RenderClass.OTHER) | face
    occluders |= hands & sampler.sample_bernoulli(0.9)
    hidden = _sample_hidden_mask(classes, parse, part_map, new_upper, new_lower, sampler)
    hidden = (hidden | foreign_garment & new_upper & sampler.sample_bernoulli(0.4)) & ~occluders | garments.any(-1)

    distance = -estimate_signed_distance(hidden, 4 * unit) / unit
    loose = distance < 3 + sampler.sample_field(0.2, 1) * sampler.sample_uniform(0, 40)
    loose &= (classes != RenderClass.SKIN) | (distance < 8) | sampler.sample_bernoulli(0.3)
    tight = dilate_mask(hidden, 1) | (distance < sampler.sample_field(0, 4))
    inpaint_mask = (tight | loose & ~occluders) & in_bounds

    beneath, part_map = _perturb_body(classes, part_map, garments.any(-1), sampler)
    roughness = RandomSampler(fine_key, parse.shape, max(round(5 * unit), 1), field_count=1).sample_field(-1, 1)
    depths = (
        estimate_signed_distance(garments, 2 * unit) / unit
        + 5 * (roughness * sampler.sample_uniform(0, 1) ** 2)[..., None]
    )
    garment_mask = (depths.max(-1) > 0) & inpaint_mask
    layout = jnp.where(garment_mask, jnp.array(GARMENT_CLASSES)[depths.argmax(-1)], beneath)
    colours = estimate_dominant_colours(
        pool_average(image, 2), pool_average(garments, 2), np.full((2, 3), 0.5), COLOUR_TOLERANCE
    )
    # A parser takes a rim of the background for skin, so the renderer has to find a kept limb's edge in the image.
    rim = dilate_mask(classes == RenderClass.SKIN, round(2 * unit)) & (classes == RenderClass.BACKGROUND)
    rim |= (
        dilate_mask(classes == RenderClass.SKIN, round(4 * unit))
        & (classes == RenderClass.BACKGROUND)
        & (roughness > 0.5)
    )
    kept_classes = jnp.where(rim & (sampler.sample_field(0, 1) > 0.5), int(RenderClass.SKIN), classes)
    scene = RenderScene(
        image=image,
        inpaint_mask=inpaint_mask,
        layout=jnp.where(inpaint_mask, layout, kept_classes),
        garment_mask=garment_mask,
        garment_colours=colours,
        part_map=part_map,
    )
    texture = remove_shading(image, jnp.where(lower[..., None], colours[1], colours[0]))
    return scene, RenderTarget(image, classes, garments.any(-1), texture)


def remove_shading(
    image: Float[Array, "height width 3"], colour: Float[Array, "height width 3"]
) -> Float[Array, "height width 3"]:
    """Pixels that differ from the garment's `colour` by a moderate gain alone take its brightness. Prints stay."""
    difference = jnp.log((image + BLACK_LEVEL) / (colour + BLACK_LEVEL))
    shading = difference.mean(-1, keepdims=True)
    distance = jnp.abs(shading) + _CHROMA_WEIGHT * jnp.abs(difference - shading).mean(-1, keepdims=True)
    return (image + BLACK_LEVEL) * jnp.exp(-shading * jnp.clip(2 - distance / _MAX_SHADING, 0, 1)) - BLACK_LEVEL


def _sample_hidden_mask(
    classes: Integer[Array, "height width"],
    parse: Integer[Array, "height width"],
    part_map: Integer[Array, "height width"],
    new_upper: jax.Array,
    new_lower: jax.Array,
    sampler: RandomSampler,
) -> Bool[Array, "height width"]:
    """The skin and the bottoms that longer sleeves, a higher neckline or a lower hem would have covered."""
    skin, lower, unit = classes == RenderClass.SKIN, classes == RenderClass.LOWER, len(parse) / 512
    rows = np.arange(len(parse))[:, None] / unit + sampler.sample_field(-12, 12)
    parts = dilate_mask(select_parts(part_map, ("arm",), ("torso",), ("thigh", "shin")), round(6 * unit))
    arms = skin & parts[..., 0] & (rows < sampler.sample_uniform(220, 650))
    face_distance = -estimate_signed_distance(select_labels(parse, FACE), 6 * unit) / unit
    chest = ((parse == Parse.NECK) | skin & parts[..., 1]) & (face_distance > sampler.sample_uniform(-15, 60))
    waist_row = jnp.argmax(lower.sum(1) > 20 * unit) / unit
    waist = lower & (rows < waist_row + sampler.sample_uniform(0, 110))
    legs = skin & parts[..., 2] & (rows < waist_row + sampler.sample_uniform(100, 600))
    by_upper = arms & sampler.sample_bernoulli(0.9) | chest & sampler.sample_bernoulli(0.9)
    by_upper |= waist & sampler.sample_bernoulli(0.5)
    return by_upper & new_upper | legs & new_lower & sampler.sample_bernoulli(0.8)


def _perturb_body(
    classes: Integer[Array, "height width"],
    part_map: Integer[Array, "height width"],
    garment_mask: Bool[Array, "height width"],
    sampler: RandomSampler,
) -> tuple[Integer[Array, "height width"], Integer[Array, "height width"]]:
    """The classes beneath the garments and the part map, with a prediction's errors: offsets, widths and gaps."""
    unit, size = len(classes) / 512, classes.shape
    offsets = sampler.sample_fields(2) * sampler.sample_uniform(0, 8 * unit)
    y, x = (
        jnp.clip((grid + offsets[..., axis]).round().astype(int), 0, size[axis] - 1)
        for axis, grid in enumerate(np.indices(size, sparse=True))
    )
    visible, part_map = jnp.where(garment_mask, -1, classes)[y, x], part_map[y, x]
    fractions = pool_average(visible[..., None] == np.arange(len(RenderClass)), 2)
    scores = resize_linear(jnp.log(blur_gaussian(fractions, 2 * unit) + 1e-30), size)

    limbs = select_parts(part_map, ("arm", "hand", "shin"))[..., 0]
    gap = (
        jax.nn.relu(sampler.sample_field(0, 1) - 0.9)
        * sampler.sample_bernoulli(0.3)
        * dilate_mask(limbs, round(8 * unit))
    )
    bias = sampler.sample_uniform(-1.5, 5) * sampler.sample_field(0.3, 1) - 400 * gap
    beneath = (scores + bias[..., None] * (np.arange(len(RenderClass)) == RenderClass.SKIN)).argmax(-1)
    is_lost = limbs & (gap > 0) & (beneath != RenderClass.SKIN) & sampler.sample_bernoulli(0.6)
    return beneath, jnp.where(is_lost, 0, part_map)
