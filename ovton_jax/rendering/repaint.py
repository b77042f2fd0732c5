"""Puts O-VITON's picture on the photo: new garments as generated, and what they uncover joined to what is real."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ovton_jax.conditioning.outfit import Outfit
from ovton_jax.geometry.frames import box_of, resample
from ovton_jax.image.fields import (
    coverage,
    distance_to,
    grown,
    in_colour,
    mirror_fill,
    outline_of,
    row_fill,
    signed_distance,
    tiled_fill,
    with_nearest_labels,
)
from ovton_jax.labels import ARMS, FACE, LEGS, UPPER_CLOTHES, LabelMap, Mask, Parse, Picture, RenderClass, Size, mask_of
from ovton_jax.perception.classes import RENDER_CLASSES
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.rendering.compositing import Layer, RenderedImage, build_garment_sampler, composite_layers, scale_outline
from ovton_jax.rendering.lighting import cloth_shading, exposure, matched_skin, shaded_skin
from ovton_jax.warping.form import BareLimbs
from ovton_jax.warping.warped_garment import WarpedGarment

_BARE = (Parse.NECK, *ARMS, *LEGS)
_EDGE_WIDTH, _FACE_MARGIN = 2, 0.012 * TORSO  # canvas pixels: anti-aliasing, and the parser's error at the jaw


def build_edit_mask(wearer: PersonAnalysis, outfit: Outfit, layout: LabelMap) -> Mask:
    """The re-dressed area: the old garments with their fringe, and what the new ones cover, but never the face.

    Only a new hat may cover a part of the face, and only a change of upper garments touches the upper body.
    """
    protected = mask_of(wearer.parse, FACE)
    protected |= grown(protected, _FACE_MARGIN) & ~outfit.removed
    if Parse.HAT in outfit.new:
        protected &= ~grown(layout == Parse.HAT, _EDGE_WIDTH)
    if {*outfit.new, *outfit.gone}.isdisjoint(UPPER_CLOTHES):
        protected |= mask_of(wearer.parse, (*UPPER_CLOTHES, *ARMS, Parse.NECK)) & ~outfit.removed
    return (
        grown(outfit.erased | (layout != wearer.parse) | mask_of(layout, tuple(outfit.new)), _EDGE_WIDTH) & ~protected
    )


def render_outfit(
    person: PersonAnalysis,
    outfit: Outfit,
    layout: LabelMap,
    generated: Picture,
    warped: Mapping[GarmentAnalysis, WarpedGarment],
    limbs: BareLimbs,
    light: np.ndarray,
) -> tuple[RenderedImage, Picture]:
    """The dressed source image, and `generated` with the `warped` garments and shaded skin."""
    generated, garment_layers = shaded_skin(generated, layout, limbs.shading, light), []
    for garment, item in warped.items():
        gain = cloth_shading(item, garment.label, layout, light, flat=garment.wearer is None)
        sample = build_garment_sampler(item, gain * exposure(person.source_image, garment.photo))
        visible = layout == garment.label
        np.copyto(generated, sample(np.eye(2, 3), person.frame.size), where=in_colour(visible))
        # Sampled again at the source image's resolution, so that prints and hems are sharp.
        garment_layers.append(Layer(sample, outline_of(visible, item.outline), is_outline=True))
    edge = np.max([limbs.depth, *(item.outline for item in warped.values())], axis=0)
    layers = [build_figure_layer(person, outfit, layout, generated, edge), *garment_layers]
    return composite_outfit(person, outfit, layout, layers), generated


def composite_outfit(
    person: PersonAnalysis, outfit: Outfit, layout: LabelMap, layers: Sequence[Layer]
) -> RenderedImage:
    edit_mask = build_edit_mask(person, outfit, layout)
    return RenderedImage(
        image=composite_layers(person.source_image, person.frame, layers, edit_mask),
        edit_mask=edit_mask,
        classes=np.where(outfit.carried, np.uint8(RenderClass.OTHER), RENDER_CLASSES[layout]),
    )


def build_figure_layer(
    wearer: PersonAnalysis, outfit: Outfit, layout: LabelMap, generated: Picture, exact: np.ndarray | None = None
) -> Layer:
    """The generated figure before its background. It is clear beyond the old garments and the new.

    `exact` is a signed distance to the figure's edge, where that is known more finely than `layout` can hold.
    """
    changed = outfit.erased | (layout != wearer.parse)
    canvas, painted = generated.astype(np.float32), changed | mask_of(layout, tuple(outfit.new))
    near = grown(painted, 4)
    for labels in (_BARE, *((label,) for label in np.unique(layout) if label not in (*_BARE, *outfit.new))):
        region = mask_of(layout, labels)
        if not (region & near).any():
            continue
        left, top, right, bottom = box_of(grown(region & near, 0.25 * TORSO)).astype(int)
        box = np.s_[top:bottom, left:right]
        real = (region & ~changed & ~outfit.carried & wearer.on_photo)[box]
        fill = _backdrop if labels == (Parse.BACKGROUND,) else _skin if labels == _BARE else _cloth
        filled = np.where(in_colour(real), wearer.image[box], fill(wearer.image[box], real, generated[box]))
        np.copyto(canvas[box], filled, where=in_colour(region[box]))

    np.copyto(canvas, wearer.image, where=in_colour(outfit.carried))
    canvas, figure = canvas.round().clip(0, 255).astype(np.uint8), (layout > 0) | outfit.carried
    # Figure and backdrop each carry on past the edge between them, which is drawn at the photo's resolution.
    front, back = (np.where(in_colour(near), mirror_fill(canvas, side), canvas) for side in (figure, ~figure))
    # Labels have hard edges, which a photo never has.
    edges = cv2.morphologyEx(with_nearest_labels(layout, figure), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    np.copyto(front, cv2.GaussianBlur(front, (0, 0), 0.9), where=in_colour(edges))
    opacity = coverage(signed_distance(painted | grown(painted, 3) & ~wearer.on_photo) + 1, 2)
    outline = outline_of(figure, exact)

    def sample_figure(matrix: np.ndarray, size: Size) -> Picture:
        inside = scale_outline(outline, matrix, size)
        foreground, background = (resample(side, matrix, size, fill=None) for side in (front, back))
        return cv2.blendLinear(foreground, background, inside, 1 - inside)

    return Layer(sample_figure, opacity - 0.5)


def _continued(photo: Picture, known: Mask, plain: np.ndarray, reach: float) -> np.ndarray:
    """The known pixels' pattern close by, fading to `plain` where a mirror image would streak."""
    nearness = in_colour(coverage(reach / 2 - distance_to(known), reach))
    return plain + nearness * (tiled_fill(photo, known) - plain.astype(np.float32))


def _backdrop(photo: Picture, real: Mask, generated: Picture) -> np.ndarray:
    sure = signed_distance(real) > 0.02 * TORSO
    return row_fill(photo, sure, 0.04 * TORSO) if sure.any() else generated


def _cloth(photo: Picture, real: Mask, generated: Picture) -> np.ndarray:
    sure = signed_distance(real) > 0.012 * TORSO
    # A scrap of a class is too often something else, mislabelled.
    return (
        _continued(photo, sure, generated, min(3 * np.sqrt(sure.sum()), 1.2 * TORSO))
        if sure.sum() > 0.01 * TORSO**2
        else generated
    )


def _skin(photo: Picture, real: Mask, generated: Picture) -> np.ndarray:
    return matched_skin(generated, photo, signed_distance(real) > 0.01 * TORSO, 0.3 * TORSO)
