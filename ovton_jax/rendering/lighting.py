"""Shading for new cloth and skin: the photo's broad light, the body's roundness, and contact shadows."""

import cv2
import numpy as np

from ovton_jax.image.fields import brightest, distance_to, in_colour, signed_distance, smooth_fill
from ovton_jax.labels import ARMS, GARMENTS, LEGS, LabelMap, Mask, Parse, Picture, mask_of
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.warped_garment import WarpedGarment

BRIGHTEST_SHADING = 1.06
_CELL = 0.03  # torsos
_WARM_SHADOWS = np.array([0.9, 1.04, 1.1], np.float32)  # skin keeps its red longest
_OVER_ALL = (Parse.HAIR, Parse.FACE, Parse.SCARF, Parse.GLOVE, *ARMS)
_LAYERS = (Parse.TROUSERS, Parse.SKIRT, Parse.TOP, Parse.DRESS, Parse.COAT)  # from the inside out


def broad_light(person: PersonAnalysis) -> np.ndarray:
    """A gain about 1: how the light varies over the plain clothes in a photo. Patterned ones have no say."""
    picture, parse, torso = person.image[::2, ::2], person.parse[::2, ::2], person.stature.torso / 2
    small = tuple(max(2, round(side / (_CELL * torso))) for side in parse.shape[::-1])
    logs = np.log(picture + np.float32(12))
    sums, weights = np.zeros(small[::-1], np.float32), np.zeros(small[::-1], np.float32)
    for label in sorted(label for label in GARMENTS if (parse == label).any()):
        cloth = signed_distance(parse == label) > 0.015 * torso
        if cloth.sum() < 0.03 * torso**2:
            continue
        offsets = logs - np.median(logs[cloth], axis=0)
        brightness = (offsets[..., 0] + offsets[..., 1] + offsets[..., 2]) / 3
        own_colour = cloth & (brightest(np.abs(offsets - in_colour(brightness))) < 0.18) & (np.abs(brightness) < 0.55)
        plainness = np.interp(own_colour.sum() / cloth.sum(), (0.7, 0.9), (0, 1))
        sums += plainness * cv2.resize(brightness * own_colour, small, interpolation=cv2.INTER_AREA)
        weights += cv2.resize(own_colour.astype(np.float32), small, interpolation=cv2.INTER_AREA)
    light = smooth_fill((sums / np.maximum(weights, 1e-3))[..., None].repeat(3, -1), weights)[..., 0]
    return np.exp(
        cv2.resize(cv2.GaussianBlur(light, (0, 0), 1.6), person.parse.shape[::-1], interpolation=cv2.INTER_CUBIC)
    )


def exposure(photo: Picture, source: Picture) -> float:
    """A gain of at most 1, for cloth taken from `source` into a photo so dim that even its highlights are grey."""
    return min(_level(photo) / _level(source), 1)


def _level(picture: Picture) -> float:
    step = len(picture) // 256 + 1
    return float(np.interp(np.quantile(brightest(picture[::step, ::step]), 0.99), (60, 215), (0.45, 1)))


def darkened(skin: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return skin * np.stack([gain**power for power in _WARM_SHADOWS], axis=-1)


def shadow_of(caster: Mask, drop: int, reach: float) -> np.ndarray:
    """From 1 to 0, fading over `reach` pixels. Light comes mostly from above, so it falls `drop` pixels lower."""
    return np.exp(-distance_to(np.roll(caster, drop, axis=0)) / reach)


def matched_skin(made_up: np.ndarray, photo: Picture, real: Mask, reach: float) -> np.ndarray:
    """Within about `reach` pixels of real skin, new skin takes on its colour."""
    if not real.any():
        return made_up
    nearness = in_colour(np.exp(-distance_to(real) / reach))
    return made_up + nearness * smooth_fill(photo - made_up.astype(np.float32, copy=False), real)


def cloth_shading(
    warped: WarpedGarment, label: Parse, layout: LabelMap, light: np.ndarray, *, flat: bool
) -> np.ndarray:
    """A gain with a median of 1, so that the garment keeps its colour. A `flat` one has no shading of its own."""
    outer = _LAYERS[_LAYERS.index(label) + 1 :] if label in _LAYERS else ()
    in_front = mask_of(layout, (*outer, *_OVER_ALL)) if label != Parse.HAT else np.zeros(layout.shape, bool)
    shadow = shadow_of(in_front, round(0.008 * TORSO), 0.018 * TORSO)
    gain = warped.shading * (1 - 0.25 * shadow) * light ** (0.6 if flat else 0.3)
    shows = layout == label
    return np.minimum(gain / (np.median(gain[shows]) if shows.any() else 1), 1.08).astype(np.float32)


def shaded_skin(generated: Picture, layout: LabelMap, roundness: np.ndarray, light: np.ndarray) -> Picture:
    """Rounds the limbs and shades them under hems. Of the generator's own blotchy shading, a little is kept."""
    result, roundness = generated.copy(), cv2.GaussianBlur(roundness, (0, 0), 1.5)
    under_cloth = shadow_of(mask_of(layout, (*GARMENTS, Parse.FACE)), 4, 0.035 * TORSO)
    for labels in (ARMS, LEGS, (Parse.NECK,)):
        if (skin := mask_of(layout, labels)).any():
            gain = (
                (1 - 0.22 * under_cloth[skin])
                * light[skin] ** 0.4
                * (1 if labels == (Parse.NECK,) else roundness[skin])
            )
            tone = np.median(generated[skin], axis=0)
            shaded = darkened(tone + 0.35 * (generated[skin] - tone), gain / np.quantile(gain, 0.55))
            result[skin] = shaded.clip(0, 255)
    return result
