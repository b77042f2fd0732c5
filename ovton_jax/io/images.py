"""Reads photos as upright sRGB arrays."""

import os
import re
import struct
import warnings
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError
from pillow_heif import open_heif, register_heif_opener

from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.io.color_spaces import convert_to_srgb
from ovton_jax.io.sources import FileContent, ImageFile, ImageLike, buffer_source, get_source_name, open_seekable
from ovton_jax.labels import Picture

type _Layers = tuple[Image.Image, Image.Image | None]

MAX_PIXELS = 100_000_000
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
PHOTO_SUFFIXES = (*JPEG_SUFFIXES, ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".hif")
# Leaves out formats such as EPS, which Pillow hands to another program.
_READ_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
# Pillow's decoders report damage through all of these.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|....ftyp(avi|hei|mif)|II[*+]\0|MM\0[*+]|GIF8", re.DOTALL)
# Pillow's messages for a valid file that it has no decoder for.
_UNSUPPORTED = re.compile(r"unknown pixel mode|unknown data organization|cannot handle|unsupported", re.IGNORECASE)
_DAMAGED = "it is damaged or incomplete"
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener()


def read_image(source: ImageLike) -> tuple[Picture, np.ndarray | None]:
    """The upright sRGB picture, on white where it is transparent, and its uint8 alpha, or None if it is opaque.

    An array is grey, RGB or RGBA, as uint8 or as floats in [0, 1].
    """
    if (
        isinstance(source, np.ndarray)
        and source.dtype == np.uint8
        and source.shape[2:] == (3,)
        and 0 < source.size <= 3 * MAX_PIXELS
    ):
        return np.array(source, order="C"), None
    image, alpha = read_layers(source)
    if alpha is None:
        return np.array(image), None
    return np.array(Image.composite(image, Image.new("RGB", image.size, "white"), alpha)), np.array(alpha)


def read_layers(source: ImageLike) -> _Layers:
    """The upright sRGB image, with its own colours where it is transparent, and its alpha, or None if it is opaque."""
    source = buffer_source(source, "the photo")
    try:
        if isinstance(source, np.ndarray):
            return _decode(_from_array(source))
        if isinstance(source, Image.Image):
            return _decode(source)
        if isinstance(source, str | os.PathLike | FileContent):
            return _decode_file(source)
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        message = f"Cannot read {get_source_name(source, 'the photo')}: {_describe_error(error)}."
        raise InputError(message, code=ErrorCode.UNREADABLE_IMAGE) from error
    raise InputError(
        f"A photo must be a path, bytes, an open file, a PIL image or a NumPy array, not {type(source).__name__}.",
        code=ErrorCode.UNREADABLE_IMAGE,
    )


def _decode_file(source: ImageFile) -> _Layers:
    with (
        open_seekable(source) as file,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        try:
            image = Image.open(file, formats=_READ_FORMATS)
        except UnidentifiedImageError as error:
            raise InputError(_describe_unidentified_file(file)) from error
        if image.format == "HEIF" and _ends_early(file):
            raise InputError(_DAMAGED)
        image.info |= _read_color_tags(image, file)
        return _decode(image)


def _describe_error(error: Exception) -> str:
    match error:
        case InputError():
            return str(error)
        case Image.DecompressionBombError():
            return _TOO_LARGE
        case OSError(strerror=str(reason)):
            return reason.lower()
        case _:
            return f"{_DAMAGED} ({' '.join(str(error).split())})"


def _describe_unidentified_file(file: IO[bytes]) -> str:
    """`Image.open` discards the plugins' exceptions, which tell an unsupported pixel format from damage."""
    for image_format in ("TIFF", "JPEG"):
        try:
            file.seek(0)
            Image.OPEN[image_format][0](file, "")
        except _DAMAGE as error:
            if _UNSUPPORTED.search(str(error)):
                return f"its {image_format} pixel format is unsupported, so export it with 8 or 16-bit integer channels"
    file.seek(0)
    if _SIGNATURE.match(file.read(16)):
        return _DAMAGED
    return "it is not a picture in a known format, such as JPEG, PNG, WebP, AVIF, HEIC or TIFF"


def _read_color_tags(image: Image.Image, file: IO[bytes]) -> dict[Any, Any]:
    """AVIF's nclx box and PNG's cICP chunk, which Pillow omits from `image.info`, in pillow-heif's representation."""
    if image.format == "AVIF":
        file.seek(0)
        return {"nclx_profile": open_heif(file).info.get("nclx_profile")}
    if image.format == "PNG":
        file.seek(8)  # the signature
        while (chunk := PngImagePlugin.ChunkStream(file).read())[0] != b"IDAT":
            name, offset, length = chunk
            if name == b"cICP":
                return {"nclx_profile": {"transfer_characteristics": file.read(2)[1]}}
            file.seek(offset + length + 4)  # past the CRC
    return {}


def _ends_early(heif: IO[bytes]) -> bool:
    """Whether its box of coded data is cut off. Phones store tiles, and the decoder leaves missing ones blank."""
    start, length = 0, heif.seek(0, os.SEEK_END)
    while start + 16 <= length:
        heif.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", heif.read(16))
        start += long_size if size == 1 else size
        if kind == b"mdat" and start > length:
            return True
        if size == 0 or (size == 1 and long_size == 0):  # it reaches to the end, wherever that is
            break
    return False


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise InputError(f"its shape is {array.shape}, not (height, width) with 1, 3 or 4 channels")
    if array.dtype.kind == "f":
        # The slack allows for rounding in the caller's arithmetic.
        if not np.all((array > -1e-3) & (array < 1 + 1e-3)):
            raise InputError("its values are floats that are not all between 0 and 1")
        array = np.rint(array * 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise InputError(f"its type is {array.dtype}, not uint8 or float")
    return Image.fromarray(array)


def _decode(image: Image.Image) -> _Layers:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(_TOO_LARGE)
    if 0 in image.size:
        raise InputError("it is empty")
    info = image.info
    image = _eight_bit(_upright(image))
    if not image.has_transparency_data:
        return convert_to_srgb(image, info), None
    image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
    alpha = image.getchannel("A")
    return convert_to_srgb(image, info), None if alpha.getextrema() == (255, 255) else alpha


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and so fails on a sound photo with one odd tag."""
    image.load()  # turns a TIFF, and drops its tag
    turn = None
    with suppress(*_DAMAGE):
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scales deep grey pictures, which Pillow's own conversion would clip."""
    if image.mode == "F":
        return _from_array(np.asarray(image))
    if image.mode.startswith("I"):
        return _from_array(np.asarray(image, np.float32) / 65535)
    return image
