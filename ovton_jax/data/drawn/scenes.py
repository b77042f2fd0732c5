"""Seeded pictures of people and of their garments, with exact labels.

A seed and a category fix the garment, so `draw_person` and `draw_flat` with the same two show the same one.
Wrinkles and grain also depend on the size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ovton_jax.data.drawn import skin
from ovton_jax.data.drawn.bottoms import FittedBottom
from ovton_jax.data.drawn.canvas import Canvas, Sway
from ovton_jax.data.drawn.curves import SIDES
from ovton_jax.data.drawn.cuts import Bottom, Top, random_category, random_cut, random_outfit
from ovton_jax.data.drawn.fabrics import random_colour
from ovton_jax.data.drawn.figure import ANKLE, HIP, WRIST, Figure, random_figure, random_mannequin
from ovton_jax.data.drawn.head import Head, draw_back_hair, draw_face, draw_front_hair, random_head
from ovton_jax.data.drawn.tops import FittedTop
from ovton_jax.geometry.frames import Frame
from ovton_jax.labels import Category, LabelledPhoto, Parse, Size

_CATEGORY, _CUT, _PERSON, _FLAT = range(4)  # independent random streams of one seed


@dataclass(frozen=True, kw_only=True)
class Person:
    figure: Figure
    head: Head
    tone: np.ndarray
    outfit: Sequence[Top | Bottom]  # where there are two tops, the outer comes first
    tucked: bool = False


def draw_person(
    seed: int, size: Size = (512, 384), *, category: Category | None = None, full_length: bool | None = None
) -> LabelledPhoto:
    """A dressed person. `garments` starts with the seed's garment, and leaves out any that cannot be seen."""
    cut, rng = _cut_of(seed, category), np.random.default_rng([seed, _PERSON])
    person = Person(
        figure=random_figure(rng),
        head=random_head(rng),
        tone=skin.random_tone(rng),
        outfit=random_outfit(rng, cut),
        tucked=rng.random() < 0.35,
    )
    by_chance = rng.random() < (0.15 if cut.category.parse in (Parse.TOP, Parse.COAT) else 0.65)
    if by_chance if full_length is None else full_length:
        top, bottom = rng.uniform(-42, -31), ANKLE + rng.uniform(16, 26)
    else:
        top, bottom = rng.uniform(-36, -18), rng.uniform(68, 95)
    window = np.array([-24, top, 24, bottom]) + rng.normal(0, 2.5) * np.array([1, 0, 1, 0])
    frame = Frame.around(window, size, degrees=rng.normal(0, 1.5))
    sway = _random_sway(rng, lean=2.0, wobble=0.0)
    canvas = Canvas(_random_backdrop(rng, size, plain=0.15), frame, sway, light=rng.uniform(-1, 1))
    return paint_person(canvas, person, rng)


def draw_flat(seed: int, size: Size = (512, 384), *, category: Category | None = None) -> LabelledPhoto:
    """A product shot of the seed's garment, on an invisible mannequin or laid flat."""
    cut, rng = _cut_of(seed, category), np.random.default_rng([seed, _FLAT])
    laid_flat, sleeve_length = rng.random() < 0.2, 0.0
    if isinstance(cut, Top):
        if cut.sleeve:  # an empty sleeve hangs lower than one on an arm
            sleeve_length = cut.sleeve.length * (rng.uniform(1.02, 1.24) if cut.sleeve.length > WRIST - 5 else 1)
            cut = replace(cut, sleeve=replace(cut.sleeve, length=sleeve_length))
        cut = replace(cut, opening=cut.opening * rng.choice([0, 0.5]), length=cut.length * rng.uniform(1, 1.08))
    form = random_mannequin(rng, sleeve_length, laid_flat=laid_flat)
    fitted = FittedTop(cut, form, rng, worn=False) if isinstance(cut, Top) else FittedBottom(cut, form, rng)
    sway = _random_sway(rng, lean=0.3, wobble=0.3 if laid_flat else 0.12)
    outline = sway.apply(fitted.outline())
    box = np.append(outline.min(0), outline.max(0)) + np.tile(rng.uniform(-0.8, 0.8, 2), 2)
    tilt = rng.uniform(-4, 4) if laid_flat else rng.normal(0, 0.4)
    frame = Frame.around(box, size, margin=rng.uniform(0.08, 0.34) + 0.05 * laid_flat, degrees=tilt)
    canvas = Canvas(_random_backdrop(rng, size, plain=0.4 if laid_flat else 0.85), frame, sway, rng.uniform(-1, 1))
    return paint_flat(canvas, fitted, sleeves_behind=rng.random() < 0.6)


def draw_pair(
    seed: int, size: Size = (512, 384), *, category: Category | None = None
) -> tuple[LabelledPhoto, LabelledPhoto]:
    """A person, and the product shot of their first garment."""
    return draw_person(seed, size, category=category), draw_flat(seed, size, category=category)


def paint_flat(canvas: Canvas, fitted: FittedTop | FittedBottom, *, sleeves_behind: bool) -> LabelledPhoto:
    if isinstance(fitted, FittedBottom):
        fitted.draw(canvas)
    else:
        fitted.draw_back(canvas)
        if not sleeves_behind:
            fitted.draw_front(canvas)
        for side in SIDES:
            fitted.draw_sleeve(canvas, side, behind=sleeves_behind)
        if sleeves_behind:
            fitted.draw_front(canvas)
    garment = canvas.garment(fitted.cut.category, fitted.pins, worn=False)
    return LabelledPhoto(image=canvas.picture(), parse=canvas.parse, body=canvas.body, garments=(garment,))


def paint_person(canvas: Canvas, person: Person, rng: np.random.Generator) -> LabelledPhoto:
    figure, tone = person.figure, person.tone
    bottom = next((FittedBottom(cut, figure, rng) for cut in person.outfit if isinstance(cut, Bottom)), None)
    tops = [_fit_over(bottom, cut, person, rng) for cut in person.outfit if isinstance(cut, Top)]
    outer, shoe = tops[0], random_colour(rng)

    draw_back_hair(canvas, person.head)
    for top in tops:
        top.draw_back(canvas)
    skin.draw_torso(canvas, figure, tone, waistline=bottom.cut.top + 3 if bottom else HIP)
    for side in SIDES:
        skin.draw_leg(canvas, figure, side, tone, shoe, hem=bottom.cut.hem if bottom else outer.side[-1, 1])
    if bottom:
        bottom.draw(canvas)
    for top in reversed(tops):
        top.draw_front(canvas)
    draw_face(canvas, person.head, tone)
    for side in SIDES:
        cuff = outer.cut.sleeve.length if outer.cut.sleeve else -np.inf
        skin.draw_arm(canvas, figure, side, tone, cuff, outer.bodice(side))
        outer.draw_sleeve(canvas, side)
    draw_front_hair(canvas, person.head, rng)

    pins = {fitted.cut.category: fitted.pins for fitted in (*tops, bottom) if fitted}
    first, *others = (canvas.garment(cut.category, pins[cut.category], worn=True) for cut in person.outfit)
    return LabelledPhoto(
        image=canvas.picture(),
        parse=canvas.parse,
        body=canvas.body,
        uv=canvas.uv,
        joints=skin.joints(canvas, figure, person.head.nose),
        garments=(first, *(garment for garment in others if garment.box.any())),
    )


def _fit_over(bottom: FittedBottom | None, cut: Top, person: Person, rng: np.random.Generator) -> FittedTop:
    """A tucked top ends at the waistband, as it appears to; a loose one has to clear the hips."""
    if bottom is None:
        return FittedTop(cut, person.figure, rng, worn=True)
    if person.tucked and cut.category.parse == Parse.TOP and cut.length > bottom.cut.top:
        cut = replace(cut, length=bottom.cut.top + 1, hem_curve=1.3, hem_band=0, flare=0, ease=min(cut.ease, 2))
        cut = replace(cut, boxiness=cut.boxiness / 3)
    return FittedTop(cut, person.figure, rng, worn=True, least_hem=bottom.width(cut.length) + 0.5)


def _cut_of(seed: int, category: Category | None) -> Top | Bottom:
    category = category or random_category(np.random.default_rng([seed, _CATEGORY]))
    return random_cut(np.random.default_rng([seed, _CUT]), category)


def _random_sway(rng: np.random.Generator, lean: float, wobble: float) -> Sway:
    sizes = rng.uniform(-1, 1, (2, 2)) * [[1.4 * lean, 2 * wobble], [lean, 2 * wobble]]
    rates = rng.uniform(0.7, 1.3, (2, 2)) * [[0.05, 0.2], [0.035, 0.17]]
    return Sway(np.dstack([sizes, rates, rng.uniform(0, 2 * np.pi, (2, 2)) * [[1, 1], [0, 1]]]))


def _random_backdrop(rng: np.random.Generator, size: Size, plain: float) -> np.ndarray:
    """With the chance `plain`, a catalogue's even grey or white; otherwise a studio wall, or a mottled surface."""
    if rng.random() < plain:
        return np.full((*size, 3), rng.choice([246, 255, int(rng.integers(215, 250))], p=[0.62, 0.25, 0.13]), np.uint8)
    if rng.random() < 0.65:
        coarse = rng.uniform(212, 246) + rng.normal(0, 2, 3) + rng.normal(0, 4, (3, 2, 1))
    else:
        coarse = rng.uniform(70, 210) + rng.normal(0, 16, 3) + rng.normal(0, 11, (*rng.choice([3, 12, 70], 2), 1))
    return cv2.resize(coarse.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)
