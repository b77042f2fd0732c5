"""Decides which of a person's garments go and which stay, and so what the new outfit is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ovton_jax.conditioning.scene import PlacedGarment, Scene
from ovton_jax.conditioning.undress import by_colour, carried_things
from ovton_jax.data.slices import SHORT_SLEEVES
from ovton_jax.geometry.frames import box_of, grown_box, resample
from ovton_jax.geometry.stature import HIPS, KNEES, WAIST
from ovton_jax.image.fields import closed, coverage, grown, signed_distance
from ovton_jax.labels import FACE, GARMENTS, LOWER_CLOTHES, UPPER_CLOTHES, LabelMap, Mask, Parse, RenderClass, mask_of
from ovton_jax.perception.classes import RENDER_CLASSES
from ovton_jax.perception.garment import GarmentAnalysis, whole_shape
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.form import Form
from ovton_jax.warping.warped_garment import WarpedGarment

_REPLACES = {
    "top": (Parse.TOP, Parse.SCARF),
    "bottom": LOWER_CLOTHES,
    "dress": (Parse.TOP, Parse.SCARF, *LOWER_CLOTHES),
    "jacket": (Parse.COAT, Parse.SCARF),
    "hat": (Parse.HAT,),
}
_MIN_SLEEVE_AREA = 0.02  # square torsos of an arm that a jacket with sleeves covers
_FRINGE = 0.022 * TORSO  # around a garment that goes: its blurred edge and its shadow


@dataclass(frozen=True, kw_only=True)
class Outfit:
    """On the wearer's canvas."""

    shapes: dict[Parse, Mask]  # of every garment that will be worn: its own, the reference's, or a plain one's
    new: frozenset[Parse]  # those from references
    gone: tuple[Parse, ...]  # the wearer's classes that are taken off
    removed: Mask  # their pixels
    erased: Mask  # the same with a fringe
    carried: Mask  # bags and the like, which stay in front
    fitted: frozenset[Parse] = frozenset()  # the new ones whose shapes fit this body already, and are to be kept
    limbs: LabelMap | None = None  # the bare arms and legs that go with those
    inner_sleeves: Mask | bool = False  # of the top, where they are removed because a new jacket encloses them


def plan_outfit(wearer: PersonAnalysis, references: Mapping[str, GarmentAnalysis | None]) -> Outfit:
    gone = {label for slot in references for label in _REPLACES[slot]}
    if references.keys() & {"top", "dress"} and not wearer.shows_a_top:
        gone.add(Parse.COAT)  # it is worn as a top, and would hide the new one
    shapes = {label: whole_shape(label, wearer) for label in GARMENTS if label not in gone and wearer.area(label)}
    new = {
        reference.label: resample(
            reference.shape.view(np.uint8), reference.placement(wearer), wearer.frame.size, nearest=True
        )
        > 0
        for reference in references.values()
        if reference
    }
    shapes |= new
    if Parse.DRESS not in shapes:
        shapes |= _underneath(wearer, shapes, new, uncovered=Parse.COAT in gone and wearer.area(Parse.COAT) > 0)

    removed, erased, carried = _taken_off(wearer, tuple(gone))
    return Outfit(shapes=shapes, new=frozenset(new), gone=tuple(gone), removed=removed, erased=erased, carried=carried)


def _taken_off(wearer: PersonAnalysis, gone: tuple[Parse, ...]) -> tuple[Mask, Mask, Mask]:
    """An outfit's `removed`, `erased` and `carried`."""
    removed = mask_of(wearer.parse, gone)
    if removed.any():
        removed = _to_its_true_edge(wearer, removed, gone)
    carried = carried_things(wearer)
    removed &= ~carried
    face = mask_of(wearer.parse, FACE)
    return removed, grown(removed, _FRINGE) & (removed | ~face) & ~carried & wearer.on_photo, carried


def extend_top_to_edge(wearer: PersonAnalysis) -> PersonAnalysis:
    """The parser takes a rim of the top for the hair or hand on it. A jacket has to cover that rim too."""
    top = wearer.parse == Parse.TOP
    if not top.any():
        return wearer
    return wearer.relabelled(_to_its_true_edge(wearer, top, (Parse.TOP,)) & ~mask_of(wearer.parse, GARMENTS), Parse.TOP)


def _to_its_true_edge(wearer: PersonAnalysis, parsed: Mask, gone: tuple[Parse, ...]) -> Mask:
    probability = wearer.reading.parse.probability(wearer.frame, GARMENTS) * grown(parsed, 0.1 * TORSO)
    staying = mask_of(wearer.parse, [label for label in GARMENTS if label not in gone])
    probability = np.where(staying, np.float32(0.02), probability)
    return parsed | by_colour(wearer.image, probability, parsed, TORSO / 110) & wearer.on_photo


def _underneath(
    wearer: PersonAnalysis, shapes: Mapping[Parse, Mask], new: Mapping[Parse, Mask], uncovered: bool
) -> dict[Parse, Mask]:
    """A top and bottoms that cover the torso and the hips, where the photo shows too little of the person's own."""
    heights, nothing, found = wearer.heights, np.zeros(wearer.frame.size, bool), {}
    if uncovered and Parse.TOP not in new and not wearer.shows_a_top:
        shirt = wearer.parts("torso") & (heights < HIPS) | wearer.parts("upper_arm") & (heights < SHORT_SLEEVES)
        found[Parse.TOP] = shapes.get(Parse.TOP, nothing) | grown(shirt, 0.02 * TORSO) & (heights > -0.1)
    if not new.keys() & set(LOWER_CLOTHES) and (uncovered or new.keys() & set(UPPER_CLOTHES)):
        own = shapes.get(wearer.bottoms, nothing)
        hem = (HIPS + KNEES) / 2 if wearer.bottoms == Parse.SKIRT or not own.any() else HIPS + 0.2
        hips = (
            wearer.parts("torso", "thigh")
            & (heights > WAIST + 0.1)
            & (heights < (HIPS + 0.2 if own.sum() > 0.1 * TORSO**2 else hem))
        )
        found[wearer.bottoms] = own | closed(hips, 0.1 * TORSO)
    return found


def with_warped_garments(
    outfit: Outfit,
    person: PersonAnalysis,
    form: Form,
    warped: Mapping[GarmentAnalysis, WarpedGarment],
    limbs: LabelMap,
) -> Outfit:
    """The outfit with the shapes of `warped`, which the layout has to keep."""
    shapes = {garment.label: item.outline > 0 for garment, item in warped.items()}
    outfit = replace(outfit, shapes=outfit.shapes | shapes, fitted=frozenset(shapes), limbs=limbs)
    if Parse.COAT not in shapes:
        return outfit
    sleeves = _find_protruding_sleeves(person, form, shapes[Parse.COAT])
    erased = outfit.erased | grown(sleeves, _FRINGE) & (sleeves | (person.parse == Parse.BACKGROUND)) & person.on_photo
    return replace(outfit, removed=outfit.removed | sleeves, erased=erased & ~outfit.carried, inner_sleeves=sleeves)


def _find_protruding_sleeves(person: PersonAnalysis, form: Form, jacket: Mask) -> Mask:
    """The top's sleeves beside the jacket's, down to its cuffs. Worn, they would be inside them."""
    protruding = np.zeros_like(jacket)
    for arm in form.arms:
        covered = arm.place.along[jacket & arm.own & arm.mask]
        if covered.size > _MIN_SLEEVE_AREA * TORSO**2:
            protruding |= grown(arm.own, 0.05 * TORSO) & (arm.place.along < np.quantile(covered, 0.97))
    return protruding & (person.parse == Parse.TOP) & ~jacket & ~person.parts("torso")


def build_outfit_scene(
    person: PersonAnalysis,
    outfit: Outfit,
    layout: LabelMap,
    warped: Mapping[GarmentAnalysis, WarpedGarment],
    editable: Mask,
) -> Scene:
    erased = outfit.erased | (layout != person.parse) & ~mask_of(layout, tuple(outfit.new)) & ~outfit.carried
    return Scene(
        person=person,
        box=grown_box(box_of((person.parse > 0) | (layout > 0)), 0.06),
        removed=outfit.removed,
        erased=erased,
        erased_opacity=coverage(signed_distance(erased), 2) - 0.5,
        in_front=outfit.carried | ~editable,
        editable=editable,
        classes=np.where(outfit.carried, np.uint8(RenderClass.OTHER), RENDER_CLASSES[layout]),
        garments=[
            PlacedGarment(garment=garment, warped=item, visible=layout == garment.label)
            for garment, item in warped.items()
        ],
        min_outline=np.full(layout.shape, -TORSO, np.float32),
    )
