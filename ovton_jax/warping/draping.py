"""Lays a garment's panels on a person: each keeps its own length and cut, but is never narrower than the body."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from ovton_jax.geometry.stature import ANKLES, ARMPIT, CROTCH, HIPS, WAIST, WRIST
from ovton_jax.image.fields import coverage, distance_to, grown, mirror_fill, pixel_grid, signed_distance
from ovton_jax.labels import ARMS, LEGS, LOWER_CLOTHES, Mask, Parse, mask_of
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.cloth import Laid, join_panels, lay
from ovton_jax.warping.form import Form, Member
from ovton_jax.warping.limbs import ARM
from ovton_jax.warping.panels import Panel, Pattern
from ovton_jax.warping.strips import SIDES, tidy_edges, widest
from ovton_jax.warping.warped_garment import WarpedGarment

_EASE, _COAT_EASE = 0.012 * TORSO, 0.024 * TORSO
_LEAST_HEM = WAIST + 0.17  # of a top: any higher, and it would not meet the bottoms
_INNERMOST_FIRST = ("bottom", "top", "dress", "jacket", "hat")

type PatternCutter = Callable[[GarmentAnalysis, float], Pattern]
type _Panels = tuple[Sequence[Laid], Mask, np.ndarray | float]  # the first arguments of `join_panels`


def warp_garments(
    person: PersonAnalysis, form: Form, kept: Mask, garments: Mapping[str, GarmentAnalysis], cut_pattern: PatternCutter
) -> dict[GarmentAnalysis, WarpedGarment]:
    """Each of `garments` that shows enough to be cut into panels, innermost first. `kept` is the clothes that stay."""
    warp = _PanelWarp(person, form, kept, cut_pattern)
    ordered = (garments[slot] for slot in _INNERMOST_FIRST if slot in garments)
    return {garment: warped for garment in ordered if (warped := warp.warp_garment(garment))}


class _PanelWarp:
    """Each garment has to fit over those before it."""

    def __init__(self, person: PersonAnalysis, form: Form, kept: Mask, cut_pattern: PatternCutter) -> None:
        self._form, self._wearer, self._cut_pattern = form, person, cut_pattern
        self._bottoms = kept & mask_of(person.parse, LOWER_CLOTHES)
        self._top = kept & (person.parse == Parse.TOP)

    def warp_garment(self, garment: GarmentAnalysis) -> WarpedGarment | None:
        wearer, label, zoom = self._wearer, garment.label, 1 / self._wearer.frame.scale
        if label == Parse.HAT:
            return join_panels(*self._hat(garment), zoom=1.0, is_flat=False)
        # As fine as the result needs, and no finer than the source.
        pattern = self._cut_pattern(garment, float(np.clip(min(zoom, 1 / garment.frame.scale), 1, 4)))
        if pattern.legs:
            panels, mask, creases = self._trousers(pattern.legs)
        elif pattern.trunk is None:
            return None
        elif label == Parse.SKIRT:
            panels, mask, creases = self._skirt(pattern.trunk)
        else:
            panels, mask, creases = self._upper(pattern.trunk, pattern.sleeves, label)
        mask = signed_distance(mask, 0.008 * TORSO) > 0
        if label in LOWER_CLOTHES:
            in_front = wearer.parts("forearm", "hand") & ~mask_of(wearer.parse, LOWER_CLOTHES)
            trunk = wearer.parts("torso", "thigh")
            under_top = ((self._top & trunk).sum(1) > 0.8 * trunk.sum(1))[:, None]
            mask &= ~(under_top & (wearer.parse == Parse.BACKGROUND))  # no waistband beside a hanging top
            mask = self._bottoms = mask & ~in_front & ~mask_of(wearer.parse, ARMS)
        else:
            self._top = mask
        return join_panels(panels, mask, creases, zoom=zoom, is_flat=garment.wearer is None)

    def _hat(self, reference: GarmentAnalysis) -> _Panels:
        flow = pixel_grid(self._wearer.frame.size) - reference.placement(self._wearer)[:, 2].astype(np.float32)
        mask = cv2.remap(reference.shape.view(np.uint8), flow, None, cv2.INTER_NEAREST) > 0
        cloth = mirror_fill(reference.image, distance_to(~reference.visible) > 2)
        laid = Laid(cloth=cloth, flow=flow, sideways=np.zeros(mask.shape), mask=mask, depth=signed_distance(mask))
        return [laid], mask, 0.0

    def _waistband(self, first: float) -> float:
        """High enough to meet the top, if that stays."""
        old = self._form.place.along[mask_of(self._wearer.parse, LOWER_CLOTHES) & self._wearer.parts("torso")]
        return min(first, float(np.quantile(old, 0.01)) - 0.03 if old.size else first, _LEAST_HEM - 0.06)

    def _skirt(self, panel: Panel) -> _Panels:
        form, span = self._form, (self._waistband(panel.first), max(panel.end, CROTCH + 0.15))
        laid = lay(panel, form.trunk, form.place, form.trunk_edges() + _EASE * SIDES, span)
        return [laid], laid.mask, 0.0

    def _trousers(self, panels: Sequence[Panel]) -> _Panels:
        form, laid = self._form, []
        pelvis = (form.trunk.within(form.trunk_edges(), form.place)[1] > 0) & (form.place.along < CROTCH - 0.05)
        real = pelvis | mask_of(self._wearer.parse, (*LEGS, Parse.SOCKS))
        waistband, end = self._waistband(panels[0].first), max(*(panel.end for panel in panels), CROTCH + 0.12)
        # Both legs of a pair are equally wide, though a photo from one side shows them otherwise.
        half = np.minimum(np.sqrt(panels[0].half_widths * panels[1].half_widths), 0.18 * TORSO)
        half *= np.interp(panels[0].stations, (HIPS, CROTCH + 0.2), (0, 1))
        for panel, leg in zip(panels, form.legs, strict=True):
            body = widest(leg.limb.edges, leg.strip.edges(real & leg.own, 0.24 * TORSO)) + _EASE * SIDES
            span = waistband, max(end, leg.end + 0.03) if end > ANKLES - 0.15 else end
            laid.append(lay(replace(panel, half_widths=half), leg.strip, leg.place, body, span))
        left, right = (each.mask for each in laid)
        over = signed_distance(np.where(left == right, form.legs[1].own, right))
        creases = np.exp(-np.abs(over) / (0.012 * TORSO)) * coverage(form.place.along - CROTCH, 0.15)
        return [laid[0], replace(laid[1], share=coverage(over, 3))], left | right, creases

    def _hem(self, trunk: Panel, label: Parse) -> float:
        """A top that would just miss the bottoms is pulled down to them."""
        least = CROTCH + 0.2 if label == Parse.DRESS else _LEAST_HEM
        if label == Parse.TOP and (waist := self._form.place.along[self._bottoms & self._wearer.parts("torso")]).size:
            least = float(np.clip(np.quantile(waist, 0.05) + 0.05, least, max(least, trunk.end + 0.25)))
        return max(trunk.end, least)

    def _upper(self, trunk: Panel, sleeves: Sequence[Panel], label: Parse) -> _Panels:
        wearer, form, along = self._wearer, self._form, self._form.place.along
        ease, inner = _COAT_EASE if label == Parse.COAT else _EASE, self._top & (label == Parse.COAT)
        body = form.trunk_edges(self._bottoms | inner & ~form.arms[0].own & ~form.arms[1].own, ARMPIT) + ease * SIDES
        # It hangs from the shoulders, and can stand away from the body only further down.
        room = np.interp(trunk.stations, form.trunk.stations, (body[1] - body[0]) / 2) + 0.3 * TORSO * np.maximum(
            trunk.stations - 0.25, 0
        )
        trunk = replace(trunk, half_widths=np.minimum(trunk.half_widths, room))
        laid = lay(trunk, form.trunk, form.place, body, (trunk.first, self._hem(trunk, label)))

        assert trunk.opening is not None
        opening = cv2.remap(trunk.opening, laid.flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) > 0
        shoulders = form.shoulders(inner, ease)  # over them, any garment follows the body
        chest = shoulders & (np.abs(laid.sideways) < (1.3 if sleeves else 1)) & (along > -0.3)
        mask = np.where(along < ARMPIT - 0.1, chest, laid.mask) & ~opening & ~form.neck

        panels, creases = [], np.zeros(mask.shape, np.float32)
        skin = mask_of(wearer.parse, ARMS)
        for index, arm in enumerate(form.arms):
            station = arm.place.along
            in_front = arm.own & (station > 0.15) & (skin | wearer.parts("arm", "hand") & (arm.limb.depth > 0))
            if not sleeves:
                mask &= ~in_front
                continue
            sleeve = _sleeve(sleeves[index], arm, skin & ~wearer.parts("hand") | inner, ease)
            shows = sleeve.mask & (~mask | grown(in_front, ease + 0.01 * TORSO) | (station < 0.15) & arm.own)
            shows &= (shoulders | (station > 0.1)) & ~(form.neck & (station < 0.3))
            mask &= ~(in_front & ~sleeve.mask)
            over = signed_distance(shows | ~mask & (distance_to(shows) < distance_to(mask)), 2)
            below_armpit = coverage(station - 0.25, 0.15)
            panels.append(replace(sleeve, mask=shows, share=coverage(over, 2 + 0.03 * TORSO * (1 - below_armpit))))
            nearness = np.exp(-np.abs(over + 1) / np.where(over < -1, 0.025 * TORSO, 2))
            creases = np.maximum(creases, below_armpit * nearness)
        whole = np.any([mask, *(panel.mask for panel in panels)], axis=0)
        return [laid, *panels], whole, creases


def _sleeve(panel: Panel, arm: Member, real: Mask, ease: float) -> Laid:
    """`real` is known to be inside it."""
    body = widest(arm.limb.edges, arm.strip.edges(real & arm.own, 0.14 * TORSO))
    body = tidy_edges(body, np.ones(body.shape[1], bool), 0.25, 0.03) + ease * SIDES
    # It hangs from the shoulder, and can stand away from the arm only further down.
    room = np.interp(panel.stations, *ARM) + np.interp(panel.stations, (0.05, 0.4), (0, 0.04))
    panel = replace(panel, half_widths=np.minimum(panel.half_widths, room * TORSO))
    return lay(panel, arm.strip, arm.place, body, (panel.first, arm.end if panel.end > WRIST - 0.2 else panel.end))
