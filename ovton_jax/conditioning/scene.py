"""What a renderer is asked to draw: the pixels to erase, the new garments, and the dressed person's classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, UInt8

from ovton_jax.conditioning.agnostic_person import AgnosticPerson
from ovton_jax.conditioning.renderer_inputs import RenderScene
from ovton_jax.conditioning.top_layout import TopLayout
from ovton_jax.geometry.frames import Frame, resample
from ovton_jax.image.fields import grown, signed_distance
from ovton_jax.labels import FACE, LabelMap, Mask, Parse, RenderClass, Tree, mask_of
from ovton_jax.models.renderer import GARMENT_CLASSES
from ovton_jax.perception.classes import RENDER_CLASSES
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.warped_garment import WarpedGarment

# The chest and the hips, in torso lengths below the shoulders, and what covers each.
_COVERED_HEIGHTS = {RenderClass.UPPER: (0.3, 0.45), RenderClass.LOWER: (0.95, 1.15)}
_MAX_BARE_FRACTION = 0.5  # of either; a deep neckline bares less
_STRAP_HEIGHT = 0.35
_PLAIN_CLASSES = (RenderClass.BACKGROUND, RenderClass.SKIN)
# In pixels of the person's frame.
_GARMENT_MARGIN, _SLEEVE_MARGIN, _STRAP_RADIUS = 3, 14, 7
_FEATHER, _SKIN_FEATHER = 1.5, 5
_COLOUR_SAMPLE_HEIGHT = 64


@dataclass(frozen=True, kw_only=True)
class PlacedGarment:
    garment: GarmentAnalysis
    warped: WarpedGarment
    visible: Bool[np.ndarray, "height width"]

    @property
    def render_class(self) -> RenderClass:
        return RenderClass(RENDER_CLASSES[self.garment.label])


@dataclass(frozen=True, kw_only=True)
class Scene:
    """In the person's frame."""

    person: PersonAnalysis
    box: Float[np.ndarray, " 4"]  # around all that may change
    removed: Bool[np.ndarray, "height width"]  # the old garments
    erased: Bool[np.ndarray, "height width"]  # the same with a margin
    erased_opacity: Float[np.ndarray, "height width"]  # of what replaces them, less 0.5
    in_front: Bool[np.ndarray, "height width"]  # no new garment covers these pixels
    editable: Bool[np.ndarray, "height width"]
    classes: UInt8[np.ndarray, "height width"]  # `RenderClass` ids
    garments: Sequence[PlacedGarment]  # innermost first
    min_outline: Float[np.ndarray, "height width"]  # signed distance to what the garments cover in any case

    def bares_torso(self, classes: LabelMap) -> bool:
        return any(_is_bare(classes, region) for region in _find_covered_regions(self.person, self.removed).values())

    @cached_property
    def garment_mask(self) -> Mask:
        return np.any([np.zeros_like(self.erased), *(item.visible for item in self.garments)], 0) & ~self.in_front

    @cached_property
    def inpaint_mask(self) -> Mask:
        """No other pixel changes, whatever the network predicts."""
        return self.erased | grown(self.garment_mask, _GARMENT_MARGIN) & ~self.in_front

    def build_render_scene(self, crop: Frame) -> RenderScene:
        """`crop` is a window on the person's frame."""
        person = self.person
        inpaint_mask, garment_mask, in_bounds, layout, part_map = (
            resample(labels.view(np.uint8), crop.matrix, crop.size, nearest=True).view(labels.dtype)
            for labels in (self.inpaint_mask, self.garment_mask, person.on_photo, self.classes, person.body)
        )
        layout[~in_bounds] = RenderClass.OTHER  # so that the padding's colour is not taken for background
        arrays: dict[str, Tree] = {
            "image": crop.picture(person.image) / np.float32(255),
            "inpaint_mask": inpaint_mask & in_bounds,
            "layout": layout,
            "garment_mask": garment_mask & in_bounds,
            "garment_colours": self._measure_garment_colours(),
            "part_map": part_map,
        }
        return RenderScene(**arrays)

    def _measure_garment_colours(self) -> Float[np.ndarray, "2 3"]:
        colours, frame = np.full((2, 3), 0.5, np.float32), Frame.shrunk(self.classes.shape, _COLOUR_SAMPLE_HEIGHT)
        for item in self.garments:
            visible = resample(item.visible.view(np.uint8), frame.matrix, frame.size, nearest=True) > 0
            if visible.any() and item.render_class in GARMENT_CLASSES:
                texture = item.warped.sample(frame.matrix, frame.size)
                colours[GARMENT_CLASSES.index(item.render_class)] = np.median(texture[visible], 0) / 255
        return colours


def build_top_scene(
    agnostic: AgnosticPerson, garment: GarmentAnalysis, warped: WarpedGarment, layout: TopLayout
) -> Scene:
    """The scene in which `warped` replaces all upper garments."""
    person, undressed = agnostic.person, agnostic.undressed
    classes = layout.classify_beneath()
    classes[(classes == RenderClass.BACKGROUND) & (undressed.hair_behind > 0)] = RenderClass.HAIR
    classes[layout.top > 0] = RenderClass.UPPER
    for label, region in _find_covered_regions(person, undressed.old).items():
        if _is_bare(classes, region):
            classes[region] = label
    top = classes == RenderClass.UPPER
    kept = np.where(undressed.bottoms, np.uint8(RenderClass.LOWER), RENDER_CLASSES[person.parse])
    kept[(kept == RenderClass.UPPER) | undressed.in_front & (kept == RenderClass.BACKGROUND)] = RenderClass.OTHER

    # An old sleeve shades the arm below it, and the renderer needs room to join a bared arm to the real one.
    bared = undressed.old & person.parts("arm") & ~top
    bared = ~grown(~bared, _STRAP_RADIUS)  # a sliver beside a bare arm is no sleeve
    near_sleeves = grown(bared, _SLEEVE_MARGIN + _STRAP_RADIUS) & person.on_photo & ~undressed.in_front
    widened = replace(undressed, erased=undressed.erased | near_sleeves & mask_of(kept, _PLAIN_CLASSES))
    softness = np.where(grown(undressed.skin, 6), np.float32(_SKIN_FEATHER), np.float32(_FEATHER))
    # Straps are finer than the network's grid.
    thin = top & ~grown(~grown(~top, _STRAP_RADIUS), 1.5 * _STRAP_RADIUS)
    # If the outline shrank there, a sliver of the real shoulder or arm would show beside the top.
    skin_edge = undressed.skin & grown(person.parse == Parse.BACKGROUND, _STRAP_RADIUS)
    return Scene(
        person=person,
        box=np.float32([0, 0, *person.frame.size[::-1]]),
        removed=undressed.old,
        erased=widened.erased,
        erased_opacity=widened.compute_opacity(softness).clip(-0.5, 0.5),
        in_front=undressed.in_front,
        editable=~mask_of(person.parse, FACE),
        classes=np.where(undressed.erased | top & ~undressed.in_front, classes, kept),
        garments=[PlacedGarment(garment=garment, warped=warped, visible=top)],
        min_outline=np.maximum(
            signed_distance(top & grown(thin & (person.heights < _STRAP_HEIGHT), _STRAP_RADIUS)),
            signed_distance(top & grown(skin_edge, _GARMENT_MARGIN), _GARMENT_MARGIN / 2) + 1,
        ),
    )


def _find_covered_regions(person: PersonAnalysis, removed: Mask) -> dict[RenderClass, Mask]:
    torso, heights = removed & person.parts("torso"), person.heights
    return {label: torso & (heights > top) & (heights < end) for label, (top, end) in _COVERED_HEIGHTS.items()}


def _is_bare(classes: LabelMap, region: Mask) -> bool:
    return bool((classes[region] == RenderClass.SKIN).sum() > _MAX_BARE_FRACTION * region.sum())
