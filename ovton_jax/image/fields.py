"""Masks as signed distances, and ways to fill in a picture beyond a mask."""

from functools import lru_cache

import cv2
import numpy as np

from ovton_jax.labels import LabelMap, Mask, Points

_WIDEST_KERNEL = 6  # pixels of radius; beyond it, a distance transform is the quicker way to grow a mask


def window_on(mask: Mask, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns around a mask. They are empty if it is."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin *= width > 0
    return np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]


def distance_to(mask: Mask) -> np.ndarray:
    """In pixels: 0 on the mask, and large everywhere if it is empty."""
    outside = np.logical_not(mask)
    if outside.all():
        return np.full(mask.shape, sum(mask.shape), np.float32)
    distance, window = np.zeros(mask.shape, np.float32), window_on(outside, 2)
    if distance[window].size:
        cv2.distanceTransform(outside[window].view(np.uint8), cv2.DIST_L2, 5, dst=distance[window])
    return distance


def grown(mask: Mask, pixels: float) -> Mask:
    """The same as `distance_to(mask) <= pixels`."""
    if pixels < 0 or not mask.any():
        return distance_to(mask) <= pixels
    mask = mask.astype(bool, copy=False)
    result, window = np.zeros(mask.shape, bool), window_on(mask, int(pixels) + 1)
    if pixels <= _WIDEST_KERNEL:
        result[window] = cv2.dilate(mask[window].view(np.uint8), _disc(pixels)).view(bool)
    else:
        result[window] = distance_to(mask[window]) <= pixels
    return result


@lru_cache(64)
def _disc(radius: float) -> np.ndarray:
    return (distance_to(np.pad([[True]], int(radius))) <= radius).view(np.uint8)


def dilated(array: np.ndarray, radius: int) -> np.ndarray:
    """The maximum within a square of `radius`, or the minimum if that is negative."""
    kernel = np.ones((2 * abs(radius) + 1,) * 2, np.uint8)
    operation = cv2.dilate if radius > 0 else cv2.erode
    return operation(array.view(np.uint8), kernel) > 0 if array.dtype == bool else operation(array, kernel)


def closed(mask: Mask, pixels: float) -> Mask:
    """The mask without gaps up to twice `pixels` wide."""
    return mask | ~grown(~grown(mask, pixels), pixels)


def signed_distance(mask: Mask, smoothing: float = 0.8) -> np.ndarray:
    """Distance to the mask's edge, positive inside. Unlike a mask, it can be enlarged and still give a crisp edge."""
    distance = np.subtract(0.5, distance_to(mask))
    window = window_on(mask, 2)
    if mask.all() or not mask.any():
        window = np.s_[:, :]
    np.copyto(distance[window], distance_to(~mask[window]) - 0.5, where=mask[window])
    return cv2.GaussianBlur(distance, (0, 0), smoothing)


def in_colour(field: np.ndarray) -> np.ndarray:
    """The field in three channels. NumPy is several times slower at broadcasting along so short an axis."""
    return cv2.merge([field.view(np.uint8)] * 3).view(bool) if field.dtype == bool else cv2.merge([field] * 3)


def mixed(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Two float pictures, with `share` of the second at each pixel."""
    weights = in_colour(share.astype(np.float32, copy=False))
    weights *= second - first
    weights += first
    return weights


def brightest(picture: np.ndarray) -> np.ndarray:
    """The largest channel, many times faster than `max(-1)`."""
    return np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2])


def outline_of(mask: Mask, exact: np.ndarray | None = None) -> np.ndarray:
    """A smooth signed distance. Where an `exact` one lies within a pixel of it, that takes the mask's steps out."""
    distance = signed_distance(mask, 1.6)
    if exact is None:
        return distance
    return distance + (exact - distance) * np.clip(3 - 2 * np.abs(exact - distance), 0, 1)


def coverage(distance: np.ndarray, softness: float = 1.0) -> np.ndarray:
    """A signed distance as an opacity, with an edge `softness` wide."""
    return np.clip(distance / np.float32(softness) + 0.5, 0, 1)


def with_nearest_labels(labels: LabelMap, known: Mask) -> LabelMap:
    """Every pixel takes the label of the nearest known one."""
    return labels[known].take(_nearest(known)) if known.any() else labels


def _nearest(known: Mask) -> np.ndarray:
    """For each pixel, the nearest known one's place among the known ones."""
    unknown = (~known).view(np.uint8)
    return cv2.distanceTransformWithLabels(unknown, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1


def polygon_mask(points: Points, size: tuple[int, ...]) -> Mask:
    corners = ((np.clip(points, -1e4, 1e4) - 0.5) * 16).round().astype(np.int32)
    return cv2.fillPoly(np.zeros(size[:2], np.uint8), [corners], (1,), shift=4) > 0


def pixel_grid(size: tuple[int, ...]) -> np.ndarray:
    return cv2.merge(np.meshgrid(np.arange(size[1], dtype=np.float32), np.arange(size[0], dtype=np.float32)))


def mirror_offsets(known: Mask) -> np.ndarray:
    """From each pixel to its mirror image across the nearest edge of `known`, or to the edge if that is unknown."""
    grid = pixel_grid(known.shape)
    if not known.any():
        return np.zeros_like(grid)
    # As complex numbers, the points are picked out several times faster than as rows.
    to_edge = grid.view(np.complex64)[..., 0][known].take(_nearest(known))[..., None].view(np.float32) - grid
    lands = cv2.remap(known.view(np.uint8), cv2.scaleAdd(to_edge, 2, grid), None, cv2.INTER_NEAREST)
    return to_edge * cv2.merge([lands + np.uint8(1)] * 2)


def mirror_fill(picture: np.ndarray, known: Mask) -> np.ndarray:
    """Reflects the known pixels outwards, so that a pattern carries on."""
    return cv2.remap(picture, pixel_grid(known.shape) + mirror_offsets(known), None, cv2.INTER_NEAREST)


def tiled_fill(picture: np.ndarray, known: Mask, rounds: int = 4) -> np.ndarray:
    """Reflects the reflections too, so that a narrow strip's pattern carries on far beyond it."""
    grid = pixel_grid(known.shape)
    for _ in range(rounds):
        offsets = mirror_offsets(known)
        picture = cv2.remap(picture, grid + offsets, None, cv2.INTER_NEAREST)
        # Where there was no mirror image, the edge was repeated.
        known = known | (np.sqrt(offsets[..., 0] ** 2 + offsets[..., 1] ** 2) > 1.5 * distance_to(known))
    return picture


def row_fill(picture: np.ndarray, known: Mask, scale: float) -> np.ndarray:
    """Fills each row from its two sides, since walls, steps and pavements run across a photo. Float32.

    Colours, taken over `scale` pixels, are blended across the gap, and finer detail is mirrored into it.
    """
    weight, columns = known.astype(np.float32), np.arange(known.shape[1], dtype=np.float32)
    sums, weights = (
        cv2.GaussianBlur(field, (0, 0), scale, sigmaY=scale / 8) for field in (picture * in_colour(weight), weight)
    )
    colour = sums / in_colour(np.maximum(weights, 1e-6))
    detail = (picture - colour) * in_colour(weight)
    before = np.maximum.accumulate(np.where(known, columns, -np.inf), axis=1)
    after = np.minimum.accumulate(np.where(known, columns, np.inf)[:, ::-1], axis=1)[:, ::-1]
    # A row with nothing near, or nothing on one side, leans on the smooth fill.
    total = (1 / (scale * np.where(np.isinf(after - before), 12, 40))).astype(np.float32)
    filled = _fill_coarsely(picture, known) * in_colour(total)
    rows, nearer = pixel_grid(known.shape)[..., 1], columns - before < after - columns
    grain = np.zeros_like(filled)
    for edge, own in ((before, nearer), (after, ~nearer)):
        closeness = (1 / (np.abs(edge - columns) + 1)).astype(np.float32)
        edge = np.clip(edge, 0, columns[-1]).astype(np.float32)
        filled += in_colour(closeness) * cv2.remap(colour, edge, rows, cv2.INTER_NEAREST)
        total += closeness
        grain += in_colour(own & (closeness > 0)) * cv2.remap(
            detail, (2 * edge - columns).astype(np.float32), rows, cv2.INTER_NEAREST
        )
    filled = cv2.GaussianBlur(filled / in_colour(total), (0, 0), scale / 6) + grain.clip(-30, 30)
    return np.where(in_colour(known), picture, filled)


def _fill_coarsely(picture: np.ndarray, known: Mask) -> np.ndarray:
    """`smooth_fill` from a quarter of the resolution, for a caller that keeps the known pixels itself."""
    weight = known.astype(np.float32)
    sums, weight = (cv2.pyrDown(cv2.pyrDown(field)) for field in (picture * in_colour(weight), weight))
    return cv2.resize(smooth_fill(sums / in_colour(np.maximum(weight, 1e-6)), weight), known.shape[::-1])


def smooth_fill(picture: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Spreads the known pixels of a (height, width, 3) picture smoothly over the rest, through a pyramid. Float32."""

    def fill(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
        mean = weighted / in_colour(np.maximum(weight, 1e-12))
        if max(weight.shape) == 1:
            return mean
        coarse = cv2.pyrUp(fill(cv2.pyrDown(weighted), cv2.pyrDown(weight)), dstsize=weight.shape[::-1])
        return mixed(coarse, mean, np.minimum(2 * weight, 1))

    weight = known.astype(np.float32)
    return fill(picture.astype(np.float32, copy=False) * in_colour(weight), weight)
