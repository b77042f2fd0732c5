"""Training examples for the try-on module from single photos: the person's own top, put out of place."""

import cv2
import numpy as np

from ovton_jax.data.person import tryon_inputs, waistband_row
from ovton_jax.image.fields import coverage, distance_to, grown, mirror_fill, signed_distance
from ovton_jax.labels import (
    ARMS,
    HEAD,
    LOWER_CLOTHES,
    SKIN,
    UPPER_CLOTHES,
    LabelledPhoto,
    Mask,
    Parse,
    Picture,
    Tree,
    body_parts,
    mask_of,
)

_DISPLACEMENT = 0.013  # typical, as a share of the picture's height


def self_pair(view: LabelledPhoto, rng: np.random.Generator, *, layered: bool) -> Tree:
    """The module's inputs, with the true "garment_mask" and "skin_mask". The target is its "picture".

    The layered module learns outlines and shading apart, so its garment stays in place and loses its shading instead.
    """
    assert view.parse is not None and view.body is not None
    parse, height = view.parse, len(view.parse)
    top = mask_of(parse, UPPER_CLOTHES)
    skin = mask_of(parse, SKIN) & (parse != Parse.FACE)
    flow = _random_flow(top.shape, rng, calm=distance_to(parse == Parse.NECK) / (0.08 * height))

    # A warped top also covers what hair hides, and arms in front cut it where the part map says.
    whole = top | (mask_of(parse, HEAD) & grown(top, 0.03 * height))
    rounded = signed_distance(whole, rng.uniform(0.002, 0.012) * height) + rng.normal(0, 0.003) * height
    outline = coverage(cv2.remap(rounded, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    outline *= ~(mask_of(parse, ARMS) & mask_of(view.body, body_parts("forearm", "hand")))
    if layered:
        garment = _without_shading(view.image, top)
    else:
        garment = cv2.remap(mirror_fill(view.image, top), flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    waistband = waistband_row(mask_of(parse, LOWER_CLOTHES), view.body)
    if not (skin & mask_of(view.body, body_parts("torso")))[max(0, int(waistband) - height // 30) :].any():
        waistband -= rng.uniform(0, 0.15) * height  # under the top, or it would give the hem away
    known_skin = _skin_left_bare(view, skin, top, rng)
    inputs = tryon_inputs(
        picture=view.image,
        parse=parse,
        body=view.body,
        skin=known_skin,
        waistband=waistband,
        garment=garment,
        outline=outline,
    )
    return {**inputs, "garment_mask": top, "skin_mask": skin}


def _random_flow(size: tuple[int, ...], rng: np.random.Generator, calm: np.ndarray) -> np.ndarray:
    """A smooth random map for `cv2.remap`. It fades out where `calm` nears 0: a neckline is to be taken as given."""
    offsets = sum(
        cv2.resize(rng.normal(0, share, (*cells, 2)).astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)
        for cells, share in (((4, 3), 0.7), ((8, 6), 0.6))
    )
    strength = np.clip(calm, 0.1, 1)[..., None] * _DISPLACEMENT * size[0] * rng.uniform(0.3, 1.5)
    return (np.indices(size)[::-1].transpose(1, 2, 0) + offsets * strength).astype(np.float32)


def _skin_left_bare(view: LabelledPhoto, skin: Mask, top: Mask, rng: np.random.Generator) -> Mask:
    """The skin that would show if the person had worn something that covers more."""
    assert view.body is not None
    height = len(top)
    distance, arms = distance_to(top), mask_of(view.body, body_parts("arm", "hand"))
    near_arms = distance_to(arms) < distance_to(mask_of(view.body, body_parts("torso", "head")))
    neck_cover, arm_cover = (rng.choice([rng.uniform(0.005, most), 2], p=[0.55, 0.45]) for most in (0.08, 0.2))
    hands = grown(mask_of(view.body, body_parts("hand")), rng.uniform(0, 0.02) * height)
    return skin & ((distance > np.where(near_arms, arm_cover, neck_cover) * height) | hands)


def _without_shading(picture: Picture, top: Mask) -> Picture:
    """A plain top loses every fold. A patterned one loses only its broad light and shade."""
    inner = (signed_distance(top) > 1).astype(np.float32)
    if not inner.any():
        return picture
    brightness = picture.mean(-1, dtype=np.float32) + 12
    usual = np.median(brightness[inner > 0])
    plain = np.quantile(np.abs(brightness[inner > 0] - usual), 0.95) < 12 + 0.22 * usual
    blur, limit = (0.6, 0.6) if plain else (0.03 * len(picture), 0.15)
    weight = top.astype(np.float32) * 0.02 + inner
    local = cv2.GaussianBlur(brightness * weight, (0, 0), blur) / (cv2.GaussianBlur(weight, (0, 0), blur) + 1e-6)
    shade = np.clip(local / usual, 1 - limit, 1 + limit)
    return (picture / shade[..., None]).clip(0, 255).astype(np.uint8)
