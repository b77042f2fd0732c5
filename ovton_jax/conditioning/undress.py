"""Takes the old top out of a photo: what goes, and what stays in front."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import logit

from ovton_jax.data.person import waistband_row
from ovton_jax.geometry.stature import WAIST, Stature
from ovton_jax.image.colours import colour_shares, commoner_in
from ovton_jax.image.fields import (
    brightest,
    closed,
    distance_to,
    grown,
    in_colour,
    polygon_mask,
    signed_distance,
)
from ovton_jax.labels import (
    HEAD,
    LOWER_CLOTHES,
    SKIN,
    UPPER_CLOTHES,
    Mask,
    Parse,
    Picture,
    body_parts,
    joint_pair,
    mask_of,
)
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.occlusion import forearm_axes, limb_axes

OLD_TOP = (*UPPER_CLOTHES, Parse.SCARF)
PLAIN_BOTTOMS = (52, 58, 74)  # where the old top hid the bottoms altogether


@dataclass(frozen=True, kw_only=True)
class Undressed:
    """In the working frame."""

    old: Mask  # the old top
    erased: Mask  # the same with a margin
    in_front: Mask  # head, hands and bags: never covered
    skin: Mask  # bare already, and kept unless the new top covers it
    bottoms_row: float  # from which the bottoms show
    waistband: float  # the row up to which they are taken to reach
    bottoms: Mask  # with what the sleeves hid of them
    backdrop: Mask  # well clear of the person
    hair_behind: np.ndarray  # positive where hair carries on behind the old top

    def compute_opacity(self, softness: np.ndarray | float) -> np.ndarray:
        """Of what replaces the erased pixels, less 0.5. Its edge is `softness` pixels wide, except at `in_front`."""
        return np.minimum(signed_distance(self.erased) / softness, signed_distance(~self.in_front | self.erased))


def undress(person: PersonAnalysis, top_probability: np.ndarray, on_photo: Mask) -> Undressed:
    parse, body, unit = person.parse, person.body, len(person.parse) / 256
    shoulders, hips = (person.joints[joint_pair(name), 1].mean() for name in ("shoulder", "hip"))
    waist = shoulders + WAIST * (hips - shoulders)
    bottoms = mask_of(parse, LOWER_CLOTHES) | find_dress_skirt(person)
    old = by_colour(person.image, top_probability, mask_of(parse, OLD_TOP), unit) & on_photo
    old |= _between_strands(person.image, old, parse == Parse.HAIR, unit)
    old &= ~(bottoms & ~mask_of(parse, LOWER_CLOTHES))

    hands = mask_of(parse, (*SKIN, Parse.GLOVE)) & grown(mask_of(body, body_parts("hand")), 2 * unit)
    face = grown(parse == Parse.FACE, 2 * unit) & ~old
    in_front = face | ((mask_of(parse, HEAD) | hands) & ~grown(old, 0.5 * unit))
    carried = carried_things(person) & ~old & on_photo
    in_front |= carried
    # The margin is wider on skin, where the old top's edge cast a shadow.
    distance, skin = distance_to(old), mask_of(parse, SKIN)
    wrists = hands & ~face & forearm_axes(person, round(14 * unit))  # in front, but repainted where a cuff shaded them
    erased = (distance <= np.where(skin, 1.9, 1.3) * unit) & (~in_front | wrists) & on_photo

    backdrop = (parse == Parse.BACKGROUND) & ~grown((parse > 0) | (body > 0) | old | carried, 2.5 * unit) & on_photo
    bottoms &= ~old
    bottoms_row = waistband_row(bottoms, body)
    sleeve_wide = np.ones((1, 2 * round(14 * unit) + 1), np.uint8)
    return Undressed(
        old=old,
        erased=erased,
        in_front=in_front,
        skin=skin & ~erased,
        bottoms_row=bottoms_row,
        waistband=min(bottoms_row, waist),
        bottoms=cv2.morphologyEx(bottoms.view(np.uint8), cv2.MORPH_CLOSE, sleeve_wide) > 0,
        backdrop=backdrop,
        hair_behind=_find_hair_behind(backdrop, (parse == Parse.HAIR) & ~erased, shoulders, unit),
    )


def find_dress_skirt(person: PersonAnalysis) -> Mask:
    """The lower half of a dress, which stays on under a new top. It is empty for a person in bottoms."""
    shoulders, hips = (person.joints[joint_pair(name), 1].mean() for name in ("shoulder", "hip"))
    parse = person.parse
    below_waist = (np.arange(len(parse)) > shoulders + WAIST * (hips - shoulders))[:, None]
    if ((parse == Parse.DRESS) & below_waist).sum() <= 2 * mask_of(parse, LOWER_CLOTHES).sum():
        return np.zeros(parse.shape, bool)
    arms = grown(mask_of(person.body, body_parts("arm", "hand")), len(parse) / 128)
    return mask_of(parse, (Parse.DRESS, Parse.TOP)) & below_waist & ~arms


def carried_things(person: PersonAnalysis) -> Mask:
    """Bags have no class, so they are the broad patches of "background" in front of the trunk and thighs."""
    torso = Stature.of(person).torso
    shoulders, hips = (person.joints[joint_pair(name), :2] for name in ("shoulder", "hip"))
    trunk = polygon_mask(np.concatenate([shoulders, hips[::-1]]), person.parse.shape)
    body = grown(trunk, 0.03 * torso) & (np.arange(len(trunk))[:, None] > Stature.of(person).row(0.5))
    body |= limb_axes(person, "hip", "knee", round(0.1 * torso) + 1)
    nothing = person.parse == Parse.BACKGROUND
    broad = grown(distance_to(~nothing) > 0.06 * torso, 0.06 * torso) & nothing
    seeds = grown(distance_to(~(broad & body)) > 0.03 * torso, 0.03 * torso)
    return broad & grown(seeds, 0.3 * torso) & (closed(~nothing, 0.3 * torso) | body)


def _find_hair_behind(backdrop: Mask, hair: Mask, shoulders: float, unit: float) -> np.ndarray:
    """Beside the neck, what is behind the person is often their hair."""
    lead = np.minimum(distance_to(backdrop) / 2, 10 * unit) - distance_to(signed_distance(hair) > unit)
    return np.minimum(lead, shoulders - np.arange(len(hair), dtype=np.float32)[:, None])


def _between_strands(picture: Picture, old: Mask, hair: Mask, unit: float) -> Mask:
    """What was parsed as hair but has the old top's tint or colours, where those differ clearly from the hair's."""
    near = grown(old, 14 * unit)
    if not ((hair & near).any() and (hair & ~near).any()):
        return np.zeros_like(old)

    def tint(mask: Mask) -> np.ndarray:
        colours = picture[mask] + np.float32(6)
        return colours / colours.sum(-1, keepdims=True)

    of_hair = np.median(tint(hair & ~near), axis=0)
    towards_top = np.median(tint(old & grown(hair, 16 * unit)), axis=0) - of_hair
    found = np.zeros_like(old)
    # A neutral top is left out, since dark hair is neutral too.
    if np.linalg.norm(towards_top) > 0.09 and np.linalg.norm(towards_top + of_hair - 1 / 3) > 0.12:
        found[hair & near] = (tint(hair & near) - of_hair) @ towards_top > 0.6 * towards_top @ towards_top
    return (cv2.medianBlur(found.view(np.uint8), 3) > 0) | hair & grown(old, 5 * unit) & commoner_in(
        picture, old & ~grown(hair, 3 * unit), hair & ~grown(old, 5 * unit), 8
    )


def by_colour(picture: Picture, probability: np.ndarray, parsed: Mask, unit: float) -> Mask:
    """The parser's edges are a few pixels out. Near them, a pixel's colour has a say too."""
    distance = signed_distance(parsed)
    inside, outside = distance > 1.5 * unit, (distance < -1.5 * unit) & (distance > -12 * unit)

    def log_odds(colours: Picture) -> np.ndarray:
        top, rest = colour_shares(colours, (inside, outside), 0.5)
        return np.log((top + 1e-4) / (rest + 1e-4)).clip(-2, 7)

    # Hue finds the top in the shadow of hair too, where its colour is darker than anywhere else.
    hue = (picture + np.float32(8)) / in_colour(brightest(picture) + np.float32(8.01)) * 256
    evidence = cv2.GaussianBlur(np.maximum(log_odds(picture), log_odds(hue.astype(np.uint8)) - 1), (0, 0), 0.7)
    found = (logit(probability.clip(1e-3, 1 - 1e-3)) + 1.3 * evidence > 0) & (distance > -10 * unit)
    return found | (distance > 1.5 * unit)
