"""A dress form: the wearer's body as it is beneath their clothes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ovton_jax.geometry.stature import ANKLES, ARMPIT, ELBOW, HIPS, KNEES, WAIST, WRIST
from ovton_jax.image.fields import closed, grown, signed_distance
from ovton_jax.labels import ARMS, LEGS, SHOES, LabelMap, Mask, Parse, joint_pair, mask_of
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.limbs import ARM, LEG, Limb, build_of, slim_edges
from ovton_jax.warping.skeleton import skeleton_of
from ovton_jax.warping.strips import SIDES, Coordinates, Strip, tidy_edges, widest

_TRUNK = (0.0, ARMPIT, WAIST, HIPS, KNEES), (0.27, 0.26, 0.22, 0.29, 0.22)


@dataclass(frozen=True, kw_only=True)
class Member:
    """An arm or a leg."""

    strip: Strip
    place: Coordinates
    limb: Limb
    own: Mask  # the pixels that are this one's, not the other's
    end: float  # the station at which the hand or foot shows

    @property
    def mask(self) -> Mask:
        return (self.limb.depth > 0) & (self.place.along < self.end + 0.07)


@dataclass(frozen=True, kw_only=True)
class BareLimbs:
    labels: LabelMap  # without their sides
    depth: np.ndarray  # signed distance
    shading: np.ndarray  # a gain


class Form:
    def __init__(self, wearer: PersonAnalysis) -> None:
        self.wearer, skeleton, size = wearer, skeleton_of(wearer), wearer.frame.size
        self.trunk = skeleton.trunk
        along, across = self.trunk.coordinates(size)
        # Necklines follow the tilt of the shoulders, and hems that of the hips.
        tilts = [
            _slope(wearer.joints[joint_pair(name), :2]) - _slope(self.trunk.points(np.array([at]), SIDES[:, 0])[0])
            for name, at in (("shoulder", 0), ("hip", HIPS))
        ]
        self.place = Coordinates(along - np.interp(along, (0, HIPS), tilts).astype(np.float32) * across / TORSO, across)

        self._scale = TORSO * build_of(wearer)
        self.arms = [self._arm(strip, own) for strip, own in zip(skeleton.arms, skeleton.on_arms, strict=True)]
        places = [leg.coordinates(size) for leg in skeleton.legs]
        on_left = np.abs(places[0].across) < np.abs(places[1].across)
        self.legs = [self._leg(*each) for each in zip(skeleton.legs, places, (on_left, ~on_left), strict=True)]

    def _arm(self, strip: Strip, own: Mask) -> Member:
        wearer, place = self.wearer, strip.coordinates(own.shape)
        skin, hand = own & mask_of(wearer.parse, (*ARMS, Parse.GLOVE)), wearer.parts("hand")
        limb = Limb.fitted(strip, place, slim_edges(strip, ARM, self._scale), wearer.parse > 0, skin & ~hand)
        stations = place.along[skin & hand]
        end = (
            float(np.clip(np.quantile(stations, 0.05), WRIST - 0.1, WRIST + 0.15))
            if stations.size > 200
            else WRIST + 0.1
        )
        return Member(strip=strip, place=place, limb=limb, own=own, end=end)

    def _leg(self, strip: Strip, place: Coordinates, own: Mask) -> Member:
        parse = self.wearer.parse
        skin = mask_of(parse, (*LEGS, Parse.SOCKS))
        limb = Limb.fitted(strip, place, slim_edges(strip, LEG, self._scale), parse > 0, skin & own)
        # A foot shows lower than the ankle if long trousers lay on it.
        foot = (skin | mask_of(parse, SHOES)) & (np.abs(place.across) < 0.1 * TORSO) & (place.along > ANKLES - 0.1)
        end = np.clip(np.quantile(place.along[foot], 0.1), ANKLES, ANKLES + 0.25) if foot.any() else ANKLES + 0.1
        return Member(strip=strip, place=place, limb=limb, own=own, end=float(end))

    def trunk_edges(self, worn: Mask | None = None, steady: float = 0) -> np.ndarray:
        """Around the torso, both legs and what is `worn` there. Above station `steady` they run straight."""
        strip, wearer = self.trunk, self.wearer
        slim = slim_edges(strip, _TRUNK, TORSO)
        found = strip.edges(wearer.parts("torso", "thigh"), 0.5 * TORSO)
        legs = (self.legs[0].mask | self.legs[1].mask | mask_of(wearer.parse, LEGS)) & (wearer.heights > HIPS)
        edges = widest(slim * np.clip(np.nan_to_num(found / slim, nan=1), 0.85, 1.3), strip.edges(legs, TORSO))
        if worn is not None:
            edges = widest(edges, strip.edges(worn, 0.47 * TORSO))
        return tidy_edges(edges, strip.stations > steady, 0.6, 0.05)

    @cached_property
    def neck(self) -> Mask:
        """What even a crew neck leaves bare."""
        along, across = self.place
        face = across[mask_of(self.wearer.parse, (Parse.FACE, Parse.NECK)) & (along > -0.4) & (along < -0.15)]
        middle = np.clip(np.median(face), -0.1 * TORSO, 0.1 * TORSO) / 2 if face.size else 0
        return along < -0.13 - 0.1 * (np.abs(across - middle) / (0.135 * TORSO)) ** 2.5

    @cached_property
    def below_shoulder_line(self) -> Mask:
        """The line is high at the neck, and slopes down to each shoulder's tip. Raised arms count as below it."""
        wearer, (along, across) = self.wearer, self.place
        half_span = max(float(np.ptp(wearer.joints[joint_pair("shoulder"), 0])) / 2, 0.2 * TORSO)
        line = np.interp(np.abs(across) / half_span, (0.25, 0.45, 1, 1.3), (-0.3, -0.2, -0.1, -0.02))
        raised = np.any([arm.own & (arm.place.along > 0.15) for arm in self.arms], axis=0) & (along < -0.1)
        return (along > line) | grown(raised & wearer.parts("arm", "hand"), 0.03 * TORSO)

    def shoulders(self, worn: Mask, ease: float) -> Mask:
        """The chest, shoulders and upper arms, with room for what is `worn` on them."""
        wearer = self.wearer
        arms = np.any([arm.mask & (arm.place.along < ARMPIT) for arm in self.arms], axis=0)
        real = worn | mask_of(wearer.parse, (Parse.NECK, *ARMS)) & ~wearer.parts("forearm", "hand", "head")
        body = closed(wearer.parts("torso") | arms, 0.25 * TORSO) & self.below_shoulder_line
        body &= (wearer.parse > 0) | (self.place.along > 0.1)
        return signed_distance(body | real, 0.025 * TORSO) > -ease * np.interp(self.place.along, (-0.2, 0), (0.3, 1))

    def bare_limbs(self) -> BareLimbs:
        size, trunk = self.wearer.frame.size, self.wearer.parts("torso", "thigh")
        labels, shading = np.zeros(size, np.uint8), np.ones(size, np.float32)
        best = np.full(size, -0.04 * TORSO, np.float32)
        legs = [(leg, Parse.LEFT_LEG, KNEES, leg.place.along > HIPS) for leg in self.legs]
        arms = [
            (arm, Parse.LEFT_ARM, ELBOW, self.below_shoulder_line & (grown(arm.own, 0.03 * TORSO) | ~trunk))
            for arm in self.arms
        ]
        for member, label, joint, shows in legs + arms:
            inside, depth = member.mask & shows, member.limb.depth
            wins = shows & (depth > best) | inside & (labels != label)
            labels[inside], best[wins], shading[wins] = label, depth[wins], member.limb.shading(joint)[wins]
        return BareLimbs(labels=labels, depth=best, shading=shading)


def build_form(wearer: PersonAnalysis) -> tuple[Form, BareLimbs]:
    form = Form(wearer)
    return form, form.bare_limbs()


def _slope(pair: np.ndarray) -> float:
    across, down = pair[np.argmax(pair[:, 0])] - pair[np.argmin(pair[:, 0])]
    return float(np.clip(down / max(across, 1), -0.25, 0.25))
