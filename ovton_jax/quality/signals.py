"""Measures of one edit that bear on its quality. Areas are fractions of the new garments' or the old ones' area."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.colours import commoner_in
from ovton_jax.image.fields import grown
from ovton_jax.image.overlays import on_grey
from ovton_jax.labels import HEAD, SKIN, Mask, Parse, Picture, RenderClass, mask_of, move_points
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.rendering.edits import Edit

type Signals = dict[str, float]
# Patch features on a grid over the image, or None if the weights have no backbone.
type FeatureExtractor = Callable[[Picture], np.ndarray | None]

_FEATURE_SIZE = (256, 192)  # a quarter of the parser's patches, so that scoring adds little time
_TORSO_PIXELS = 96  # the scale at which masks are measured
_MIN_COLOUR_RATIO = 30  # by which a remnant's colour is commoner in the old garment than in the rest of the image


@dataclass(frozen=True)
class Measures:
    """`patches` are the new garments' unit feature vectors, and `patch_centres` their (x, y) in the photo."""

    signals: Signals
    patches: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    patch_centres: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))


def measure_edit(
    edit: Edit, extract_features: FeatureExtractor, get_reference: Callable[[GarmentAnalysis], np.ndarray | None]
) -> Measures:
    """Without a backbone or a new garment, there are no patches and no `likeness`.

    That is the least similar garment's mean cosine from each worn patch to the nearest patch of its reference.
    """
    signals = {name: float(value) for name, value in _measure_masks(edit).items()}
    visible = {garment: mask for garment, mask in edit.visible.items() if mask.any()}
    if not visible:
        return Measures(signals)
    union, person_frame = np.any([*visible.values()], axis=0), edit.person.frame
    frame = Frame.around(box_of(union), _FEATURE_SIZE, margin=0.1)
    if (features := extract_features(frame.picture(person_frame.picture(edit.rendered.image)))) is None:
        return Measures(signals)
    pairs = [
        _select_patches(features, mask, frame)[0] @ np.transpose(get_reference(key)) for key, mask in visible.items()
    ]
    signals["likeness"] = float(min(cosines.max(1).mean() for cosines in pairs))
    patches, centres = _select_patches(features, union, frame)
    return Measures(signals, patches, move_points(centres, person_frame.inverse))


def _measure_masks(edit: Edit) -> Signals:
    person, rendered = edit.person, edit.rendered
    whole, torso = Frame.whole(person.frame.size), _TORSO_PIXELS
    frame = Frame.shrunk(whole.size, round(max(whole.size) * torso / person.stature.torso))

    def shrink_labels(labels: np.ndarray) -> np.ndarray:
        return resample(labels.view(np.uint8), frame.matrix, frame.size, nearest=True).view(labels.dtype)

    visible = np.any([np.zeros(whole.size, bool), *edit.visible.values()], axis=0)
    parse, classes, edited, removed, visible, shape, on_photo, hands, forearms, trunk = map(
        shrink_labels,
        (
            *(person.parse, rendered.classes, rendered.edit_mask, edit.removed, visible, edit.warped_shape),
            *(person.on_photo, person.parts("hand"), person.parts("forearm"), person.parts("torso")),
        ),
    )
    area = max(visible.sum(), removed.sum(), 0.1 * torso**2)
    bared = removed & ~visible & edited
    lost = (hands | forearms) & edited & (classes == RenderClass.BACKGROUND) & (parse > 0)
    lost |= hands & mask_of(parse, SKIN) & visible
    unoccluded = on_photo & (visible | (removed | (parse == Parse.BACKGROUND)) & ~hands & ~forearms)
    columns = trunk.sum(0) > 0.5 * trunk.sum(0).max()
    untouched = ~edited & (removed | ~mask_of(parse, HEAD))
    return {
        "old_garment_left": _find_remnants(frame.picture(person.image), removed, untouched).sum() / area,
        "outline_error": ((shape ^ visible) & unoccluded).sum() / area,
        "limb_lost": lost.sum() / max((hands | forearms).sum(), 0.1 * torso**2),
        "invented_skin": (bared & (classes == RenderClass.SKIN)).sum() / area,
        "invented_cloth": (bared & mask_of(classes, (RenderClass.UPPER, RenderClass.LOWER))).sum() / area,
        "invented_background": (bared & (classes == RenderClass.BACKGROUND)).sum() / area,
        "covered_background": (visible & ~removed & (parse == Parse.BACKGROUND)).sum() / area,
        "arms_in_front": ((hands | forearms) & columns & trunk.any(1, keepdims=True)).sum() / area,
        "shoulder_span": person.reading.measure_shoulder_span(),
    }


def _find_remnants(image: Picture, removed: Mask, untouched: Mask) -> Mask:
    """Untouched pixels beside the old garments that have their colours."""
    near = grown(removed, 0.12 * _TORSO_PIXELS)
    return near & untouched & commoner_in(image, removed, ~near, _MIN_COLOUR_RATIO)


def encode_reference(extract_features: FeatureExtractor, garment: GarmentAnalysis) -> np.ndarray | None:
    """The unit feature vectors of the garment's patches in its own image."""
    frame = Frame.around(box_of(garment.visible), _FEATURE_SIZE, margin=0.1)
    features = extract_features(frame.picture(on_grey(garment.image, garment.visible)))
    return None if features is None else _select_patches(features, garment.visible, frame)[0]


def _select_patches(features: np.ndarray, mask: Mask, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The last layer's unit vectors, which are the second half of the channels, and their centres on `mask`."""
    framed = resample(mask.view(np.uint8), frame.matrix, frame.size, nearest=True).astype(np.float32)
    fractions = cv2.resize(framed, features.shape[1::-1], interpolation=cv2.INTER_AREA)
    selected = fractions >= 0.5 * fractions.max()
    vectors = features[selected, features.shape[-1] // 2 :]
    centres = move_points(np.argwhere(selected)[:, ::-1] + 0.5, frame.resized(selected.shape).inverse)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), centres
