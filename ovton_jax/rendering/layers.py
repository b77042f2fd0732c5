"""Turns the try-on module's outputs into two layers: the new top, and what replaces the old one beneath it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.conditioning.agnostic_person import AgnosticPerson
from ovton_jax.conditioning.top_layout import TopLayout, find_wrists
from ovton_jax.conditioning.undress import PLAIN_BOTTOMS, Undressed
from ovton_jax.geometry.frames import PADDING
from ovton_jax.image.fields import (
    closed,
    coverage,
    distance_to,
    grown,
    mirror_fill,
    mixed,
    row_fill,
    signed_distance,
    smooth_fill,
)
from ovton_jax.image.overlays import on_grey
from ovton_jax.labels import (
    FACE,
    HEAD,
    SKIN,
    VEST,
    Garment,
    LabelMap,
    Mask,
    Parse,
    Picture,
    RenderClass,
    Tree,
    body_parts,
    joint_pair,
    mask_of,
)
from ovton_jax.landmarks.pieces import neck_opening
from ovton_jax.perception.person import WORKING_SIZE, PersonAnalysis
from ovton_jax.rendering.compositing import (
    Layer,
    RenderedImage,
    build_garment_sampler,
    build_image_sampler,
    composite_layers,
)
from ovton_jax.rendering.lighting import BRIGHTEST_SHADING, darkened, matched_skin, shadow_of
from ovton_jax.warping.occlusion import depth_outside
from ovton_jax.warping.warped_garment import WarpedGarment

_FARTHEST_CORRECTION = 0.05  # of the warped outline, as a share of the height


@dataclass(frozen=True, kw_only=True)
class Layers:
    """In the working frame. Opacities are signed distances, as `coverage` takes them."""

    under: Picture
    under_opacity: np.ndarray
    under_classes: LabelMap  # `RenderClass` ids
    shading: np.ndarray  # a gain on the new top
    top_opacity: np.ndarray
    blended: bool  # the top's opacity is the paper's soft mask, not an outline

    def draw_under(self) -> Picture:
        return on_grey(self.under, coverage(self.under_opacity))


@dataclass(frozen=True, kw_only=True)
class PersonRegions:
    """What the layered module's layers are laid on, whatever the new top."""

    skin: Mask
    torso: Mask
    trunk: Mask  # with the legs
    core: Mask  # well inside the upper body
    wrists: Mask
    near_body: Mask  # but not bare skin
    silhouette: np.ndarray  # signed distance
    bottoms: Mask  # with a margin
    above_bottoms: Mask
    near_head: Mask
    skin_gain: np.ndarray  # the arms' roundness and the chin's shadow
    real_skin: Mask
    under_opacity: np.ndarray


def find_person_regions(agnostic: AgnosticPerson) -> PersonRegions:
    person, undressed, arms = agnostic.person, agnostic.undressed, agnostic.arms
    height, body, head = len(person.image), person.body, mask_of(person.parse, HEAD)
    limbs, hands, torso = (mask_of(body, body_parts(name)) for name in ("arm", "hand", "torso"))
    upwards = cv2.dilate(undressed.bottoms.view(np.uint8), np.ones((height // 25, 1), np.uint8), anchor=(0, 0)) > 0
    # DensePose's maps often end above the bottoms.
    hips = np.logical_or.accumulate(torso) & np.logical_or.accumulate(undressed.bottoms[::-1])[::-1] & undressed.erased
    near_head, under_chin = grown(head, 3), shadow_of(head, height // 200, 0.02 * height)
    # A wide blend on skin hides the join; elsewhere the margin around the old top is all there is.
    under_opacity = undressed.compute_opacity(np.where(grown(undressed.skin, 6), np.float32(4), np.float32(1.5)))
    return PersonRegions(
        skin=mask_of(person.parse, SKIN),
        torso=torso,
        trunk=mask_of(body, body_parts("torso", "thigh", "shin")) | hips,
        core=signed_distance(limbs | hands | torso | mask_of(body, body_parts("head"))) > 0.014 * height,
        wrists=find_wrists(agnostic),
        near_body=grown(body > 0, 0.01 * height) & ~undressed.skin,
        silhouette=signed_distance(person.parse > 0, height / 200),
        bottoms=grown(undressed.bottoms, 0.01 * height) & (body > 0),
        above_bottoms=upwards,
        near_head=near_head,
        skin_gain=cv2.GaussianBlur(arms.shading, (0, 0), 1.5) ** 0.6 * 1.04 * (1 - 0.16 * under_chin),
        real_skin=signed_distance(undressed.skin & ~near_head) > 2,
        under_opacity=under_opacity,
    )


def fill_behind_top(agnostic: AgnosticPerson) -> tuple[Picture, Picture]:
    """The backdrop and the bottoms, each continued through the erased pixels."""
    person, undressed = agnostic.person, agnostic.undressed
    unit = len(person.image) / 256
    backdrop, hair, bottoms = (
        signed_distance(mask & ~undressed.erased) > unit
        for mask in (undressed.backdrop, person.parse == Parse.HAIR, undressed.bottoms)
    )
    filled = row_fill(person.image, backdrop, 4 * unit) if backdrop.any() else np.array(PADDING, np.float32)
    with_hair = mixed(filled, mirror_fill(person.image, hair), coverage(undressed.hair_behind, 2 * unit))
    return _as_picture(with_hair), _as_picture(np.broadcast_to(_cloth(person.image, bottoms, unit), with_hair.shape))


def _cloth(picture: Picture, known: Mask, unit: float) -> np.ndarray:
    """The bottoms' pattern near where they show, fading to their colour where a mirror image would streak."""
    if not known.any():
        return np.array(PLAIN_BOTTOMS, np.float32)
    plain = np.median(picture[known], axis=0).astype(np.float32)
    return mixed(plain, mirror_fill(picture, known), coverage(24 * unit - distance_to(known), 24 * unit))


def blend_layers(outputs: Tree, agnostic: AgnosticPerson, outline: np.ndarray) -> Layers:
    """For the paper's module, which paints everything that the top leaves. `outline` is the warped top's."""
    person, undressed = agnostic.person, agnostic.undressed
    opacity = np.minimum(_enlarge_output(outputs, "mask").clip(0, 1) - 0.5, depth_outside(undressed.in_front))
    return Layers(
        under=_as_picture((_enlarge_output(outputs, "rendered") + 1) * np.float32(127.5)),
        under_opacity=undressed.compute_opacity(1),
        under_classes=np.select([undressed.bottoms, person.body > 0], np.uint8([RenderClass.LOWER, RenderClass.SKIN])),
        shading=np.ones_like(opacity),
        top_opacity=np.minimum(opacity, outline + _FARTHEST_CORRECTION * len(outline)),
        blended=True,
    )


def build_landmark_layout(
    outputs: Tree, agnostic: AgnosticPerson, ground: PersonRegions, outline: np.ndarray, worn: Garment
) -> TopLayout:
    """From the layered module's `outputs`. `outline` is the warped top's, and `worn` its landmarks."""
    person, undressed, arms = agnostic.person, agnostic.undressed, agnostic.arms
    height, limit = len(person.image), outline + _FARTHEST_CORRECTION * len(person.image)
    skin = (_enlarge_output(outputs, "skin_logit") > 0) | ground.skin
    skin_edge = signed_distance(skin | _surely_skin(person, undressed, worn, ground), height / 200)
    skin_edge += arms.say * (arms.depth - skin_edge)
    skin |= (skin_edge > 0) & (arms.say > 0)
    top = _top_outline(_enlarge_output(outputs, "mask_logit") > 0, skin, outline, worn, person, undressed, ground)
    top = np.minimum(top, np.maximum(outline + 0.012 * height, -arms.depth))  # not on a bare arm
    return TopLayout(
        top=np.minimum(top, limit), skin=skin_edge, bottoms=_find_bottoms_edge(person, undressed, worn, ground)
    )


def paint_layers(
    outputs: Tree,
    agnostic: AgnosticPerson,
    ground: PersonRegions,
    fills: tuple[Picture, Picture],
    layout: TopLayout,
) -> Layers:
    """Fills `layout`. The layered module's `outputs` give the skin's colour and the top's shading."""
    person, undressed = agnostic.person, agnostic.undressed
    skin = (_enlarge_output(outputs, "rendered") + 1) * np.float32(127.5)
    skin = _shaded_skin(skin, signed_distance(_enlarge_output(outputs, "skin_logit") > 1), ground, layout.top)
    shading = _enlarge_output(outputs, "shading")
    if (layout.top > 0).any():  # the top keeps its own colour
        shading = np.minimum(shading / np.median(shading[layout.top > 0]), BRIGHTEST_SHADING)
    skin = matched_skin(skin, person.image, ground.real_skin & (layout.top < 0), 0.05 * len(skin))
    under = mixed(fills[0].astype(np.float32), fills[1], coverage(layout.bottoms))
    return Layers(
        under=_as_picture(mixed(under, skin, coverage(layout.skin, 1.2))),
        under_opacity=ground.under_opacity,
        under_classes=layout.classify_beneath(),
        shading=shading,
        top_opacity=np.minimum(layout.top, depth_outside(undressed.in_front)),
        blended=False,
    )


def _enlarge_output(outputs: Tree, name: str) -> np.ndarray:
    return cv2.resize(outputs[name], WORKING_SIZE[::-1], interpolation=cv2.INTER_CUBIC)


def render_top(person: PersonAnalysis, layers: Layers, warped: WarpedGarment) -> RenderedImage:
    under = Layer(build_image_sampler(layers.under), layers.under_opacity.clip(-0.5, 0.5))
    shading = layers.shading if layers.blended else layers.shading * warped.shading
    top = Layer(build_garment_sampler(warped, shading), layers.top_opacity, not layers.blended)
    editable = ~mask_of(person.parse, FACE)
    return RenderedImage(
        image=composite_layers(person.source_image, person.frame, [under, top], editable),
        edit_mask=np.maximum(layers.under_opacity, layers.top_opacity) > 0,
        classes=np.where(layers.top_opacity > 0, np.uint8(RenderClass.UPPER), layers.under_classes),
    )


def _as_picture(values: np.ndarray) -> Picture:
    return cv2.convertScaleAbs(np.maximum(values, 0))  # rounds and saturates in one pass


def _rows(person: PersonAnalysis) -> np.ndarray:
    return np.arange(len(person.image), dtype=np.float32)[:, None]


def _hem_row(worn: Garment) -> float:
    return float(min(worn[name][1] for name in ("hem_l", "hem", "hem_r")))


def _top_outline(
    covered: Mask,
    skin: Mask,
    warped: np.ndarray,
    worn: Garment,
    person: PersonAnalysis,
    undressed: Undressed,
    ground: PersonRegions,
) -> np.ndarray:
    """The module's outline, but the warp's own at the hem, and at the neck, where straps and trims are too fine."""
    height = len(covered)
    if worn.category is not VEST:  # a sliver of arm beside a sleeve belongs inside it
        bare, radius = skin & ~covered, 0.008 * height
        broad = grown(~grown(~(bare | undressed.in_front), radius), 1.5 * radius)
        covered = covered | (bare & ~broad & grown(covered, 2 * radius))
    covered = covered | closed(covered, 0.012 * height) & ground.near_body  # pinholes at the armpits
    # The module would end the top at the waistband, or at the old hem, which the part map's torso follows.
    covered |= (warped > 0) & (ground.trunk | undressed.bottoms) & (_rows(person) > worn["chest_l"][1])
    predicted = signed_distance(covered, height / 180)
    near_neck = np.clip(2 - distance_to(neck_opening(worn, covered.shape)) / (0.02 * height), 0, 1)
    on_body = signed_distance(covered | skin | undressed.in_front, height / 200) + 0.002 * height
    outline = predicted + near_neck * (np.minimum(warped, on_body) - predicted)

    # Any top rests on the shoulders, so the old silhouette bounds it there.
    below_shoulders = np.maximum(_rows(person) - person.joints[joint_pair("shoulder"), 1].max() + 0.02 * height, 0)
    return np.minimum(outline, ground.silhouette + 0.003 * height + 0.4 * below_shoulders)


def _surely_skin(person: PersonAnalysis, undressed: Undressed, worn: Garment, ground: PersonRegions) -> Mask:
    """The core of the body, so that no backdrop shows through a wrist, a chest or a midriff."""
    rows, height = _rows(person), len(person.image)
    core = ground.core & (~ground.torso | (rows < worn["chest_l"][1]))
    midriff = ground.torso & (rows > _hem_row(worn) - 0.03 * height) & (rows < undressed.waistband + 2)
    return core | midriff | ground.wrists


def _find_bottoms_edge(
    person: PersonAnalysis, undressed: Undressed, worn: Garment, ground: PersonRegions
) -> np.ndarray:
    """The signed distance to the bottoms, which carry on upwards to meet a shorter top."""
    height = len(person.image)
    gap = ground.trunk & (_rows(person) > max(undressed.waistband, _hem_row(worn) - 0.03 * height))
    region = closed(undressed.bottoms | gap, 0.03 * height) | ground.bottoms
    region |= ground.above_bottoms & (_rows(person) > max(undressed.waistband - 0.02 * height, _hem_row(worn)))
    return signed_distance(region, height / 250)


def _shaded_skin(rendered: np.ndarray, skin: np.ndarray, ground: PersonRegions, top_opacity: np.ndarray) -> np.ndarray:
    """The module's skin is flat, so it gets the arms' roundness, and the shadows of the chin and the top."""
    # The module's colour holds only well inside what it takes for skin, and nothing teaches it one on the head.
    if (reliable := (skin > 2.5) & ~ground.near_head).any():
        rendered = smooth_fill(rendered, reliable)
    rendered = cv2.GaussianBlur(rendered, (0, 0), 0.8)
    under_top = shadow_of(top_opacity > 0, len(skin) // 200, 0.006 * len(skin))
    return darkened(rendered, ground.skin_gain * (1 - 0.12 * under_top))
