"""The repaint check: paint a person's top green, put its catalogue shot back on, and compare with the photo.

Without the paint, doing nothing would pass. The check still rewards keeping the old outline, so it says nothing about
changes of cut.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.labels import Mask, Picture
from ovton_jax.metrics.pictures import cie76, srgb_to_lab, ssim

PAINT = (30, 170, 60)
_SHADING_BLUR = 1 / 32  # a sigma, as a share of the photo's height
_FAR = 1 / 16  # from the person, as a share of the photo's height
_GREEN_LEAD = 30  # of the green channel over both others, in a pixel that counts as green
_GREEN_GARMENT = 0.01  # a garment with more than this share of green pixels has green of its own
_SAME_COLOUR = 10  # CIE76


@dataclass(frozen=True, kw_only=True)
class RepaintScores:
    """The scores of one pair, or their summary over many."""

    result_distance: float  # mean cosine distance between the result's and the photo's features, over the garment
    flat_distance: float  # the same for the photo with its garment filled with its median colour
    colour_gap: float  # CIE76 between the median Lab colours inside the garment
    paint_left: float  # share of the painted area that is still green
    ssim: float
    face_identical: bool
    far_backdrop_identical: bool

    @property
    def likeness_ratio(self) -> float:
        """0 is the photo itself; 1 is no better than a flat fill of the right colour."""
        return self.result_distance / self.flat_distance


def paint_green(photo: Picture, garment_mask: Mask) -> Picture:
    """The photo with its garment painted over, shaded only by a heavy blur of its brightness."""
    brightness = cv2.GaussianBlur(photo.mean(-1, dtype=np.float32) / 255, (0, 0), _SHADING_BLUR * len(photo))
    # Shading about the garment's own mean keeps the paint from telling a light garment from a dark one.
    shade = 1 + brightness - brightness[garment_mask].mean()
    paint = np.rint(shade.clip(0.6, 1.4)[..., None] * PAINT).astype(np.uint8)
    return np.where(garment_mask[..., None], paint, photo)


def repaint_scores(
    photo: Picture,
    painted: Picture,
    result: Picture,
    garment_mask: Mask,
    face_mask: Mask,
    patch_features: Callable[[Picture], np.ndarray],
    *,
    person_mask: Mask | None = None,
) -> RepaintScores:
    """Scores `result`, a try-on of `painted`, against `photo`.

    `patch_features` gives DINOv2-small's last layer (32, 24, 384) for a picture resized to 336x448. The far backdrop
    is everything more than a sixteenth of the height from `person_mask`. Without that mask, it is measured from the
    garment and the face, so that distant limbs count as backdrop too.
    """
    if not garment_mask.any():
        raise ValueError("the garment mask is empty")
    flat = photo.copy()
    flat[garment_mask] = np.median(photo[garment_mask], axis=0)
    truth = patch_features(photo)
    coverage = cv2.resize(garment_mask.astype(np.float32), truth.shape[1::-1], interpolation=cv2.INTER_AREA)

    def distance(picture: Picture) -> float:
        features = patch_features(picture)
        cosine = np.vecdot(features, truth) / (np.linalg.norm(features, axis=-1) * np.linalg.norm(truth, axis=-1))
        return float(np.mean(1 - cosine[coverage > coverage.max() / 2]))

    person = garment_mask | face_mask if person_mask is None else person_mask
    far = cv2.distanceTransform((~person).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) > _FAR * len(photo)
    return RepaintScores(
        result_distance=distance(result),
        flat_distance=distance(flat),
        colour_gap=float(cie76(*(np.median(srgb_to_lab(each[garment_mask]), axis=0) for each in (result, photo)))),
        paint_left=_paint_left(photo[garment_mask], painted[garment_mask], result[garment_mask]),
        ssim=ssim(result, photo),
        face_identical=np.array_equal(result[face_mask], photo[face_mask]),
        far_backdrop_identical=np.array_equal(result[far], photo[far]),
    )


def _paint_left(photo: np.ndarray, painted: np.ndarray, result: np.ndarray) -> float:
    """Any green counts, even faded. On a garment with green of its own, only the paint's very colour does."""
    if _is_green(photo).mean() > _GREEN_GARMENT:
        return float(np.mean(cie76(srgb_to_lab(result), srgb_to_lab(painted)) < _SAME_COLOUR))
    return float(_is_green(result).mean())


def _is_green(colours: np.ndarray) -> np.ndarray:
    red, green, blue = colours.astype(int).T
    return green - np.maximum(red, blue) > _GREEN_LEAD


def summarise(pairs: Sequence[RepaintScores]) -> RepaintScores:
    """Means over pairs, so the likeness ratio is a ratio of means. "Identical" must hold for every pair."""
    means = {
        name: sum(getattr(pair, name) for pair in pairs) / len(pairs)
        for name in ("result_distance", "flat_distance", "colour_gap", "paint_left", "ssim")
    }
    return RepaintScores(
        **means,
        face_identical=all(pair.face_identical for pair in pairs),
        far_backdrop_identical=all(pair.far_backdrop_identical for pair in pairs),
    )
