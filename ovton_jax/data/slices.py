"""The masks from which O-VITON's shape codes are made: one for each class."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.geometry.frames import box_of
from ovton_jax.geometry.stature import ANKLES, KNEES, WAIST, Stature
from ovton_jax.image.fields import distance_to, grown, with_nearest_labels
from ovton_jax.labels import ARMS, LOWER_CLOTHES, LabelledPhoto, LabelMap, Mask, Parse, Size, body_parts, mask_of

SHORT_SLEEVES = 0.3  # how far they reach, in torsos below the shoulders
_OVER_ANYTHING = (Parse.HAIR, Parse.SCARF, Parse.GLOVE, *ARMS)
_COVERED_BY = {
    Parse.COAT: _OVER_ANYTHING,
    **dict.fromkeys((Parse.TOP, Parse.DRESS), (Parse.COAT, *_OVER_ANYTHING)),
    **dict.fromkeys(LOWER_CLOTHES, (Parse.TOP, Parse.DRESS, Parse.COAT, *_OVER_ANYTHING)),
}


def without_bags(person: LabelledPhoto) -> LabelMap:
    """The parse has no class for bags, so they leave holes in the body. These take the nearest label."""
    assert person.parse is not None and person.body is not None
    radius = 0.03 * Stature.of(person).torso
    holes = (person.parse == Parse.BACKGROUND) & (person.body > 0)
    holes &= grown(distance_to(~holes) > radius, 2 * radius)
    return np.where(holes, with_nearest_labels(person.parse, person.parse > 0), person.parse)


def with_hidden_part(mask: Mask, label: Parse, person: LabelledPhoto, sleeves: float = SHORT_SLEEVES) -> Mask:
    """A garment's mask, and what outer garments, hair and arms are likely to hide of it."""
    assert person.parse is not None and person.body is not None
    if label not in _COVERED_BY or not mask.any():
        return mask
    heights = Stature.of(person).heights(len(mask))
    hem = heights[int(box_of(mask)[3]) - 1]
    trunk = mask_of(person.body, body_parts("torso", "thigh", "shin"))
    hidden = mask_of(person.parse, _COVERED_BY[label]) & trunk & (heights <= hem)
    if label in LOWER_CLOTHES:
        return mask | hidden & (heights > WAIST)
    if label == Parse.COAT:  # its front may be open
        return mask | hidden & grown(mask, 0.1 * Stature.of(person).torso)
    arms = mask_of(person.body, body_parts("arm"))
    return mask | hidden & (heights > -0.1) | arms & (person.parse == Parse.COAT) & (heights < sleeves)


def past_the_photo(mask: Mask, label: Parse, stature: Stature, on_photo: Mask) -> Mask:
    """Carries a garment on below the photo's edge, or cropped trousers would pass for shorts."""
    column = int(np.clip(stature.middle[0], 0, mask.shape[1] - 1))  # a turned frame tilts the photo's edge
    last = int(box_of(on_photo[:, [column]])[3]) - 1 - round(0.04 * stature.torso)
    if label not in _COVERED_BY or last < 0:
        return mask
    end = stature.row(ANKLES) if label == Parse.TROUSERS else min(last + 0.4 * stature.torso, stature.row(KNEES))
    longer = mask.copy()
    longer[last : max(last, round(end))] |= mask[last]
    return longer


def shrunk(mask: np.ndarray, size: Size) -> np.ndarray:
    """A mask as the encoder takes it: uint8, with soft edges."""
    return cv2.resize(mask.astype(np.uint8) * np.uint8(255), size[::-1], interpolation=cv2.INTER_AREA)


@dataclass(frozen=True, kw_only=True)
class Perturbation:
    """The limits of the random affine map that parts a garment's shape from its wearer's pose (section 3.2.2)."""

    degrees: float
    shear_degrees: float
    shift: tuple[float, float]  # across and down, as shares of the frame
    scale: tuple[float, float]  # each way from 1
    mirror: float  # a probability

    def __call__(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A uint8 mask, moved about its own centre."""
        turn, shear = np.radians(rng.uniform(-1, 1, 2) * (self.degrees, self.shear_degrees))
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ [[1, np.tan(shear)], [0, 1]]
        linear *= 1 + rng.uniform(-1, 1, 2) * self.scale
        shift = rng.uniform(-1, 1, 2) * self.shift * mask.shape[::-1]
        mask = cv2.flip(mask, 1) if rng.random() < self.mirror else mask
        centre = box_of(mask > 0).reshape(2, 2).mean(0)
        matrix = np.column_stack([linear, centre + shift - linear @ centre])
        return cv2.warpAffine(mask, matrix, mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
