"""Finds the garment in a photo: its matte, category and landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.geometry.frames import PADDING, Frame, box_of, resample
from ovton_jax.image.fields import mixed
from ovton_jax.inference.networks import Network, Window
from ovton_jax.labels import (
    CATEGORIES,
    LOWER_CLOTHES,
    SHORT_SLEEVE_TOP,
    UPPER_CLOTHES,
    VEST,
    Category,
    Garment,
    Picture,
    Visibility,
    move_points,
)
from ovton_jax.landmarks.fit_flat import fit_flat
from ovton_jax.models.cpn import CPN, CROP_MARGIN, locate_landmarks
from ovton_jax.models.retinanet import RetinaNet, detect_garments
from ovton_jax.perception.cutout import cut_out
from ovton_jax.perception.person_reader import Reading

_LEAST_SCORE, _SURE_SCORE = 0.2, 0.7
_LONGEST_SIDE = 1536  # of the copy that the matte is made from
UPPER = tuple(category for category in CATEGORIES if category.parse in UPPER_CLOTHES)
LOWER = tuple(category for category in CATEGORIES if category.parse in LOWER_CLOTHES)


@dataclass(frozen=True, kw_only=True)
class Cutout:
    """A garment in its photo."""

    picture: Picture
    matte: np.ndarray  # float32 in [0, 1]
    garment: Garment

    @property
    def laid_flat(self) -> bool:
        """A guess: shops shape a garment on a mannequin, and show it on white."""
        step = len(self.matte) // 128 + 1
        backdrop = self.picture[::step, ::step][self.matte[::step, ::step] == 0]
        return bool(not self.garment.worn and len(backdrop) and np.ptp(np.quantile(backdrop, (0.1, 0.9))) > 25)


class GarmentReader:
    def __init__(self, weights: str) -> None:
        self._detector = Network(weights, "detector", RetinaNet, detect_garments)
        self._landmarks = Network(weights, "landmarks", CPN, locate_landmarks)

    def cut_out(
        self,
        reading: Reading,
        alpha: np.ndarray | None,
        upper: Sequence[Category] = UPPER,
        lower: Sequence[Category] = LOWER,
        *,
        surely: bool = False,
    ) -> Cutout | None:
        """The garment in a photo of nobody. One of `upper` or of `lower` is expected, by the half that it seems for."""
        whole = Frame.shrunk(reading.picture.shape, _LONGEST_SIDE)
        picture = whole.picture(reading.picture)
        alpha = None if alpha is None else resample(alpha, whole.matrix, whole.size)
        # The parser settles what colour cannot, and tells tops from bottoms better than the detector.
        above, below = (reading.parse.probability(whole, labels) for labels in (UPPER_CLOTHES, LOWER_CLOTHES))
        matte = cut_out(picture, alpha, above + below)
        expected = lower if np.vdot(matte, below) > np.vdot(matte, above) else upper
        garment = self.read(picture, matte, expected, surely=surely)
        if garment is None:
            return None
        matte = cv2.resize(matte, reading.picture.shape[1::-1])
        return Cutout(picture=reading.picture, matte=matte, garment=garment.moved(whole.inverse))

    def read(
        self, picture: Picture, matte: np.ndarray, expected: Sequence[Category] = CATEGORIES, *, surely: bool = False
    ) -> Garment | None:
        """The garment under `matte`, if it is one. `expected` wins `surely`, or unless another is far likelier."""
        mask = matte > 0.5
        if not mask.any():
            return None
        box = box_of(mask)
        grey = np.tile(np.array(PADDING, np.float32), (picture.shape[1], 1))  # a row broadcasts faster than a pixel
        alone = mixed(grey, picture, matte).round().astype(np.uint8)
        window = Window(alone, box, CROP_MARGIN)
        scores = window.run(self._detector).scores[0]
        if scores.max() < _LEAST_SCORE:
            return None
        index = np.argmax(scores * [1 if category in expected else 0 if surely else 0.1 for category in CATEGORIES])
        # Frills on the shoulders look like sleeves, but leave no armpit in the outline.
        doubtful = CATEGORIES[index] is SHORT_SLEEVE_TOP and VEST in expected and scores[index] < _SURE_SCORE
        category = VEST if doubtful and fit_flat(mask).category is VEST else CATEGORIES[index]
        points, _ = window.run(self._landmarks, np.int32(CATEGORIES.index(category)))
        points = move_points(points[: len(category.landmarks)], window.frame(self._landmarks).inverse)
        visibility = np.full(len(points), Visibility.VISIBLE, np.uint8)
        guess = Garment(category=category, points=points, visibility=visibility, box=box, worn=False)
        return fit_flat(mask, guess=guess)
