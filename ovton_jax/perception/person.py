"""The analysis of a person: their labels in a frame on the upper body or on the whole figure."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.geometry.stature import HIPS, WAIST, Stature, standing_box
from ovton_jax.image.fields import with_nearest_labels
from ovton_jax.labels import (
    ARMS,
    FACE,
    GARMENTS,
    LOWER_CLOTHES,
    SKIN,
    UPPER_CLOTHES,
    LabelledPerson,
    LabelMap,
    Mask,
    Parse,
    Picture,
    RenderClass,
    body_parts,
    mask_of,
)
from ovton_jax.perception.person_reader import Reading, has_whole_coat

TORSO = 256  # pixels from the shoulder joints to the hip joints, in every frame on a whole figure
WORKING_SIZE = (768, 576)  # of a frame on the upper body; garments are sampled at the source image's resolution
_SPECK = 0.012 * TORSO**2
_HIGHEST_WAISTBAND = WAIST - 0.2


class Framing(Enum):
    UPPER_BODY = auto()  # as shops frame a top, at WORKING_SIZE
    FIGURE = auto()  # from head to foot at the scale of TORSO, with room for any outfit

    def find_box(self, reading: Reading) -> np.ndarray:
        """The part of the source image that the networks should see."""
        return reading.upper_body_box() if self is Framing.UPPER_BODY else reading.padded_figure_box()


@dataclass(frozen=True, kw_only=True, eq=False)
class PersonAnalysis(LabelledPerson):
    """`image`, the labels and `on_photo` are in `frame`, a window on `source_image`.

    With `Framing.FIGURE`, `parse` has at most a top, a coat and one kind of bottoms. A dress is a top and a skirt.
    """

    source_image: UInt8[np.ndarray, "source_height source_width 3"]
    reading: Reading
    frame: Frame
    on_photo: Bool[np.ndarray, "height width"]

    @cached_property
    def stature(self) -> Stature:
        return Stature.of(self)

    @cached_property
    def heights(self) -> np.ndarray:
        return self.stature.heights(len(self.parse))

    @property
    def head_centre(self) -> np.ndarray:
        face = mask_of(self.parse, FACE)
        return box_of(face).reshape(2, 2).mean(0) if face.any() else self.joints[0, :2]

    def parts(self, *suffixes: str) -> Mask:
        return mask_of(self.body, body_parts(*suffixes))

    def area(self, *labels: Parse) -> float:
        """In square torsos, with `Framing.FIGURE`."""
        return np.count_nonzero(mask_of(self.parse, labels)) / TORSO**2

    @property
    def bottoms(self) -> Parse:
        return Parse.TROUSERS if self.area(Parse.TROUSERS) else Parse.SKIRT

    @property
    def shows_a_top(self) -> bool:
        """False if a closed coat hides nearly all of it."""
        return self.area(Parse.TOP) > min(0.1, self.area(Parse.COAT))

    def relabelled(self, mask: Mask, label: Parse) -> "PersonAnalysis":
        return replace(self, parse=np.where(mask, np.uint8(label), self.parse))

    def with_edit(self, source_image: Picture, frame: Frame, edit_mask: Mask, classes: LabelMap) -> "PersonAnalysis":
        """The person in a new top. `edit_mask` and `classes`, which holds `RenderClass` ids, are in `frame`."""
        edited, classes = (
            resample(labels.view(np.uint8), frame.to(self.frame), self.frame.size, nearest=True)
            for labels in (edit_mask, classes)
        )
        on_arms = with_nearest_labels(self.parts("arm", "hand"), self.body > 0)
        skin = np.where(mask_of(self.parse, SKIN), self.parse, np.where(on_arms, ARMS[0], Parse.NECK))
        labels = {
            RenderClass.BACKGROUND: Parse.BACKGROUND,
            RenderClass.SKIN: skin,
            RenderClass.UPPER: Parse.TOP,
            RenderClass.LOWER: self.bottoms,
        }
        # The two frames' parse maps can disagree, but no old upper garment is left in the image.
        unedited = np.where(mask_of(self.parse, (Parse.TOP, Parse.COAT)), Parse.BACKGROUND, self.parse)
        unedited = np.where((unedited != self.parse) & self.parts("thigh"), self.bottoms, unedited)
        parse = np.select([(edited > 0) & (classes == key) for key in labels], list(labels.values()), unedited)
        image = self.frame.picture(source_image)
        return replace(self, source_image=source_image, image=image, parse=parse.astype(np.uint8))


def analyze_person(reading: Reading, framing: Framing) -> PersonAnalysis:
    is_figure = framing is Framing.FIGURE
    frame = _build_figure_frame(reading) if is_figure else Frame.around(reading.upper_body_box(), WORKING_SIZE)
    person = PersonAnalysis(
        **vars(reading.through(frame)),
        source_image=reading.picture,
        reading=reading,
        frame=frame,
        on_photo=frame.inside(reading.picture.shape),
    )
    person = person.relabelled(_find_misplaced_bottoms(person), Parse.TOP)
    return _as_separates(replace(person, parse=_without_specks(person.parse))) if is_figure else person


def _find_misplaced_bottoms(person: PersonAnalysis) -> Mask:
    """What is labelled as bottoms but lies on the chest, with each region that starts there and misses the hips."""
    lower = mask_of(person.parse, LOWER_CLOTHES)
    on_chest = lower & person.parts("torso") & (person.heights < _HIGHEST_WAISTBAND)
    if not on_chest.any():
        return on_chest
    _, regions = cv2.connectedComponents(lower.view(np.uint8))
    return on_chest | np.isin(regions, np.setdiff1d(regions[on_chest], regions[lower & (person.heights > HIPS)]))


def _build_figure_frame(reading: Reading) -> Frame:
    overview_frame, overview = reading.overview
    standing, figure = overview_frame.box_in_photo(standing_box(overview)), reading.figure_box()
    # Joints that the photo cuts off can be anywhere, so the figure's size bounds the torso's.
    torso = max(Stature.of(overview).torso / overview_frame.scale, np.max(figure[2:] - figure[:2]) / 5)
    margin = np.array([0.3, 0.05]) * torso
    start, end = np.minimum(standing, figure)[:2] - margin, np.maximum(standing, figure)[2:] + margin
    width, height = np.ceil((end - start) * TORSO / torso).astype(int).tolist()
    return Frame.around(np.concatenate([start, end]), (height, width))


def _as_separates(wearer: PersonAnalysis) -> PersonAnalysis:
    """The parser often gives one garment several labels. Each of the body's halves gets the likeliest."""
    parse, below = wearer.parse, wearer.heights > WAIST
    top, dress, coat, trousers, skirt = (parse == label for label in (*UPPER_CLOTHES, *LOWER_CLOTHES))
    in_trousers = trousers.sum() > (skirt | dress & below).sum()
    in_a_dress = (dress & ~below).sum() > (top & ~below).sum()
    # What has the other kind's label may as well be the hem of a coat.
    lower, doubtful = (trousers, skirt) if in_trousers else (skirt, trousers)
    if _nearer_in_colour(wearer.image, doubtful, coat, than=lower):
        wearer = wearer.relabelled(doubtful, Parse.COAT)
    else:
        lower = lower | doubtful
    if not (in_a_dress and in_trousers):  # else it is a tunic
        lower |= (dress | top & in_a_dress) & below
    upper = (top | dress | coat & (not has_whole_coat(wearer))) & ~lower
    return wearer.relabelled(upper, Parse.TOP).relabelled(lower, Parse.TROUSERS if in_trousers else Parse.SKIRT)


def _nearer_in_colour(image: Picture, mask: Mask, first: Mask, than: Mask) -> bool:
    if not (mask.any() and first.any() and than.any()):
        return False
    colour, *others = (np.median(image[region], axis=0) for region in (mask, first, than))
    return bool(2 * np.linalg.norm(colour - others[0]) < np.linalg.norm(colour - others[1]))


def _without_specks(parse: LabelMap) -> LabelMap:
    """Small islands of one garment class within others are the parser's doubt, not garments."""
    clothes, specks = mask_of(parse, GARMENTS[1:]), np.zeros(parse.shape, bool)
    for label in np.unique(parse[clothes]):
        _, islands, statistics, _ = cv2.connectedComponentsWithStats((parse == label).view(np.uint8))
        specks |= (statistics[:, cv2.CC_STAT_AREA] < _SPECK)[islands]
    return np.where(specks & clothes, with_nearest_labels(parse, clothes & ~specks), parse)
