"""The arms beneath the old top's sleeves, for KP-VTON."""

from dataclasses import dataclass

import numpy as np

from ovton_jax.conditioning.undress import Undressed
from ovton_jax.geometry.stature import ELBOW, WRIST, Stature
from ovton_jax.image.colours import commoner_in
from ovton_jax.image.fields import coverage, distance_to, grown, signed_distance, with_nearest_labels
from ovton_jax.labels import ARMS, LabelMap, Mask, Parse, body_parts, joint_pair, mask_of
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.limbs import ARM, Limb, build_of, slim_edges
from ovton_jax.warping.strips import Strip

_PARTS = ("upper_arm", "forearm", "hand")


@dataclass(frozen=True, kw_only=True)
class BareArms:
    """In the working frame."""

    body: LabelMap  # the part map, without the sleeves' bulk
    depth: np.ndarray  # signed distance to the arms' edges
    say: np.ndarray  # from 0 to 1: how far that decides where there is skin
    shading: np.ndarray  # a gain

    @classmethod
    def of(cls, person: PersonAnalysis, undressed: Undressed) -> "BareArms":
        body, size, torso = person.body.copy(), person.body.shape, Stature.of(person).torso
        parts = [mask_of(body, body_parts(*(f"{side}_{name}" for name in _PARTS))) for side in ("left", "right")]
        to_arms = [distance_to(part) for part in parts]
        to_trunk = distance_to(mask_of(body, body_parts("torso", "thigh", "head")))
        skin = _true_arms(person, undressed, torso)
        real = signed_distance(skin, 2) + 1
        redrawable = ~skin & ~grown(mask_of(body, body_parts("hand")), 2)
        depth, say, shading = np.full(size, -torso, np.float32), np.zeros(size, np.float32), np.ones(size, np.float32)
        limbs = {
            side: _fitted(person, skin & ~undressed.erased, side, (to_own <= to_other) & (to_own < 0.1 * torso))
            for side, (to_own, to_other) in enumerate((to_arms, to_arms[::-1]))
            if (parts[side] & undressed.old).any()
        }
        for side, limb in limbs.items():
            part, to_own, to_other = parts[side], to_arms[side], to_arms[1 - side]
            # An arm may be behind the trunk, which the joints do not tell.
            in_front = np.maximum(to_trunk - 1, 0.015 * torso - to_own)
            # No slit may open between the two. On its outer side, the parser's arm flares at a cuff.
            joined = np.maximum(limb.depth, 0.03 * torso + np.minimum(limb.depth, 0) - to_trunk)
            shows = np.min([joined, 2 * in_front, torso * (WRIST + 0.08 - limb.along)], axis=0)
            shows = np.maximum(shows, np.minimum(real, np.maximum(0.05 * torso - to_trunk, -0.1 * torso - limb.depth)))

            # The try-on module knows better how an arm joins the shoulder and the hand.
            weight = coverage(limb.along - 0.12, 0.2) * coverage(WRIST - 0.06 - limb.along, 0.08)
            weight *= coverage(0.16 * torso - np.minimum(to_own, -limb.depth), 0.04 * torso)
            weight *= coverage(in_front, 4) * (to_own <= to_other)
            shading = np.where(shows > depth, 1 + weight * (limb.shading(ELBOW) - 1), shading)
            depth, say = np.maximum(depth, shows), np.maximum(say, weight)
            # By degrees, since a sleeve that covers the arm would show any step.
            edge = weight * shows + (1 - weight) * signed_distance(part)
            redrawn = redrawable & (weight > 0) & (part | (body == 0) & undressed.erased)
            body[redrawn] = (with_nearest_labels(person.body, part) * (edge > 0))[redrawn]
        return cls(body=body, depth=depth, say=say, shading=shading)


def _true_arms(person: PersonAnalysis, undressed: Undressed, torso: float) -> Mask:
    """The parse takes in a rim of backdrop, which would show as a ledge where a made-up arm joins."""
    arms = mask_of(person.parse, ARMS) & ~undressed.old
    depth = signed_distance(arms)
    around = (person.parse == Parse.BACKGROUND) & (depth < -0.02 * torso) & (depth > -0.1 * torso)
    return arms & ((depth > 0.03 * torso) | ~commoner_in(person.image, around, depth > 0.03 * torso, 4))


def _fitted(person: PersonAnalysis, skin: Mask, side: int, own: Mask) -> Limb:
    joints = [person.joints[joint_pair(name)[side], :2] for name in ("shoulder", "elbow", "wrist")]
    strip, torso = Strip.through(joints, (0, ELBOW, WRIST)), Stature.of(person).torso
    place = strip.coordinates(own.shape)
    slim = slim_edges(strip, ARM, torso * build_of(person))
    return Limb.fitted(strip, place, slim, own & (person.parse > 0), own & skin & (place.along < WRIST + 0.06))
