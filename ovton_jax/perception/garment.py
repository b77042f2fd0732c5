"""The analysis of a garment, whether its image shows it worn or alone."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, UInt8

from ovton_jax.data.slices import past_the_photo, with_hidden_part, without_bags
from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.geometry.stature import ANKLES
from ovton_jax.image.fields import coverage, signed_distance, with_nearest_labels
from ovton_jax.image.silhouettes import without_specks
from ovton_jax.labels import (
    KPVTON_CATEGORIES,
    LEGS,
    LOWER_CLOTHES,
    SHOES,
    SHORTS,
    SKIRT,
    SLING,
    TROUSERS,
    UPPER_CLOTHES,
    VEST,
    VEST_DRESS,
    Category,
    Garment,
    Mask,
    Parse,
    Picture,
    mask_of,
)
from ovton_jax.landmarks.fit_worn import fit_worn
from ovton_jax.landmarks.pieces import neck_opening
from ovton_jax.perception.cutout import cut_out
from ovton_jax.perception.person import TORSO, WORKING_SIZE, Framing, PersonAnalysis, analyze_person
from ovton_jax.perception.person_reader import PersonReader, Reading
from ovton_jax.perception.products import LOWER, UPPER, Cutout, GarmentReader

_TOPS = (*KPVTON_CATEGORIES, SLING)
_LABELS = {"top": Parse.TOP, "dress": Parse.DRESS, "jacket": Parse.COAT, "hat": Parse.HAT}
# Sizes in torsos, by which a garment shown alone is put on a body.
_CANVAS, _ANCHOR = (4.2, 2.6), (1.3, 1.5)  # (height, width) and (x, y)
_COLLAR, _WAISTBAND, _BRIM = -0.7, 0.15, -0.05  # below the anchor
_CHEST, _WAIST, _CROWN = 0.63, 0.5, 0.36  # widths
_LENGTHS = {Parse.TOP: (0.95, 1.3), Parse.COAT: (1.25, 2.1), Parse.DRESS: (1.8, 2.6), Parse.SKIRT: (0.85, 1.75)}
_LEG_LENGTHS = {SHORTS: (0.55, 1.0), TROUSERS: (ANKLES - 0.72, ANKLES - 0.65)}


@dataclass(frozen=True, kw_only=True, eq=False)
class GarmentAnalysis:
    """A garment on a canvas of its own, at a wearer's scale."""

    label: Parse
    image: UInt8[np.ndarray, "height width 3"]
    parse: UInt8[np.ndarray, "height width"]
    body: UInt8[np.ndarray, "height width"]  # empty for a garment shown alone
    shape: Bool[np.ndarray, "height width"]  # with its hidden parts
    anchor: Float[np.ndarray, " 2"]  # where `anchor_of` is
    photo: UInt8[np.ndarray, "source_height source_width 3"]
    frame: Frame  # from the photo to the canvas
    source: PersonAnalysis | Cutout | None = None  # its wearer, or the upper garment shown alone
    name: str = "the photo"  # for messages

    @property
    def wearer(self) -> PersonAnalysis | None:
        return self.source if isinstance(self.source, PersonAnalysis) else None

    @property
    def landmarks(self) -> Garment | None:
        """On the canvas, for an upper garment shown alone."""
        return self.source.garment.moved(self.frame.matrix) if isinstance(self.source, Cutout) else None

    @property
    def is_product_top(self) -> bool:
        return isinstance(self.source, Cutout) and self.source.garment.category in _TOPS

    def get_top_cutout(self) -> Cutout:
        """The garment as one of KP-VTON's tops. Raises `InputError` if it is none."""
        top = _cut_out_worn_top(self.source.reading) if isinstance(self.source, PersonAnalysis) else self.source
        if top is None:
            raise InputError(f"No top was found in {self.name}.", code=ErrorCode.NO_GARMENT, slot="top")
        if (category := top.garment.category) not in _TOPS:
            raise _build_type_error(self.name, "top", category)
        return replace(top, garment=replace(top.garment, category=VEST)) if category is SLING else top

    @property
    def visible(self) -> Mask:
        return self.parse == self.label

    def placement(self, wearer: PersonAnalysis) -> np.ndarray:
        """The map from this canvas to the wearer's."""
        return np.column_stack([np.eye(2), anchor_of(self.label, wearer) - self.anchor])


def _build_type_error(name: str, slot: str, category: Category) -> InputError:
    message = f"The garment in {name} is not a {slot} (it looks like: {category.name})."
    return InputError(message, code=ErrorCode.WRONG_GARMENT_TYPE, slot=slot)


def anchor_of(label: Parse, wearer: PersonAnalysis) -> np.ndarray:
    return wearer.head_centre if label == Parse.HAT else wearer.stature.middle


def whole_shape(label: Parse, wearer: PersonAnalysis) -> Mask:
    """A worn garment's mask, with what bags, arms, other garments and the photo's edge are likely to hide."""
    parse = without_bags(wearer)
    mask = with_hidden_part(parse == label, label, replace(wearer, parse=parse))
    return past_the_photo(mask, label, wearer.stature, wearer.on_photo)


def analyze_garment(
    slot: str,
    category: Category | None,
    reading: Reading,
    alpha: np.ndarray | None,
    name: str,
    people: PersonReader,
    garments: GarmentReader,
) -> GarmentAnalysis:
    """`reading` is of the whole photo, which messages call `name`. `category` is the garment's, if that is known."""
    reference = _legs_only(reading, category) if slot == "bottom" else None
    if reference is None and reading.shows_a_wearer():
        reference = _worn(
            slot, category, analyze_person(people.closer(reading, reading.padded_figure_box()), Framing.FIGURE)
        )
    elif reference is None:
        reference = (
            _hat_alone(reading, alpha) if slot == "hat" else _alone(slot, category, reading, alpha, garments, name)
        )
    # A person who is small in the photo is only found by a search.
    if reference is None and not reading.shows_a_person() and (found := people.search(reading)):
        reference = _worn(
            slot, category, analyze_person(people.closer(found, found.padded_figure_box()), Framing.FIGURE)
        )
    if reference is None or not reference.visible.any():
        raise InputError(f"No {slot} was found in {name}.", code=ErrorCode.NO_GARMENT)
    return replace(reference, name=name)


def _worn(slot: str, category: Category | None, wearer: PersonAnalysis) -> GarmentAnalysis | None:
    """The parser cannot tell a closed jacket from a top, so each stands in for the other."""
    top, coat, skirt = (wearer.area(label) for label in (Parse.TOP, Parse.COAT, Parse.SKIRT))
    label = wearer.bottoms if slot == "bottom" else _LABELS[slot]
    taken = {
        "top": [Parse.TOP] if wearer.shows_a_top else [Parse.COAT],
        "jacket": [Parse.COAT] if coat else [Parse.TOP],
        "dress": [Parse.SKIRT, Parse.TOP if wearer.shows_a_top or skirt > top + coat / 4 else Parse.COAT],
    }.get(slot, [label])
    label = category.parse if category else label
    wearer = wearer.relabelled(mask_of(wearer.parse, taken), label)
    if category in (VEST, VEST_DRESS):  # the sleeves are another garment's
        sleeves = with_nearest_labels(wearer.parts("arm", "hand"), wearer.body > 0) & (wearer.parse == label)
        wearer = wearer.relabelled(sleeves, Parse.LEFT_ARM)
    if wearer.area(label) < (0.01 if slot == "hat" else 0.04):
        return None
    if slot == "dress" and not skirt and box_of(wearer.parse == label)[3] < wearer.stature.row(1.2):
        return None
    shape, anchor = whole_shape(label, wearer), anchor_of(label, wearer)
    return GarmentAnalysis(
        label=label,
        image=wearer.image,
        parse=wearer.parse,
        body=wearer.body,
        shape=shape,
        anchor=anchor,
        photo=wearer.source_image,
        frame=wearer.frame,
        source=wearer,
    )


def _cut_out_worn_top(reading: Reading) -> Cutout | None:
    frame = Frame.around(reading.upper_body_box(), WORKING_SIZE)
    wearer = reading.through(frame.resized([round(side * np.clip(1 / frame.scale, 1, 2)) for side in frame.size]))
    mask = mask_of(wearer.parse, (Parse.TOP, Parse.COAT))
    if mask.sum() < 0.3 * (wearer.parse == Parse.DRESS).sum():
        mask = mask_of(wearer.parse, UPPER_CLOTHES)
    parse = np.where(mask, np.uint8(Parse.TOP), wearer.parse * (wearer.parse != Parse.DRESS))
    top = next((item for item in fit_worn(parse, wearer.body, wearer.joints) if item.category in _TOPS), None)
    matte = coverage(signed_distance(mask) - 0.006 * len(mask))  # the parse's edge holds some skin
    return None if top is None else Cutout(picture=wearer.image, matte=matte, garment=top)


def _legs_only(reading: Reading, category: Category | None) -> GarmentAnalysis | None:
    """Shops show bottoms from the waist down, where there is no torso to measure them by."""
    frame = Frame.shrunk(reading.picture.shape, 1024)
    parse = reading.parse.labels(frame)
    cloth, beneath = without_specks(mask_of(parse, LOWER_CLOTHES)), mask_of(parse, (*LEGS, *SHOES, Parse.SOCKS))
    if (parse == Parse.FACE).sum() > 0.005 * cloth.sum() or not cloth.sum() > 0.3 * beneath.sum() > 0.01 * cloth.sum():
        return None
    label = category.parse if category else max(LOWER_CLOTHES, key=lambda label: (parse == label).sum())
    shorts = category is SHORTS if category else mask_of(parse, LEGS).sum() > 0.2 * cloth.sum()
    lengths = _LENGTHS.get(label) or _LEG_LENGTHS[SHORTS if shorts else TROUSERS]
    return _placed(label, frame.picture(reading.picture), cloth, _WAIST / _width_at(cloth, 0.08), lengths)


def _alone(
    slot: str, known: Category | None, reading: Reading, alpha: np.ndarray | None, garments: GarmentReader, name: str
) -> GarmentAnalysis | None:
    kinds = LOWER if slot == "bottom" else UPPER
    # A lone dress or a strapless top is easily parsed as a skirt, so there the slot is believed.
    expected_lower = {"dress": UPPER, "top": (*_TOPS, SHORTS, TROUSERS)}.get(slot, LOWER)
    upper, lower = ((known,), (known,)) if known else (_TOPS if slot == "top" else kinds, expected_lower)
    shot = garments.cut_out(reading, alpha, upper, lower, surely=known is not None)
    if shot is None:
        return None
    category, mask = shot.garment.category, shot.matte > 0.5
    if slot == "dress" and category is SKIRT:
        return _placed(Parse.DRESS, shot.picture, mask, _CHEST / _width_at(mask, 0.3), _LENGTHS[Parse.DRESS])
    if category not in kinds:
        raise _build_type_error(name, slot, category)
    if slot == "bottom":
        lengths = _LEG_LENGTHS.get(category) or _LENGTHS[Parse.SKIRT]
        return _placed(category.parse, shot.picture, mask, _WAIST / _width_at(mask, 0.08), lengths)
    if "neck_front" in category.landmarks:  # the inside of the back shows above it
        mask &= ~neck_opening(shot.garment, mask.shape)
    return _placed(
        _LABELS[slot], shot.picture, mask, _CHEST / _chest_width(shot.garment), _LENGTHS[_LABELS[slot]], shot
    )


def _hat_alone(reading: Reading, alpha: np.ndarray | None) -> GarmentAnalysis | None:
    frame = Frame.shrunk(reading.picture.shape, 1024)
    picture = frame.picture(reading.picture)
    mask = cut_out(picture, None if alpha is None else resample(alpha, frame.matrix, frame.size)) > 0.5
    return _placed(Parse.HAT, picture, mask, _CROWN / _width_at(mask, 0.4), (0.15, 0.35)) if mask.any() else None


def _width_at(mask: Mask, share: float) -> float:
    """Of the mask, that share of the way down it."""
    _, top, _, bottom = box_of(mask)
    return max(float(mask[int(top + share * (bottom - top))].sum()), 1)


def _chest_width(garment: Garment) -> float:
    return max(float(np.linalg.norm(garment["chest_l"] - garment["chest_r"])), 0.3 * (garment.box[2] - garment.box[0]))


def _placed(
    label: Parse,
    picture: Picture,
    mask: Mask,
    scale: float,
    lengths: tuple[float, float],
    cutout: Cutout | None = None,
) -> GarmentAnalysis:
    """Puts a lone garment on a canvas at `scale` torsos a pixel, or as near to that as a likely length allows."""
    left, top, right, bottom = box_of(mask)
    if label in UPPER_CLOTHES:  # sleeves may hang below the hem
        bottom = max(
            box_of(mask[:, round(0.65 * left + 0.35 * right) : round(0.35 * left + 0.65 * right) + 1])[3],
            (top + bottom) / 2,
        )
    length = float(np.clip(scale * (bottom - top), *lengths))
    down = length / (bottom - top)
    across = np.clip(scale, 0.75 * down, 1.25 * down)
    start = _BRIM - length if label == Parse.HAT else _WAISTBAND if label in LOWER_CLOTHES else _COLLAR
    matrix = TORSO * np.array(
        [[across, 0, _ANCHOR[0] - across * (left + right) / 2], [0, down, _ANCHOR[1] + start - down * top]]
    )
    frame = Frame(matrix, (round(_CANVAS[0] * TORSO), round(_CANVAS[1] * TORSO)))
    shape = resample(mask.view(np.uint8) * np.uint8(255), frame.matrix, frame.size) > 127
    parse, anchor = shape * np.uint8(label), TORSO * np.array(_ANCHOR)
    return GarmentAnalysis(
        label=label,
        image=frame.picture(picture),
        parse=parse,
        body=np.zeros_like(parse),
        shape=shape,
        anchor=anchor,
        photo=picture,
        frame=frame,
        source=cutout,
    )
