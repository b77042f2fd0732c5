"""Cuts a garment out of a product shot."""

import cv2
import numpy as np
from scipy.special import logit

from ovton_jax.geometry.frames import box_of
from ovton_jax.image.colours import commoner_in
from ovton_jax.image.fields import dilated
from ovton_jax.image.silhouettes import without_specks
from ovton_jax.labels import Mask, Picture
from ovton_jax.perception.backdrop import Backdrop, backdrop_like, detail_of, difference, find_backdrop, find_shadows

_SIDE = 512  # the longer side that all the work is done at; radii below are in its pixels
_PRIOR_ERROR = 7
_GRABCUT_SCALE = 0.6
_BOLD = 25  # grey levels from the backdrop: more than ringing or a sheen can explain
_MIN_SHARE = 0.004  # of the picture: anything smaller is not a garment


def cut_out(image: Picture, alpha: np.ndarray | None = None, prior: np.ndarray | None = None) -> np.ndarray:
    """The garment's matte: float32 (height, width) in [0, 1], all zeros if there is no garment.

    `alpha` (uint8) is the answer if it outlines something. Otherwise the garment is whatever differs from a plain
    backdrop. `prior` is a coarse probability of garment; it settles what colour cannot. Without it, a backdrop that
    is not plain gives no garment.
    """
    matte = np.zeros(image.shape[:2], np.float32)
    window: tuple[slice, ...] = np.s_[:, :]
    if alpha is not None and alpha.min() < 128:
        left, top, right, bottom = box_of(alpha >= 128).astype(int)
        window = np.s_[top:bottom, left:right]
        if right == left:
            return matte
        if np.mean(alpha[window] >= 128) < 0.98:  # else only the margins of an opaque photo are transparent
            return alpha.astype(np.float32) / 255
    matte[window] = _from_colour(image[window], None if prior is None else prior[window])
    return matte


def _from_colour(image: Picture, prior: np.ndarray | None) -> np.ndarray:
    scale = _SIDE / max(image.shape[:2])
    small = _resized(image, scale).astype(np.float32)
    likely = None if prior is None or prior.max() <= 0.5 else _likely(_resized(prior.astype(np.float32), scale))
    detail, mask = detail_of(small), np.zeros(small.shape[:2], bool)
    backdrop = find_backdrop(small, detail, ~mask if likely is None else ~dilated(likely, _PRIOR_ERROR))
    if backdrop.share > (0.3 if likely is None else 0.8) and backdrop.tolerance < 12:
        mask = _on_plain(small, detail, backdrop, likely)
    if likely is not None:
        # A bed or floor is never quite plain, and its stains and shadows would join the garment.
        spills = not _is_studio(backdrop) and (mask & ~dilated(likely, 3)).sum() > 0.015 * likely.sum()
        if spills or (mask & likely).sum() < 0.85 * likely.sum():
            mask = _from_prior(small, likely)
    soft = cv2.GaussianBlur((mask & (mask.mean() > _MIN_SHARE)).astype(np.float32), (0, 0), 0.7)
    # The ramp lies just inside the edge, because the pixels on it are part backdrop and would show as a halo.
    return np.clip((cv2.resize(soft, image.shape[1::-1]) - 0.48) / 0.45, 0, 1)


def _likely(prior: np.ndarray) -> Mask:
    """A bed sheet is cloth too, so the parser half believes in it. The bar rises with that belief."""
    odds = logit(prior.clip(1e-4, 1 - 1e-4))
    border = np.concatenate([odds[[2, -3]].ravel(), odds[:, [2, -3]].ravel()])
    backdrop, garment = np.quantile(border, 0.5), np.quantile(odds[odds > min(0, odds.max() - 1)], 0.7)
    return odds > np.clip(0.5 * (backdrop + garment), 0, max(0.6 * garment, 0))


def _is_studio(backdrop: Backdrop) -> bool:
    return backdrop.share > 0.95 and backdrop.tolerance < 5


def _resized(array: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in array.shape[1::-1]]
    return cv2.resize(array, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def _on_plain(image: np.ndarray, detail: np.ndarray, backdrop: Backdrop, likely: Mask | None) -> Mask:
    """Marks what is surely cloth and what is surely backdrop, and lets the strongest edge between them decide."""
    contrast = difference(image, backdrop.colour)
    plain, shaded = backdrop_like(image, detail, backdrop)
    shadows = find_shadows(shaded, _reaching_border(plain))
    bold = (contrast > np.maximum(_BOLD + backdrop.tolerance, 0.45 * dilated(contrast, 1))) & ~dilated(shadows, 3)
    # Cloth of the backdrop's own colour still shows its seams and its outline.
    textured = (detail > backdrop.grain + 0.12 * dilated(detail, 8)) & ~dilated(bold, 9)
    faint = (~plain & ~dilated(bold, 2) | textured) & ~dilated(shadows, 3)
    if likely is not None:
        faint &= dilated(likely, _PRIOR_ERROR)
    stripes = _stripes(bold)
    cloth = _closed(bold, 3, 3) | stripes | _closed(faint | bold, 5, 5) & ~plain & ~dilated(shadows, 3)
    cloth |= _closed(faint, 9, 9)

    solid = ~_reaching_border(~cloth)
    solid = without_specks(solid if likely is None else solid | dilated(likely, -_PRIOR_ERROR))
    if dilated(shadows, -2).sum() > 0.02 * solid.sum() and (shaded & solid).sum() < 0.25 * solid.sum():
        shadows |= shaded  # a garment that casts a shadow shades its gaps too
    empty = plain & ~bold & ~stripes | shadows
    solid &= ~_gaps(solid & dilated(dilated(empty, -1), 1), solid, bold)

    markers = np.zeros(solid.shape, np.int32)
    markers[~solid & empty | ~dilated(solid, 3)] = 1
    # Bold pixels beside a shadow may be more of it.
    sure = (_closed(bold, 5, 5) | stripes) & ~(dilated(shadows, 7) & (contrast < 0.7 * dilated(contrast, 7)))
    markers[dilated(solid, -8) | solid & sure] = 2
    # OpenCV overwrites the outermost pixels, and leaves the dividing line to neither side.
    padded = cv2.copyMakeBorder(image.round().astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    sides = cv2.watershed(padded, np.pad(markers, 1))[1:-1, 1:-1]
    garment = (sides == 2) | (sides == -1) & (contrast > 0.5 * dilated(contrast, 1))
    if likely is not None:
        # The prior settles white cloth: trims that differ a little from the backdrop, and all of a pale garment.
        trim = dilated(dilated((cv2.medianBlur(contrast, 5) > backdrop.tolerance) & ~shadows, -2), 2)
        garment |= dilated(likely, -1) & trim | dilated(likely, -3) & ~dilated(bold, 15)
        _, top, _, bottom = box_of(likely)
        collar = slice(int(0.8 * top + 0.2 * bottom))  # lower down, the prior bridges true gaps under the sleeves
        garment[collar] |= dilated(likely, -4)[collar]
    return without_specks(garment)


def _closed(mask: Mask, height: int, width: int) -> Mask:
    padded = np.pad(mask, ((height,), (width,))).view(np.uint8)
    return (
        cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((height, width), np.uint8))[height:-height, width:-width] > 0
    )


def _reaching_border(mask: Mask) -> Mask:
    _, parts = cv2.connectedComponents(np.pad(mask, 1, constant_values=True).astype(np.uint8), connectivity=4)
    return parts[1:-1, 1:-1] == parts[0, 0]


def _stripes(bold: Mask) -> Mask:
    """The spaces between horizontal stripes. Unlike true gaps, they come many in a row."""
    bands = _closed(bold, 5, 1)
    spaces = _closed(bands, 41, 1) & ~bands
    starts = (spaces & ~np.roll(spaces, 1, 0)).astype(np.float32)
    repeated = cv2.boxFilter(starts, -1, (5, 161), normalize=False, borderType=cv2.BORDER_CONSTANT) > 5 * 2.8
    return bands | spaces & (cv2.dilate(repeated.view(np.uint8), np.ones((81, 5), np.uint8)) > 0)


def _gaps(holes: Mask, solid: Mask, bold: Mask) -> Mask:
    """Of the enclosed patches with the backdrop's colour, those whose shape and place make them gaps, not print."""
    count, parts, stats, centres = cv2.connectedComponentsWithStats(holes.astype(np.uint8), connectivity=4)
    _, _, width, height, area = stats.T

    def share(mask: Mask) -> np.ndarray:
        return np.bincount(parts[mask & holes], minlength=count) / np.maximum(area, 1)

    left, top, right, bottom = box_of(solid)
    x, y = ((centres - [left, top]) / np.maximum([right - left, bottom - top], 1)).T
    outlined = share(dilated(bold, 4)) > 0.7 * share(~dilated(holes, -2))
    # A pale stripe lies among thin bold ones; a gap has one kind of cloth around it.
    around, bold_around = (cv2.blur(mask.astype(np.float32), (25, 25)) for mask in (solid & ~holes, bold))
    striped = share(abs(bold_around / (around + 1e-3) - 0.35) < 0.25) > 0.5
    upright = height > np.maximum(2.5 * width, 20)
    by_sleeve = upright & (abs(x - 0.5) > 0.2) & (y > 0.3) & (share(dilated(~solid, 8)) < 0.4)
    by_strap = (y < 0.3) & (share(dilated(~solid, 12)) > 0) & outlined & (share(dilated(holes, -5)) > 0)
    return ((by_sleeve | by_strap) & ~striped & (area > 30))[parts] & holes


def _from_prior(image: np.ndarray, likely: Mask) -> Mask:
    """GrabCut decides near the prior's edge. Where it cannot tell cloth from backdrop, the prior stands."""
    likely = without_specks(likely)
    core, far = dilated(likely, -2 * _PRIOR_ERROR), ~dilated(likely, 2 * _PRIOR_ERROR)
    # The prior bridges the slit beside a sleeve, which only its colour gives away.
    slits = dilated(dilated(likely & commoner_in(image.astype(np.uint8), far, core, 10), -1), 2)
    marks = np.select([far, slits, core, likely], [cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD)
    small = _resized(image, _GRABCUT_SCALE).round().astype(np.uint8)
    marks = cv2.resize(marks.astype(np.uint8), small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if min((marks == cv2.GC_FGD).sum(), (marks == cv2.GC_BGD).sum()) < 50:
        return likely
    cv2.setRNGSeed(0)
    cv2.grabCut(small, marks, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    cut = cv2.GaussianBlur(cv2.resize((marks % 2).astype(np.float32), likely.shape[::-1]), (0, 0), 1.5) > 0.5
    cut |= likely & ~_reaching_border(~cut) & ~_gaps(~_reaching_border(~cut) & ~cut, likely, cut)
    return without_specks(cut if (cut ^ likely).sum() < 0.2 * likely.sum() else likely)
