"""Composites layers from a person's frame onto the source image, at the image's own resolution."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from ovton_jax.geometry.frames import Frame, box_of, resample, under
from ovton_jax.image.fields import coverage, grown, in_colour, signed_distance
from ovton_jax.labels import Mask, Picture, Size
from ovton_jax.warping.warped_garment import WarpedGarment

_TILE_SIDE, _MIN_TILE_SIDE = 128, 256  # in pixels of the frame, and of the source image

# Takes the 2x3 map from the frame to an output image, and that image's size.
type ImageSampler = Callable[[np.ndarray, Size], Picture]


@dataclass(frozen=True)
class Layer:
    """`field` is positive where the layer shows. With `is_outline` it is a signed distance, else opacity - 0.5."""

    sample: ImageSampler
    field: Float[np.ndarray, "height width"]
    is_outline: bool = False


@dataclass(frozen=True, kw_only=True)
class RenderedImage:
    """What every renderer returns. All but `image` are in the person's frame."""

    image: UInt8[np.ndarray, "source_height source_width 3"]
    edit_mask: Bool[np.ndarray, "height width"]
    classes: UInt8[np.ndarray, "height width"]  # `RenderClass` ids, valid under `edit_mask`


def build_image_sampler(image: Picture) -> ImageSampler:
    return partial(resample, image, fill=None)


def build_garment_sampler(
    garment: WarpedGarment, gain: Float[np.ndarray, "height width"], black_level: float = 0.0
) -> ImageSampler:
    """`gain` applies to the texture plus `black_level`, which is then subtracted."""

    def sample_garment(matrix: np.ndarray, size: Size) -> Picture:
        scaled_gain = resample(gain, matrix, size, fill=None)
        shaded = cv2.multiply(garment.sample(matrix, size), in_colour(scaled_gain), dtype=cv2.CV_32F)
        return cv2.add(shaded, in_colour(np.float32(black_level) * (scaled_gain - 1)), dtype=cv2.CV_8U)

    return sample_garment


def scale_outline(outline: Float[np.ndarray, "height width"], matrix: np.ndarray, size: Size) -> np.ndarray:
    """The opacity inside a signed distance. The distance is enlarged first, so that the edge stays sharp."""
    return coverage(resample(outline, matrix, size, fill=None), _get_edge_width(Frame(matrix, size).scale))


def _get_edge_width(zoom: float) -> float:
    return max(1.1 / zoom, 0.5)


def composite_layers(image: Picture, frame: Frame, layers: Sequence[Layer], edit_mask: Mask | None = None) -> Picture:
    """`image` under `layers`, lowest first. It is unchanged, bit for bit, outside them and outside `edit_mask`."""
    result = image.copy()
    widths = [_get_edge_width(1 / frame.scale) if layer.is_outline else 1.0 for layer in layers]
    visible = np.any([layer.field > -width / 2 for layer, width in zip(layers, widths, strict=True)], axis=0)
    # The offset of half a source pixel keeps the blend inside the mask.
    edit_depth = None if edit_mask is None else signed_distance(edit_mask) - 0.5 * max(frame.scale, 1)
    for window, matrix in _generate_tiles(image.shape, frame, visible):
        tile = source = np.ascontiguousarray(image[window])
        size = tile.shape[0], tile.shape[1]
        fields = [under(layer.field, matrix, size) / width for layer, width in zip(layers, widths, strict=True)]
        first = max((index for index, field in enumerate(fields) if field.min() >= 0.5), default=0)
        for layer, field, width in list(zip(layers, fields, widths, strict=True))[first:]:
            if field.max() > -0.5:
                opacity = coverage(resample(layer.field, matrix, size, fill=None), width)
                tile = cv2.blendLinear(layer.sample(matrix, size), tile, opacity, 1 - opacity)
        if edit_depth is not None and under(edit_depth, matrix, size).min() < 1:
            opacity = resample(edit_depth, matrix, size, fill=None).clip(0, 1)
            tile = cv2.blendLinear(tile, source, opacity, 1 - opacity)
        result[window] = tile
    return result


def _generate_tiles(shape: tuple[int, ...], frame: Frame, mask: Mask) -> Iterator[tuple[tuple, np.ndarray]]:
    """The source image's windows around `mask`, each with the map from the frame to it."""
    box = frame.box_in_photo(box_of(grown(mask, 2)))
    left, top, right, bottom = np.clip(box.round(), 0, np.tile(shape[1::-1], 2)).astype(int).tolist()
    # An image that is coarser than the frame is one tile, since each tile would shrink the whole layer.
    side = max(round(_TILE_SIDE / frame.scale), _MIN_TILE_SIDE) if frame.scale < 1.2 else max(shape)
    for y, x in product(range(top, bottom, side), range(left, right, side)):
        yield np.s_[y : min(y + side, bottom), x : min(x + side, right)], frame.inverse - [[0, 0, x], [0, 0, y]]
