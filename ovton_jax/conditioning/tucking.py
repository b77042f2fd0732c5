"""Tucks a top in, on request or on someone who wears theirs that way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from ovton_jax.conditioning.agnostic_person import AgnosticPerson
from ovton_jax.data.person import waistband_row
from ovton_jax.geometry.frames import box_of
from ovton_jax.geometry.stature import Stature
from ovton_jax.image.fields import closed, distance_to, grown
from ovton_jax.labels import LOWER_CLOTHES, Garment, Mask, Parse, body_parts, mask_of
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.occlusion import depth_outside
from ovton_jax.warping.warped_garment import WarpedGarment

# In torsos below the shoulders.
_LOWEST_WAISTBAND = 0.9  # bottoms that first show lower down are under a hanging top
_LONGEST_TUCKED = 1.15
_LOWEST_HEM = 1.25
_HIDDEN_WAISTBAND = 0.76  # where one is drawn that the old top hid


@dataclass(frozen=True, kw_only=True)
class Tuck:
    """In the working frame."""

    row: float
    ends: tuple[int, int]  # the waistband's first and last column
    hidden: Mask  # where the top's torso cannot show
    torso: float

    @classmethod
    def of(cls, agnostic: AgnosticPerson, worn: Garment, mode: str) -> "Tuck | None":
        """With "auto", only if the old top goes into the bottoms and the new one is not long. A short top never is."""
        row, stature, hem = agnostic.undressed.bottoms_row, Stature.of(agnostic.person), _level(worn, "hem")
        if mode == "no" or (mode == "auto" and hem > stature.row(_LONGEST_TUCKED)):
            return None
        tuck = cls._of_the_old_top(agnostic) if row <= stature.row(_LOWEST_WAISTBAND) else None
        if tuck is None and mode == "yes":
            hidden = _select_below_waistband(agnostic.person, row)
            left, _, right, _ = box_of(hidden & agnostic.person.parts("torso", "thigh"))
            tuck = cls(
                row=_find_waistband_row(agnostic.person, row), ends=(left, right), hidden=hidden, torso=stature.torso
            )
        return tuck if tuck and tuck.row < hem else None

    @classmethod
    def _of_the_old_top(cls, agnostic: AgnosticPerson) -> "Tuck | None":
        person, row, stature = agnostic.person, agnostic.undressed.bottoms_row, Stature.of(agnostic.person)
        torso, lower = stature.torso, mask_of(person.parse, LOWER_CLOTHES)
        waist = mask_of(person.body, body_parts("torso")) & ~agnostic.undressed.in_front & ~lower
        above = person.parse[waist & (np.abs(np.arange(len(waist))[:, None] - row) < 0.1 * torso)]
        if not above.size or np.mean(above == Parse.TOP) < 0.6:  # a bare midriff, a coat or a dress
            return None
        bottoms = closed(lower & ~agnostic.undressed.old, 0.04 * torso)
        first = np.where(bottoms.any(0), bottoms.argmax(0), np.inf)
        columns, near = np.arange(len(first)), np.flatnonzero(np.abs(first - row) < 0.15 * torso)
        # The hips slope away beside the waistband, which is only where the old top goes in.
        band = near[agnostic.undressed.old[(first[near] - 0.03 * torso).astype(int).clip(0), near]]
        if len(band) < 0.2 * torso:
            return None
        curve = median_filter(np.interp(columns, band, first[band]), round(0.1 * torso) + 1)
        # Cloth that goes into a waistband cannot stand out beside it.
        curve -= 1.5 * np.clip(np.maximum(band[0] - columns, columns - band[-1]), 0, 0.12 * torso)
        hidden = np.arange(len(bottoms))[:, None] >= gaussian_filter1d(curve, 0.015 * torso) + 2
        return cls(row=row, ends=(band[0], band[-1]), hidden=hidden, torso=torso)

    def gathered(self, worn: Garment) -> Garment:
        """Some of the spare length stays above the waistband, and the sides draw in to it."""
        points, index, hem = worn.points.copy(), worn.category.indices, _level(worn, "hem")
        length = hem - _level(worn, "chest")
        lift = min(0.2 * (hem - self.row), 0.2 * length)
        points[index("hem_l", "hem", "hem_r"), 1] -= lift
        points[index("waist_l", "waist_r"), 1] -= lift / 2
        sides = index("waist_l", "waist_r", "hem_l", "hem_r")
        points[sides, 0] += 0.6 * np.clip(np.tile(self.ends, 2) - points[sides, 0], -0.1 * length, 0.1 * length)
        return worn.at(points)

    def end_hem(self, worn: Garment) -> Garment:
        """The landmarks of the part that shows."""
        points, hem = worn.points.copy(), worn.category.indices("hem_l", "hem", "hem_r")
        points[hem, 1] = np.minimum(points[hem, 1], self.row)
        return worn.at(points)

    def ended(self, outline: np.ndarray, warped: np.ndarray) -> np.ndarray:
        """The top's `outline`, cut off at the waistband. Only the sleeves, as `warped`, go on past it."""
        to_sleeves = distance_to(self.hidden & (warped > 0.01 * self.torso))
        return np.minimum(outline, np.maximum(depth_outside(self.hidden), 0.04 * self.torso - to_sleeves))


def find_tucked_bottoms(agnostic: AgnosticPerson, mode: str) -> Mask:
    """Where the bottoms show. With "yes", that includes the hips, and with "no" it leaves them to the top."""
    person, undressed = agnostic.person, agnostic.undressed
    bottoms = undressed.bottoms
    if mode != "yes":
        return bottoms & (person.heights > _LOWEST_HEM) if mode == "no" else bottoms
    hips = closed(person.parts("torso", "thigh") | bottoms, 0.15 * person.stature.torso) & ~person.parts(
        "forearm", "hand"
    )
    return bottoms | hips & undressed.erased & _select_below_waistband(person, undressed.bottoms_row)


def tuck_own_top(person: PersonAnalysis) -> PersonAnalysis:
    """Labels the top's tail as bottoms, so that new ones replace it."""
    return person.relabelled(_select_tail(person) & (person.parse == Parse.TOP), person.bottoms)


def tuck_warped_top(top: WarpedGarment, person: PersonAnalysis) -> WarpedGarment:
    return replace(top, outline=np.minimum(top.outline, depth_outside(_select_tail(person))))


def _select_tail(person: PersonAnalysis) -> Mask:
    """What lies below the waistband and is not a sleeve."""
    bottoms_row = waistband_row(mask_of(person.parse, LOWER_CLOTHES), person.body)
    sleeves = grown(person.parts("arm", "hand"), 0.04 * person.stature.torso) & ~person.parts("torso", "thigh")
    return _select_below_waistband(person, bottoms_row) & ~sleeves


def _find_waistband_row(person: PersonAnalysis, bottoms_row: float) -> float:
    return min(bottoms_row, person.stature.row(_HIDDEN_WAISTBAND))


def _select_below_waistband(person: PersonAnalysis, bottoms_row: float) -> Mask:
    """A waistband seen from the front sags in the middle."""
    rows, columns = np.indices(person.parse.shape, sparse=True)
    offsets = np.minimum(np.abs(columns - person.stature.hips[0]) / person.stature.torso, 0.35)
    return rows >= _find_waistband_row(person, bottoms_row) + (0.02 - 0.5 * offsets**2) * person.stature.torso


def _level(top: Garment, name: str) -> float:
    return float(top[f"{name}_l"][1] + top[f"{name}_r"][1]) / 2
