"""Encodes and writes images. Results are marked as synthetic, and signed for the job that made them."""

import hashlib
import hmac
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically
from ovton_jax.io.images import read_image
from ovton_jax.labels import Picture

_XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="ovton_jax"'
    ' xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" Iptc4xmpExt:DigitalSourceType='
    '"http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"{signatures}/>'
    "</rdf:RDF></x:xmpmeta>"
)
_SIGNATURES_TEMPLATE = ' xmlns:xmpMM="http://ns.adobe.com/xap/1.0/mm/" xmpMM:InstanceID="ovton_jax:{}"'
_SIGNATURES_PATTERN = re.compile(rb'InstanceID="ovton_jax:([0-9a-f-]+)"')
_PNG_XMP_KEY = "XML:com.adobe.xmp"
FORMAT_SUFFIXES = {"png": ".png", "jpeg": ".jpg", "jpg": ".jpg", "webp": ".webp"}
_JPEG_OPTIONS = {"format": "JPEG", "quality": 95, "subsampling": 0}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"format": "PNG", "compress_level": 1},
    ".jpg": _JPEG_OPTIONS,
    ".jpeg": _JPEG_OPTIONS,
    ".webp": {"format": "WEBP", "quality": 95},
}


class SyntheticImage(Image.Image):
    """A PIL image whose `save` writes the synthetic mark. Pillow itself does not save `info["xmp"]`."""

    @classmethod
    def from_array(
        cls, pixels: np.ndarray, signatures: Sequence[str] = (), palette: bytes | None = None
    ) -> "SyntheticImage":
        image = Image.fromarray(pixels)
        if palette:
            image.putpalette(palette)
        attribute = _SIGNATURES_TEMPLATE.format("-".join(signatures)) if signatures else ""
        image.info["xmp"] = _XMP_TEMPLATE.format(signatures=attribute).encode()
        image.__class__ = cls
        return cast(SyntheticImage, image)

    def _new(self, im: Any) -> Image.Image:
        """Pillow constructs the results of `copy`, `resize`, `crop` and `convert` here."""
        image = super()._new(im)
        image.__class__ = type(self)
        return image

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        if xmp := self.info.get("xmp"):
            chunks = PngImagePlugin.PngInfo()
            chunks.chunks = list(params["pnginfo"].chunks) if params.get("pnginfo") else []
            chunks.add_itxt(_PNG_XMP_KEY, xmp.decode())
            params = {"xmp": xmp, "tiffinfo": {TiffImagePlugin.XMP: xmp}, **params, "pnginfo": chunks}
        super().save(fp, format, **params)


def get_save_options(path: str | os.PathLike) -> dict[str, Any]:
    """Pillow's options for the format that `path`'s extension names. Raises InputError for any other extension."""
    if options := _SAVE_OPTIONS.get(Path(path).suffix.lower()):
        return options
    raise InputError(f"Cannot write {os.fspath(path)}: its name must end in .png, .jpg or .webp.")


def encode_result(
    path: str | os.PathLike, pixels: np.ndarray, job_keys: Sequence[str] = (), palette: bytes | None = None
) -> bytes:
    """The content for `path`. Its only metadata is the synthetic mark and a signature for each of `job_keys`.

    `pixels` are grey, RGB, RGBA, or indices into `palette`. JPEG has no alpha, so there RGBA is composited on white.
    """
    options = get_save_options(path)
    if pixels.shape[2:] == (4,) and options["format"] == "JPEG":
        pixels = read_image(pixels)[0]

    def encode(signatures: Sequence[str]) -> io.BytesIO:
        SyntheticImage.from_array(pixels, signatures, palette).save(encoded := io.BytesIO(), **options)
        return encoded

    try:
        if not job_keys:
            return encode(()).getvalue()
        # The signatures cover the pixels that a reader decodes, which a lossy format changes.
        decoded = pixels if options["format"] == "PNG" else np.asarray(Image.open(encode(())))
        return encode(_sign_pixels(decoded, job_keys)).getvalue()
    except (OSError, ValueError) as error:  # an image too large for its format
        raise InputError(f"Cannot write {path}: {error}.") from error


def _sign_pixels(pixels: np.ndarray, job_keys: Sequence[str]) -> list[str]:
    """HMACs of the pixels: they reveal no key, and two images of one job have different ones."""
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
    return [hmac.digest(key.encode(), digest, "sha256").hex()[:32] for key in job_keys]


def is_signed_with(path: Path, job_keys: Sequence[str]) -> bool:
    """Whether `encode_result` made the file with one of `job_keys`, and its pixels are unchanged since."""
    try:
        with Image.open(path, formats=("PNG", "JPEG", "WEBP")) as image:
            match = _SIGNATURES_PATTERN.search(image.info.get("xmp", b""))
            return bool(match and set(match[1].decode().split("-")) & set(_sign_pixels(np.asarray(image), job_keys)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False


def write_image(path: str | os.PathLike, picture: Picture) -> None:
    """Writes a PNG, JPEG or WebP file atomically, replacing any other. Its only metadata is the synthetic mark."""
    write_atomically(Path(path), encode_result(path, picture))


def encode_png(array: np.ndarray) -> bytes:
    """A picture or a grey label map, without metadata."""
    encoded = io.BytesIO()
    Image.fromarray(array).save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()
