"""Reconciles a predicted segmentation map with the pixels that the photo keeps."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from ovton_jax.conditioning.agnostic_person import AgnosticPerson
from ovton_jax.image.fields import grown, signed_distance, with_nearest_labels
from ovton_jax.labels import ARMS, LabelMap, Mask, RenderClass, joint_pair, mask_of
from ovton_jax.warping.occlusion import forearm_axes

_BODY_CLASSES = (RenderClass.SKIN, RenderClass.UPPER, RenderClass.LOWER)


@dataclass(frozen=True, kw_only=True)
class TopLayout:
    """Signed distances in the working frame. The skin and the bottoms carry on beneath the top."""

    top: Float[np.ndarray, "height width"]
    skin: Float[np.ndarray, "height width"]
    bottoms: Float[np.ndarray, "height width"]

    def classify_beneath(self) -> LabelMap:
        """The `RenderClass` ids without the top."""
        return np.select([self.skin > 0, self.bottoms > 0], np.uint8([RenderClass.SKIN, RenderClass.LOWER]))


def build_top_layout(agnostic: AgnosticPerson, classes: LabelMap, wrists: Mask) -> TopLayout:
    """`classes` holds the learned warp's `RenderClass` ids. `wrists` joins each forearm to its hand."""
    undressed, arms, smoothing = agnostic.undressed, agnostic.arms, len(classes) / 250
    body = mask_of(classes, _BODY_CLASSES)
    # No part of the body becomes background, and no sliver of a real arm shows beside a sleeve.
    classes = np.where((undressed.skin | wrists) & ~body, with_nearest_labels(classes, body), classes)
    top = classes == RenderClass.UPPER
    beneath = with_nearest_labels(classes, ~top)
    skin = signed_distance((beneath == RenderClass.SKIN) | wrists, smoothing)
    return TopLayout(
        top=signed_distance(top),
        skin=skin + arms.say * (arms.depth - skin),  # the network cannot see how wide the real arms are
        bottoms=signed_distance(beneath == RenderClass.LOWER, smoothing),
    )


def find_wrists(agnostic: AgnosticPerson) -> Mask:
    """Each forearm's axis, continued to the hand that shows. A loose cuff leaves a gap in the part map there."""
    person = agnostic.person
    height, lines = len(person.image), np.zeros(person.parse.shape, np.uint8)
    skin_points = np.argwhere(agnostic.undressed.skin & mask_of(person.parse, ARMS))[:, ::-1]
    for wrist in person.joints[joint_pair("wrist"), :2] if len(skin_points) else ():
        distances = np.linalg.norm(skin_points - wrist, axis=1)
        if distances.min() < 0.12 * height:
            hand = skin_points[distances < distances.min() + 0.02 * height].mean(0)
            cv2.polylines(lines, [np.array([wrist, hand], np.int32)], False, (1,), height // 36)
    return (forearm_axes(person, height // 32) | (lines > 0)) & grown(person.parts("hand"), 0.08 * height)
