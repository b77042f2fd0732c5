"""A person without their top, as KP-VTON's stages need them."""

from dataclasses import dataclass, replace

import numpy as np

from ovton_jax.conditioning.bare_arms import BareArms
from ovton_jax.conditioning.undress import OLD_TOP, Undressed, undress
from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.labels import HEAD, LabelMap, Parse, mask_of
from ovton_jax.landmarks.fit_figure import Figure
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.occlusion import ArmMasks, find_arm_masks


@dataclass(frozen=True, kw_only=True, eq=False)
class AgnosticPerson:
    """It does not depend on the new top. All but `figure` are in the person's frame."""

    person: PersonAnalysis
    original_part_map: LabelMap  # `person`'s has the arms without the sleeves' bulk
    figure: Figure
    undressed: Undressed
    arms: BareArms
    arm_masks: ArmMasks


def build_agnostic_person(person: PersonAnalysis) -> AgnosticPerson:
    figure = Figure.of(person.parse, person.body, person.joints)
    if figure is None:
        raise InputError(
            "The person's torso does not show: use a photo from the head to the hips.",
            code=ErrorCode.TORSO_HIDDEN,
            slot="person",
        )
    undressed = undress(person, person.reading.parse.probability(person.frame, OLD_TOP), person.on_photo)
    arms, not_hair = BareArms.of(person, undressed), mask_of(person.parse, HEAD) & undressed.erased
    bare = replace(person, parse=np.where(not_hair, np.uint8(Parse.TOP), person.parse), body=arms.body)
    return AgnosticPerson(
        person=bare,
        original_part_map=person.body,
        figure=figure,
        undressed=undressed,
        arms=arms,
        arm_masks=find_arm_masks(bare),
    )
