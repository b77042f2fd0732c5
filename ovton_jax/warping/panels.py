"""Cuts a reference garment into panels, and unrolls each into a rectangle of cloth with nothing hidden."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing, grey_opening

from ovton_jax.geometry.stature import ARMPIT, WAIST
from ovton_jax.image.colours import commoner_in
from ovton_jax.image.fields import coverage, distance_to, grown, in_colour, signed_distance, smooth_fill, tiled_fill
from ovton_jax.labels import ARMS, LEGS, LOWER_CLOTHES, SKIN, Mask, Parse, Picture, mask_of
from ovton_jax.landmarks.pieces import neck_opening
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import TORSO
from ovton_jax.warping.skeleton import Skeleton, flat_legs, flat_skeleton, skeleton_of
from ovton_jax.warping.strips import STEP, Strip, tidy_edges

COLLAR = -0.35  # where the trunk's panel starts
SPREAD = 1.5  # a panel's rectangle runs this far past its edges, which are at -1 and 1
_COLUMNS = np.linspace(-SPREAD, SPREAD, 192)
_SHORT_SLEEVE = 0.3  # where a jacket hides the sleeves


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Rows run from station `first` to `last`, and columns from -SPREAD to SPREAD."""

    cloth: Picture
    first: float
    last: float
    stations: np.ndarray
    half_widths: np.ndarray  # at each station, in canvas pixels
    hem: np.ndarray  # the station at which the cloth ends, for evenly spaced columns
    seen: float  # the share of it that the photo shows
    flat: bool  # it was not worn
    opening: np.ndarray | None = None  # signed distance to a neckline, armhole or open front

    @property
    def end(self) -> float:
        return float(np.median(self.hem))

    def mirrored(self) -> "Panel":
        return replace(self, cloth=np.ascontiguousarray(self.cloth[:, ::-1]), hem=self.hem[::-1])


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """A garment's panels. Pairs have the viewer's left first."""

    trunk: Panel | None = None
    sleeves: tuple[Panel, ...] = ()
    legs: tuple[Panel, ...] = ()


class _Cutter:
    def __init__(self, reference: GarmentAnalysis, detail: float) -> None:
        self.reference, self.worn = reference, reference.wearer is not None
        self._detail = detail
        self._picture = reference.frame.resized([round(side * self._detail) for side in reference.frame.size]).picture(
            reference.photo
        )
        self._sure = _surely_cloth(reference)
        self._plain = np.median(reference.image[self._sure], axis=0).astype(np.float32)

    def panel(
        self, strip: Strip, whole: Mask, own: Mask | bool, first: float, steady: float, reach: float
    ) -> tuple[Panel, np.ndarray] | None:
        """`whole` is the panel's shape and `own` where it shows. Its width holds from station `steady` upwards.

        Also returns where each of its pixels lies on the canvas.
        """
        edges, stations = strip.edges(whole, reach * TORSO), strip.stations
        widths = np.nan_to_num(edges[1] - edges[0]) * (stations > first)
        if widths.max() < 0.03 * TORSO:
            return None
        end = stations[widths > 0.35 * np.quantile(widths[widths > 0], 0.6)][-1]
        trusted = (stations >= min(steady, end - 0.12)) & (stations < end - 0.04) & (widths > 0)
        edges = tidy_edges(edges, trusted if trusted.any() else widths > 0, 0.4 if self.worn else 0.1, 0.05)
        middles, half_widths = edges.mean(0), np.maximum(np.diff(edges, axis=0)[0] / 2, 0.02 * TORSO)

        rows = strip.unrolled(whole, middles[:, None] + half_widths[:, None] * _COLUMNS.clip(-0.8, 0.8))
        hem = np.where(rows.any(0), stations[::-1][rows[::-1].argmax(0)], end)
        hem = grey_closing(hem, 61 if self.worn else 15, mode="nearest")
        usual = min(float(np.median(hem)), end + 0.02)
        hem = gaussian_filter1d(hem.clip(usual - (0.04 if self.worn else 0.1), usual + 0.06), 6, mode="nearest")

        last, scale = max(float(hem.max()), first) + 0.05, TORSO * self._detail
        along = np.linspace(first, last, round((last - first) * scale))
        middle, half = (np.interp(along, stations, values)[:, None] for values in (middles, half_widths))
        points = strip.points(
            along, middle + half * np.linspace(-SPREAD, SPREAD, round(2 * SPREAD * half.max() * self._detail))
        )
        cloth = cv2.remap(self._picture, points * np.float32(self._detail) - 0.5, None, cv2.INTER_CUBIC)
        known = _sampled(self._sure & own, points)
        seen = known.sum() / max(_sampled(whole, points).sum(), 1)
        half_widths = _without_lumps(half_widths, stations, end)
        cloth = _filled_in(cloth, known, scale, self._plain)
        panel = Panel(
            cloth=cloth,
            first=first,
            last=last,
            stations=stations,
            half_widths=half_widths,
            hem=hem,
            seen=seen,
            flat=not self.worn,
        )
        return panel, points


def cut_pattern(reference: GarmentAnalysis, detail: float) -> Pattern:
    """`detail` is how many of the panels' pixels there are to one of the canvas's."""
    cutter, wearer, shape = _Cutter(reference, detail), reference.wearer, reference.shape
    if reference.label == Parse.TROUSERS:
        return _trousers(cutter)
    skeleton = _skeleton(reference)
    on_arms = np.any([np.zeros_like(shape), *skeleton.on_arms], axis=0)
    if reference.label == Parse.SKIRT:
        first = _first_station(skeleton.trunk, shape)
        cut = cutter.panel(skeleton.trunk, shape, True, first, first + 0.05, 1.1)
        return Pattern(trunk=cut[0] if cut else None)
    heights = ((np.arange(len(shape)) - reference.anchor[1]) / TORSO + 0.5)[:, None]
    cut = cutter.panel(skeleton.trunk, shape & ~on_arms, ~on_arms | (heights < 0.15), COLLAR, ARMPIT + 0.05, 1.1)
    if cut is None:
        return Pattern()
    trunk, points = cut
    sleeves = _sleeves(cutter, skeleton, trunk)
    opening = _sampled(_opening(reference, heights, sleeveless=not sleeves), points)
    if wearer and reference.label != Parse.COAT:  # a photo from one side shows only half of a neckline
        opening = _symmetric(opening, centred=bool(sleeves))
    return Pattern(trunk=replace(trunk, opening=signed_distance(opening, len(opening) / 150)), sleeves=sleeves)


def _skeleton(reference: GarmentAnalysis) -> Skeleton:
    if reference.wearer:
        return skeleton_of(reference.wearer)
    return flat_skeleton(reference.shape, reference.landmarks, reference.anchor[1] - TORSO / 2)


def _legs(reference: GarmentAnalysis) -> tuple[Skeleton, Mask]:
    """Also the pixels that are the left one's."""
    if not reference.wearer:
        return flat_legs(reference.shape)
    skeleton = skeleton_of(reference.wearer)
    return skeleton, np.less(*(np.abs(leg.coordinates(reference.shape.shape)[1]) for leg in skeleton.legs))


def _without_lumps(half_widths: np.ndarray, stations: np.ndarray, end: float) -> np.ndarray:
    """A hem that curves or slants seems to narrow, and a bag or an arm seems to swell the cloth."""
    near_hem = stations > end - 0.2
    held = np.where(near_hem, np.maximum.accumulate(half_widths * near_hem), half_widths)
    return gaussian_filter1d(grey_opening(held, round(0.35 / STEP), mode="nearest"), 0.08 / STEP, mode="nearest")


def _first_station(strip: Strip, mask: Mask) -> float:
    widths = np.nan_to_num(np.diff(strip.edges(mask, TORSO), axis=0)[0])
    return float(np.clip(strip.stations[np.argmax(widths > min(0.6 * widths.max(), 0.3 * TORSO))], WAIST - 0.1, 0.95))


def _trousers(cutter: _Cutter) -> Pattern:
    reference = cutter.reference
    skeleton, on_left = _legs(reference)
    first = _first_station(skeleton.trunk, reference.shape)
    cuts = [
        cutter.panel(leg, reference.shape & own, own, first, first + 0.05, 0.5)
        for leg, own in zip(skeleton.legs, (on_left, ~on_left), strict=True)
    ]
    return Pattern(legs=_as_a_pair([cut[0] for cut in cuts if cut], len(cuts), cuts[0] is None))


def _as_a_pair(panels: list[Panel], count: int, starts_on_the_right: bool) -> tuple[Panel, ...]:
    """A panel that is missing, mostly hidden or cut short is replaced by the other's mirror image."""
    if len(panels) < count:
        pair = [*panels, *(panel.mirrored() for panel in panels)]
        return tuple(pair[::-1] if starts_on_the_right else pair)
    better = max(panels, key=lambda panel: panel.seen * (panel.end - panel.first) ** 2)
    return tuple(
        better.mirrored()
        if panel is not better and (panel.seen < 0.6 * better.seen or panel.end < better.end - 0.15)
        else panel
        for panel in panels
    )


def _sleeves(cutter: _Cutter, skeleton: Skeleton, trunk: Panel) -> tuple[Panel, ...]:
    reference = cutter.reference
    cuts = [
        cutter.panel(arm, _sleeve_shape(reference, arm, own), own, -0.2, 0.2, 0.25)
        for arm, own in zip(skeleton.arms, skeleton.on_arms, strict=True)
    ]
    panels = [cut[0] if cut and cut[0].end > 0.06 else None for cut in cuts]
    if reference.wearer:
        upper_arms = reference.parse[reference.wearer.parts("upper_arm")]
        own, bare = np.mean(upper_arms == reference.label), np.isin(upper_arms, ARMS).mean()
        if own < 0.15 and bare > 0.3:
            return ()
        if own < 0.25 and bare <= 0.3:  # they are hidden, so they are made of the trunk's cloth
            height, width = trunk.cloth.shape[:2]
            cloth = np.ascontiguousarray(trunk.cloth[height // 2 :, : width // 3])
            hidden = replace(
                trunk, cloth=cloth, first=-0.2, last=_SHORT_SLEEVE + 0.1, half_widths=0 * trunk.half_widths
            )
            hidden = replace(hidden, hem=np.full(2, _SHORT_SLEEVE))
            return hidden, hidden.mirrored()
    found = [panel for panel in panels if panel]
    return _as_a_pair(found, 2, panels[0] is None) if found else ()


def _sleeve_shape(reference: GarmentAnalysis, arm: Strip, own: Mask) -> Mask:
    """Below where the arm is first bare, cloth beside it is the trunk's."""
    skin = arm.unrolled(mask_of(reference.parse, ARMS) & own, TORSO * np.linspace(-0.06, 0.06, 9))
    bare = arm.stations[(skin.mean(1) > 0.6) & (arm.stations > 0)]
    return reference.visible & own & (arm.coordinates(own.shape).along < bare[0] + 0.02 if bare.size else True)


def _opening(reference: GarmentAnalysis, heights: np.ndarray, *, sleeveless: bool) -> Mask:
    """Where the garment leaves the trunk uncovered, above its hem."""
    wearer, garment, upper = reference.wearer, reference.landmarks, heights < ARMPIT + 0.1
    if wearer is None:
        neck = (
            neck_opening(garment, reference.shape.shape)
            if garment and "neck_l" in garment.category.landmarks
            else False
        )
        return np.asarray(neck | ~reference.shape & upper & sleeveless)
    skin = mask_of(reference.parse, SKIN if sleeveless else (Parse.NECK, Parse.FACE)) & ~wearer.parts("forearm", "hand")
    opening = np.logical_or.accumulate((skin & upper)[::-1], axis=0)[::-1]
    if reference.label == Parse.COAT:
        beneath = mask_of(reference.parse, (Parse.TOP, Parse.SCARF, Parse.NECK, *LOWER_CLOTHES, *LEGS))
        opening |= beneath & ~wearer.parts("arm")
    return opening


def _symmetric(opening: Mask, *, centred: bool) -> Mask:
    if centred and opening.any():
        opening = np.roll(opening, round(opening.shape[1] / 2 - np.nonzero(opening)[1].mean()), axis=1)
    distance = signed_distance(opening)
    return distance + distance[:, ::-1] > 0


def _sampled(mask: Mask, points: np.ndarray) -> Mask:
    return cv2.remap(mask.view(np.uint8), points - 0.5, None, cv2.INTER_NEAREST) > 0


def _surely_cloth(reference: GarmentAnalysis) -> Mask:
    """What shows of it without its rim, and without colours near the rim that the cloth further in does not have."""
    picture, mask, rim = reference.image, reference.visible, (0.018 if reference.wearer else 0.01) * TORSO
    depth = distance_to(~mask)
    rim = min(rim, 0.4 * float(depth.max()))
    inner = depth > min(3.5 * rim, 0.6 * float(depth.max()))
    foreign = commoner_in(picture, grown(mask, 3 * rim) & ~mask, inner, 12)
    return inner | (depth > rim) & ~grown(foreign & mask & ~inner, rim / 2)


def _filled_in(cloth: Picture, known: Mask, torso: float, plain: np.ndarray) -> Picture:
    """Carries the cloth on behind whatever hid it. An all-over pattern is repeated; a lone motif fades out."""
    if known.sum() < (0.04 * torso) ** 2:
        return np.broadcast_to(plain.astype(np.uint8), cloth.shape).copy()
    small = tuple(max(2, round(side * 24 / torso)) for side in known.shape[::-1])
    weight = cv2.resize(known.astype(np.float32), small, interpolation=cv2.INTER_AREA)
    sums = cv2.resize(cloth * in_colour(known.astype(np.float32)), small, interpolation=cv2.INTER_AREA)
    means = sums / np.maximum(weight, 1e-3)[..., None]
    broad = cv2.resize(
        cv2.GaussianBlur(smooth_fill(means, weight), (0, 0), 1), known.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    fine = cloth - broad
    # In an all-over pattern the typical patch is about as busy as the busiest.
    busy = cv2.resize(np.abs(fine).mean(-1) * known, small, interpolation=cv2.INTER_AREA) / np.maximum(weight, 1e-3)
    typical, busiest = np.quantile(busy[weight >= 0.7 * weight.max()], (0.3, 0.9))
    evenness = np.interp(typical / (busiest + 1), (0.15, 0.4), (0.1, 1))
    far = coverage(distance_to(known) / torso - 0.07, 0.1)
    far = in_colour(far)
    broad += 0.7 * far * (plain - broad)
    return (
        (broad + tiled_fill(fine, known) * (1 - far * np.float32(1 - evenness))).round().clip(0, 255).astype(np.uint8)
    )
