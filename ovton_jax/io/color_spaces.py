"""Converts a decoded image to sRGB from the color space that its file declares."""

import io
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageCms

from ovton_jax.errors import InputError

# CIE xy of the white point and of the red, green and blue primaries: the order of PNG's cHRM chunk.
_SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
# Transfer characteristics are codes of ITU-T H.273. Like browsers, this module reads the video curves as sRGB's.
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_TRANSFER_EXPONENTS = {**dict.fromkeys((0, 1, 2, 6, 11, 13, 14, 15)), 4: 2.2, 5: 2.8, 8: 1.0}
_PROBE = Image.fromarray(np.array([list(product((0, 8, 32, 64, 128, 192, 255), repeat=3))], np.uint8))
_MAX_ROUNDING_ERROR = 2  # between two sRGB profiles, in 8-bit levels
_LINEAR_LEVELS = 65535


def convert_to_srgb(image: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """Returns `image` as RGB. `info` is Pillow's, with an ICC profile, an nclx profile, or PNG's gAMA and cHRM.

    Raises InputError for an HDR or unsupported transfer function.
    """
    nclx = info.get("nclx_profile") or {}
    transfer = nclx.get("transfer_characteristics", 2)
    if transfer in _HDR_TRANSFERS:
        raise InputError(f"it is HDR ({_HDR_TRANSFERS[transfer]}), which is unsupported, so export it as SDR")
    if info.get("icc_profile"):
        return _apply_icc_profile(image, info["icc_profile"])
    if transfer not in _TRANSFER_EXPONENTS:
        raise InputError(f"its transfer function (H.273 code {transfer}) is unsupported, so export it as sRGB")
    exponent, chromaticities = _TRANSFER_EXPONENTS[transfer], _SRGB_CHROMATICITIES
    if nclx.get("color_primary_white_y"):  # 0 if the primaries are unspecified
        names = product(("white", "red", "green", "blue"), "xy")
        chromaticities = tuple(nclx[f"color_primary_{color}_{axis}"] for color, axis in names)
    elif "srgb" not in info:
        chromaticities = info.get("chromaticity", chromaticities)
        if (gamma := info.get("gamma")) and abs(gamma - 0.45) > 0.02:  # encoders label sRGB as gamma 1 / 2.2
            exponent = 1 / gamma
    return _apply_primaries(_convert_to_rgb(image), chromaticities, exponent)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    return image if image.mode == "RGB" else image.convert("RGB")


def _apply_icc_profile(image: Image.Image, profile: bytes) -> Image.Image:
    """As in browsers, a profile that is damaged or does not match the image's mode is ignored."""
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    with suppress(ImageCms.PyCMSError, OSError):
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(embedded, ImageCms.createProfile("sRGB"), mode, "RGB")
        # A profile's name does not identify its color space, so the transform is tested for being the identity.
        probe = _PROBE.convert(mode)
        error = np.abs(np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))).max()
        if error > _MAX_ROUNDING_ERROR:
            return transform.apply(image.convert(mode))
    return _convert_to_rgb(image)


def _apply_primaries(image: Image.Image, chromaticities: tuple[float, ...], exponent: float | None) -> Image.Image:
    """`exponent` decodes values to linear light. None selects sRGB's transfer function."""
    if exponent is None and np.allclose(chromaticities, _SRGB_CHROMATICITIES, atol=2e-3):
        return image
    levels = np.linspace(0, 1, 256)
    srgb_curve = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    decoding = np.rint(_LINEAR_LEVELS * (srgb_curve if exponent is None else levels**exponent)).astype(np.uint16)
    encoding = np.rint(np.interp(np.arange(_LINEAR_LEVELS + 1), _LINEAR_LEVELS * srgb_curve, np.arange(256)))
    matrix = np.linalg.solve(_compute_xyz_matrix(_SRGB_CHROMATICITIES), _compute_xyz_matrix(chromaticities))
    matrix /= matrix.sum(axis=1, keepdims=True)  # maps the source's white point to sRGB's
    return Image.fromarray(encoding.astype(np.uint8)[cv2.transform(decoding[np.asarray(image)], matrix)])


def _compute_xyz_matrix(chromaticities: tuple[float, ...]) -> np.ndarray:
    """Linear RGB to CIE XYZ, up to a scale factor."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    white, primaries = np.split(np.stack([x, y, 1 - x - y]), [1], axis=1)
    return primaries * np.linalg.solve(primaries, white).T
