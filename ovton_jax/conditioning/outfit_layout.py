"""O-VITON's shape stage at inference, and the merging of its layout with what the photo keeps."""

import cv2
import numpy as np
from scipy.special import logsumexp

from ovton_jax.conditioning.outfit import Outfit
from ovton_jax.data.slices import shrunk
from ovton_jax.errors import WeightsError
from ovton_jax.geometry.frames import Frame, resample
from ovton_jax.geometry.stature import HIPS, standing_frame
from ovton_jax.image.fields import closed, distance_to, grown, signed_distance, with_nearest_labels
from ovton_jax.inference.networks import Network
from ovton_jax.labels import (
    ARMS,
    GARMENTS,
    LEGS,
    LOWER_CLOTHES,
    SHOES,
    SKIN,
    UPPER_CLOTHES,
    LabelledPhoto,
    LabelMap,
    Mask,
    Parse,
    Size,
    mask_of,
)
from ovton_jax.models.oviton_shape import ShapeNetwork
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.warping.occlusion import forearm_axes, limb_axes

_UNDER_BOTTOMS = (Parse.BACKGROUND, Parse.SOCKS, *LEGS, *SHOES)
_UNDER_A_TOP = (*_UNDER_BOTTOMS, *LOWER_CLOTHES, Parse.NECK, *ARMS)
_COVERS = {
    **dict.fromkeys(LOWER_CLOTHES, _UNDER_BOTTOMS),
    **dict.fromkeys((Parse.TOP, Parse.DRESS), _UNDER_A_TOP),
    Parse.COAT: (*_UNDER_A_TOP, Parse.TOP),
    Parse.HAT: (Parse.BACKGROUND, Parse.HAIR),
}


class ShapeStage:
    def __init__(self, weights: str) -> None:
        self._network = Network(weights, "oviton_shape", ShapeNetwork)

    def __call__(self, wearer: PersonAnalysis, outfit: Outfit) -> LabelMap:
        """The dressed person's layout, on their canvas."""
        frame, person = _standing(wearer, self._network.size)
        logits = self._logits(wearer, outfit, frame, person)
        return _merged(wearer, outfit, _best_allowed(logits, frame.resized(logits.shape[:2]), wearer, outfit))

    def _logits(self, wearer: PersonAnalysis, outfit: Outfit, frame: Frame, person: LabelledPhoto) -> np.ndarray:
        """Slices are encoded one by one, so replacing a class's mask replaces its slice of the code."""
        network = self._network.module
        size = frame.size[0] // network.mask_cell, frame.size[1] // network.mask_cell
        masks = np.zeros((len(network.classes), *size), np.uint8)
        for index, label in enumerate(network.classes):
            mask = outfit.shapes.get(label, (wearer.parse == label) & (label not in outfit.gone))
            if label in (Parse.TOP, Parse.DRESS) and Parse.COAT in outfit.new:  # its sleeves go inside the jacket's
                mask = mask & ~grown(wearer.parts("arm"), 0.04 * TORSO)
            if mask.any():
                masks[index] = shrunk(
                    resample(mask.view(np.uint8), frame.matrix, frame.size, nearest=True, fill=None), size
                )
        if network.uv and person.uv is None:
            raise WeightsError("The oviton_shape weights need UV, which the body weights beside them do not predict.")
        return self._network(masks, person.body, person.uv)


def _standing(wearer: PersonAnalysis, size: Size) -> tuple[Frame, LabelledPhoto]:
    frame = standing_frame(wearer, size)
    return frame, frame.photo(wearer)


def _places(wearer: PersonAnalysis) -> tuple[Mask, ...]:
    """The forearms' axes, and where backdrop, scenery, the neck, arms and legs may be."""
    heights = wearer.heights
    # The part map has gaps under loose cuffs and long skirts, which the joints bridge.
    forearms, shins = (
        forearm_axes(wearer, round(0.08 * TORSO)),
        limb_axes(wearer, "knee", "ankle", round(0.11 * TORSO)),
    )
    core = (signed_distance(wearer.body > 0) > 0.035 * TORSO) | forearms | shins
    arms = grown(wearer.parts("arm", "hand") | forearms, 0.05 * TORSO)
    legs = grown(wearer.parts("thigh", "shin", "foot") | shins, 0.05 * TORSO) & (heights > HIPS + 0.15)
    above = (heights < 0) & ~core & ~grown(wearer.parts("torso", "arm"), 0.04 * TORSO)
    return forearms, ~core, above, (heights < 0.25) & grown(wearer.parts("torso", "head"), 0.02 * TORSO), arms, legs


def _best_allowed(logits: np.ndarray, cells: Frame, wearer: PersonAnalysis, outfit: Outfit) -> LabelMap:
    """The generator's layout, held to the outfit's classes: no limb has a hole, and neither torso nor hips are bare."""
    heights, size = wearer.heights, wearer.frame.size
    forearms, outside, above, neck, arms, legs = _places(wearer)
    # The photo keeps its own head and shoes, so what the generator draws for them counts as the skin beneath.
    scenery = (Parse.BACKGROUND,) if Parse.HAT in outfit.gone else (Parse.BACKGROUND, Parse.HAIR)
    choices: list[tuple[Parse, tuple[Parse, ...], Mask | bool]] = [
        (Parse.BACKGROUND, (Parse.BACKGROUND,), outside),
        (Parse.BACKGROUND, scenery, above),
        (Parse.NECK, (Parse.NECK, Parse.FACE), neck),
        (Parse.LEFT_ARM, (*ARMS, Parse.GLOVE), arms),
        (Parse.LEFT_LEG, (*LEGS, Parse.SOCKS, *SHOES), legs),
        *((label, (label,), _may_show(label, wearer, outfit, forearms)) for label in outfit.shapes),
    ]
    if Parse.HAT in outfit.gone:
        choices.append((Parse.HAIR, (Parse.HAIR,), heights < -0.35))
    best, layout = np.full(size, -np.inf, np.float32), np.zeros(size, np.uint8)
    for label, pooled, allowed in choices:
        logit = cv2.GaussianBlur(logsumexp(logits[..., pooled], -1), (0, 0), 0.7)
        logit = resample(logit, cells.inverse, size, fill=None)
        wins = (logit > best) & allowed
        np.copyto(layout, np.uint8(label), where=wins)
        np.copyto(best, logit, where=wins)

    if outfit.limbs is not None:
        layout = _as_fitted(layout, wearer, outfit, outfit.limbs)
    if Parse.HAT in outfit.new:  # it keeps its shape on any head, and a brim is too thin for the generator
        layout[outfit.shapes[Parse.HAT]] = Parse.HAT

    return _with_whole_limbs(layout, wearer, forearms)


def _as_fitted(layout: LabelMap, wearer: PersonAnalysis, outfit: Outfit, limbs: LabelMap) -> LabelMap:
    """Measured garments and limbs replace the generator's, which keeps the neck and what is uncovered."""
    shoulders = wearer.parts("torso") & (wearer.heights < 0.3)
    layout = np.where(mask_of(layout, (0, *ARMS, *LEGS)) & ~(shoulders & (layout > 0)), limbs, layout)
    for label in (*LOWER_CLOTHES, *UPPER_CLOTHES):
        if label in outfit.fitted:
            layout[outfit.shapes[label] & mask_of(layout, _COVERS[label])] = label
    # No backdrop may show through the trunk or beside the neck.
    gaps = closed((layout > 0) | (wearer.parse == Parse.FACE), 0.05 * TORSO) & (layout == 0)
    layout[gaps & (wearer.heights < 0.1) & grown(wearer.parts("torso", "head"), 0.02 * TORSO)] = Parse.NECK
    holes = (layout == 0) & (gaps | (signed_distance(wearer.body > 0) > 0.05 * TORSO)) & wearer.parts("torso")
    clothes = mask_of(layout, GARMENTS)
    return np.where(holes, with_nearest_labels(layout, clothes), layout)


def _with_whole_limbs(layout: LabelMap, wearer: PersonAnalysis, forearms: Mask) -> LabelMap:
    """Closes holes in sleeves, and gives each limb its side."""
    arms = layout == Parse.LEFT_ARM
    count, islands, statistics, _ = cv2.connectedComponentsWithStats(arms.view(np.uint8))
    attached = np.bincount(islands[forearms | wearer.parts("forearm", "hand")], minlength=count) > 0
    holes = arms & ~(attached | (statistics[:, cv2.CC_STAT_AREA] > 0.06 * TORSO**2))[islands]
    layout = np.where(holes, with_nearest_labels(layout, (layout > 0) & ~arms), layout)
    for (left, right), names in ((ARMS, ("upper_arm", "forearm", "hand")), (LEGS, ("thigh", "shin"))):
        layout[(layout == left) & _nearer_the_right(wearer, names)] = right
    if wearer.area(Parse.SOCKS) > max(4 * wearer.area(*LEGS), 0.08):  # tights carry on upwards
        layout[mask_of(layout, LEGS)] = Parse.SOCKS
    return layout


def _nearer_the_right(wearer: PersonAnalysis, parts: tuple[str, ...]) -> Mask:
    left, right = (distance_to(wearer.parts(*(f"{side}_{name}" for name in parts))) for side in ("left", "right"))
    return right < left


def _may_show(label: Parse, wearer: PersonAnalysis, outfit: Outfit, forearms: Mask) -> Mask | bool:
    """A garment that stays can only grow where one that lay over it has gone, and bottoms only around the body."""
    if label == Parse.TOP and label in outfit.new - outfit.fitted:  # the generator invents sleeves on the background
        return grown((wearer.parse > 0) | wearer.parts("torso"), 0.08 * TORSO)
    if label in outfit.new:
        return outfit.shapes[label] if label in outfit.fitted else True
    free = ~mask_of(wearer.parse, [old for old in outfit.gone if old in _COVERS[label]])
    if label not in LOWER_CLOTHES:
        return free & np.logical_not(outfit.inner_sleeves)
    around_the_body = grown(outfit.shapes[label], 0.06 * TORSO) | wearer.parts("torso")
    return free & around_the_body & ~(forearms | wearer.parts("forearm", "hand"))


def _merged(wearer: PersonAnalysis, outfit: Outfit, generated: LabelMap) -> LabelMap:
    """The photo's own classes stay, unless they are taken off or a new garment covers them."""
    old = wearer.parse
    layout = np.where(outfit.removed | outfit.erased & (old == Parse.BACKGROUND), generated, old)
    if outfit.limbs is not None:  # a limb is whole, even where the parser saw a gap in the old garment
        gaps = (outfit.limbs > 0) & (old == Parse.BACKGROUND) & closed(outfit.erased | (old > 0), 0.1 * TORSO)
        layout = np.where(gaps & grown(outfit.erased, 0.15 * TORSO), generated, layout)
    hands = mask_of(old, (*SKIN, Parse.GLOVE)) & grown(wearer.parts("hand"), 0.02 * TORSO)
    # A sleeve a little narrower than the real arm would leave a sliver of it, so it spreads over what it covers.
    spread = np.where(grown(generated > 0, 0.12 * TORSO), with_nearest_labels(generated, generated > 0), 0)
    drawn = np.where(
        grown(mask_of(old, _UNDER_A_TOP[1:]) | (old == Parse.TOP), 0.012 * TORSO) & ~outfit.erased, spread, generated
    )
    drawn = np.where(mask_of(generated, tuple(outfit.fitted)) | mask_of(drawn, tuple(outfit.fitted)), generated, drawn)
    for label in outfit.new:
        covering = (drawn == label) & mask_of(old, _COVERS[label]) & ~hands & ~outfit.removed
        layout[covering & ~_slivers(covering, mask_of(old, (*ARMS, *LEGS, Parse.SOCKS)) & ~outfit.removed)] = label
    if Parse.HAT in outfit.new:
        forehead = (old == Parse.FACE) & (np.arange(len(old))[:, None] < wearer.joints[0, 1] - 0.13 * TORSO)
        layout[forehead & outfit.shapes[Parse.HAT]] = Parse.HAT
    return layout * (wearer.on_photo & ~outfit.carried)


def _slivers(covering: Mask, limbs: Mask) -> Mask:
    """Where a garment only grazes a real limb, which then keeps its own outline."""
    covered, whole = (
        cv2.blur(mask.astype(np.float32), (round(0.2 * TORSO),) * 2) for mask in (covering & limbs, limbs)
    )
    return limbs & (covered < 0.4 * whole)
