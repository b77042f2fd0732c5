"""Reads the edit mask and the parse map that a user gives with a person's image."""

import numpy as np
from PIL import Image

from ovton_jax.errors import ErrorCode, InputError, attribute_errors
from ovton_jax.io.image_writing import encode_png
from ovton_jax.io.images import read_image
from ovton_jax.io.label_maps import read_parse
from ovton_jax.io.sources import ImageLike, buffer_source, get_source_name
from ovton_jax.labels import LabelMap, Mask, Size


@attribute_errors("mask", ErrorCode.INVALID_MASK)
def read_edit_mask(source: ImageLike, size: Size) -> Mask:
    """True where the image is at least half white. The transparent part of a brush layer is the unpainted colour."""
    name = get_source_name(source, "the mask")
    if isinstance(source, np.ndarray) and source.dtype.kind in "biu" and source.min(initial=0) >= 0:
        source = source.clip(0, 255).astype(np.uint8)
    image, alpha = read_image(source)
    if image.shape[:2] != size:
        actual = f"{image.shape[1]}x{image.shape[0]}"
        raise InputError(f"The mask must be the person photo's size, {size[1]}x{size[0]}, but {name} is {actual}.")
    levels = np.maximum.reduce(np.unstack(image, axis=-1))
    mask = levels == 1 if levels.max() == 1 else levels > 127
    if alpha is not None and (clear := alpha < 128).any():
        painted = mask[alpha > 191]
        if 0.01 < painted.sum() / max(painted.size, 1) < 0.99:
            raise InputError(
                f"{name} has white, black and transparent areas: flatten it, so that all is white or black."
            )
        is_painted_white = painted.sum() >= painted.size / 2
        mask = np.where(clear, not is_painted_white, is_painted_white)
    if not mask.any():
        raise InputError(f"Nothing may change, since {name} has no white area.")
    return mask


@attribute_errors("parse", ErrorCode.INVALID_PARSE)
def read_person_parse(source: ImageLike, size: Size) -> LabelMap:
    """A map of `Parse` ids, or of their LIP colours."""
    if isinstance(source, Image.Image):
        source = np.asarray(source if source.mode in ("P", "L", "I", "I;16") else source.convert("RGB"))
    if isinstance(source, np.ndarray):
        is_image = source.ndim >= 2 and source.shape[2:] in ((), (3,), (4,)) and source.size
        if not (is_image and source.dtype.kind in "iu" and source.min() >= 0 and source.max() <= 255):
            raise InputError(f"The parse must hold ids or colours, not {source.dtype} values of shape {source.shape}.")
        source = encode_png(source.astype(np.uint8))
    return read_parse(buffer_source(source, "the parse"), size)
