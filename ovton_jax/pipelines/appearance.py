"""O-VITON's appearance stage at inference: a code for each class, the picture, and its refinement."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import cv2
import jax
import numpy as np

from ovton_jax.conditioning.outfit import Outfit
from ovton_jax.conditioning.undress import PLAIN_BOTTOMS
from ovton_jax.data.person import skin_tone
from ovton_jax.data.regions import interior, isolated
from ovton_jax.errors import WeightsError
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.fields import closed, grown, mirror_fill, tiled_fill
from ovton_jax.image.overlays import to_picture
from ovton_jax.image.registration import register
from ovton_jax.inference.networks import Network
from ovton_jax.labels import (
    ARMS,
    GARMENTS,
    LEGS,
    LOWER_CLOTHES,
    SKIN,
    LabelMap,
    Parse,
    Picture,
    Size,
    Tree,
    mask_of,
)
from ovton_jax.models.layers import to_signed
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import Perception
from ovton_jax.perception.garment import GarmentAnalysis, whole_shape
from ovton_jax.perception.person import TORSO, PersonAnalysis
from ovton_jax.pipelines.online import OnlineOptimiser, Pair, Refinement
from ovton_jax.weights.convert import load_vgg

_PLAIN_TOP = (205, 205, 208)  # where a closed coat hid the top altogether
_PLAIN_HAIR = (45, 35, 30)
_LEAST_SAMPLE = 0.01  # square torsos of a class, to take its code from


def _encode(network: AppearanceNetwork, variables: Tree, image: jax.Array, layout: jax.Array) -> Tree:
    return network.apply(variables, image, layout, method="encode")


def _generate(network: AppearanceNetwork, variables: Tree, *inputs: jax.Array) -> Tree:
    return network.apply(variables, *inputs, method="generate")


def _labels(labels: LabelMap, frame: Frame) -> LabelMap:
    return resample(labels, frame.matrix, frame.size, nearest=True)


class AppearanceStage:
    def __init__(self, weights: str) -> None:
        self._weights, self._network = weights, Network(weights, "oviton_appearance", AppearanceNetwork)

    def _frame(self, layout: LabelMap) -> Frame:
        """Around the figure, but never closer than a half-length photo: the networks know cloth at those scales."""
        box = box_of(layout > 0)
        box[3] = max(box[3], box[1] + 2.7 * TORSO)
        return Frame.around(box, self._network.size, margin=0.03)

    def _view(self, image: Picture, layout: LabelMap, frame: Frame) -> tuple[np.ndarray, LabelMap]:
        picture, layout = frame.picture(image), _labels(layout, frame)
        return to_signed(isolated(picture, layout) if self._network.module.lite else picture), layout

    def _codes_of(self, image: Picture, layout: LabelMap) -> np.ndarray:
        return self._network.run(_encode, *self._view(image, layout, self._frame(layout)))

    def codes(
        self, wearer: PersonAnalysis, outfit: Outfit, layout: LabelMap, references: Iterable[GarmentAnalysis]
    ) -> np.ndarray:
        """The wearer's codes, with the references' in their places. A class that no photo shows gets a plain one."""
        codes, tone = self._codes_of(wearer.image, wearer.parse).copy(), skin_tone(wearer.image, wearer.parse, margin=4)
        unseen = [
            label for label in np.unique(layout) if wearer.area(label) < _LEAST_SAMPLE and label not in outfit.new
        ]
        if unseen:
            colours = np.full((len(Parse), 3), _PLAIN_TOP, np.uint8)
            colours[[*LOWER_CLOTHES]], colours[Parse.HAIR], colours[[*SKIN]] = PLAIN_BOTTOMS, _PLAIN_HAIR, tone
            codes[unseen] = self._codes_of(colours[layout], layout)[unseen]
        if self._network.module.lite:  # a hand or an ankle is too small a sample of the colour of a whole limb
            codes[[*ARMS, *LEGS, Parse.NECK], :3] = to_signed(tone)
        for reference in references:
            codes[reference.label] = self._codes_of(reference.image, reference.parse)[reference.label]
        return codes

    def generate(self, wearer: PersonAnalysis, layout: LabelMap, codes: np.ndarray) -> Picture:
        """The feed-forward picture, on the wearer's canvas."""
        frame = self._frame(layout)
        small = _labels(layout, frame)
        return _on_canvas(self._network.run(_generate, small, codes, _labels(wearer.body, frame)), small, frame, layout)

    @cached_property
    def online(self) -> tuple[OnlineOptimiser, Size | None, Tree]:
        """The optimiser, the size of a window on the garment if it takes one, and VGG's weights."""
        try:
            perceptual, online = (dict(self._network.settings[name]) for name in ("perceptual", "online"))
            perception = Perception(weights=tuple(perceptual.pop("weights")), **perceptual)
            window = tuple(online.pop("window")) or None
            optimiser = OnlineOptimiser(network=self._network.module, perception=perception, **online)
        except (KeyError, TypeError) as error:
            raise WeightsError(f"oviton_appearance.json in {self._weights} is damaged: export it again.") from error
        return optimiser, window, jax.device_put(load_vgg(perception.model, perception.depth, len(perception.weights)))

    def refine(
        self, dressed: PersonAnalysis, codes: np.ndarray, reference: GarmentAnalysis, name: str, mode: bool | str
    ) -> tuple[Picture | None, Refinement]:
        """The picture from a generator tuned to one garment, of which only that garment is of use.

        `dressed` has the feed-forward picture and the generated layout in place of the photo's. Unless `mode`
        names one, weights with a window take the fast one.
        """
        optimiser, window, vgg = self.online
        optimiser = replace(optimiser, mode=mode if isinstance(mode, str) else "fast" if window else "paper")
        pair, frame = self.pair(dressed, codes, reference, optimiser.mode)
        query, refinement = optimiser(self._network.variables["params"], vgg, pair, name)
        if not refinement.steps:
            return None, refinement
        return _on_canvas(query, np.asarray(pair.layouts[-1]), frame, dressed.parse), refinement

    def pair(
        self, dressed: PersonAnalysis, codes: np.ndarray, reference: GarmentAnalysis, mode: str = "paper"
    ) -> tuple[Pair, Frame]:
        """One garment's task, and the frame of its query."""
        window = self.online[1] or (self._network.size if mode == "fast" else None)
        label, layout = reference.label, dressed.parse
        if window:  # the reference is bent onto the query's layout, so one row serves both losses
            box = box_of(layout == label)
            # A small garment, such as a hat, is not enlarged beyond the canvas's own resolution.
            frame = Frame.around(box, window, margin=max(Frame.around(box, window).scale - 1, 0.04))
            picture, small = self._view(_bent_onto(reference, dressed), layout, frame)
            codes = codes.copy()
            codes[label] = self._network.run(_encode, picture, small)[label]
            rows = [(small, _labels(dressed.body, frame))]
        else:
            frame, own_frame = self._frame(layout), self._frame(reference.parse)
            picture, own_layout = self._view(reference.image, reference.parse, own_frame)
            rows = [
                (own_layout, _labels(reference.body, own_frame)),
                (_labels(layout, frame), _labels(dressed.body, frame)),
            ]
        layouts, bodies = map(np.stack, zip(*rows, strict=True))
        masks = (layouts == label).astype(np.float32)
        return Pair(*jax.device_put((picture[None], layouts, bodies, np.stack([codes] * len(rows)), masks))), frame


def _bent_onto(reference: GarmentAnalysis, dressed: PersonAnalysis) -> Picture:
    """The generated picture, with the reference's cloth in its garment's place."""
    matrix, label = reference.placement(dressed).round(), reference.label

    def placed(array: np.ndarray) -> np.ndarray:
        return resample(array, matrix, dressed.frame.size, nearest=True)

    # A notch for a hand, or a jacket's opening, has no partner in the other outline, and would only twist the print.
    gaps = (0.03 if label == Parse.TROUSERS else 0.2) * TORSO
    own, generated = closed(placed(reference.shape.view(np.uint8)) > 0, gaps), closed(whole_shape(label, dressed), gaps)
    source = register(own, generated, dressed.on_photo, TORSO)
    image = cv2.remap(placed(reference.image), source, None, cv2.INTER_LINEAR)
    parse = cv2.remap(placed(reference.parse), source, None, cv2.INTER_NEAREST)
    # A parsed garment's rim holds some of its surroundings, which would be learnt as a border.
    cloth = tiled_fill(image, (parse == label) & interior(parse, 4))
    return np.where((dressed.parse == label)[..., None], cloth, dressed.image)


def _on_canvas(signed: np.ndarray, small: LabelMap, frame: Frame, layout: LabelMap) -> Picture:
    """Enlarges a generated picture, without letting colours cross the edges of the finer layout."""
    picture = resample(to_picture(signed), frame.inverse, layout.shape, fill=None)
    enlarged = resample(small, frame.inverse, layout.shape, nearest=True)
    sure = interior(enlarged, int(np.ceil(0.7 / frame.scale))) & (enlarged == layout)
    result = picture.copy()
    for label in np.unique(layout)[1:]:
        region = layout == label
        left, top, right, bottom = box_of(region).astype(int)
        box = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        # Training labels are a little out between garments, so there the generator mixes their colours.
        clean = (region & sure)[box] & ~grown((mask_of(layout[box], GARMENTS) & ~region[box]), 4 / frame.scale)
        np.copyto(result[box], mirror_fill(picture[box], clean), where=region[box][..., None])
    return result
