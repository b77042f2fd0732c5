"""Decodes parse maps and DensePose results from the forms that data sets and tools save them in."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from ovton_jax.errors import InputError
from ovton_jax.io.sources import ImageFile, open_seekable
from ovton_jax.labels import BODY_PART_COUNT, UNLABELLED, LabelMap, Parse

_LIP = tuple(Parse.DRESS if label == Parse.NECK else label for label in Parse)  # its 10 is a jumpsuit
_ATR = (
    *(Parse.BACKGROUND, Parse.HAT, Parse.HAIR, Parse.SUNGLASSES, Parse.TOP, Parse.SKIRT, Parse.TROUSERS, Parse.DRESS),
    UNLABELLED,  # a belt
    *(Parse.LEFT_SHOE, Parse.RIGHT_SHOE, Parse.FACE, Parse.LEFT_LEG, Parse.RIGHT_LEG, Parse.LEFT_ARM, Parse.RIGHT_ARM),
    Parse.BACKGROUND,  # a bag
    Parse.SCARF,
)
# For each scheme, our label for each of its ids.
PARSE_SCHEMES: Mapping[str, tuple[int, ...]] = {
    "cihp": tuple(Parse),
    "lip": _LIP,
    "cp-vton-plus": (*_LIP, Parse.NECK),
    "atr": _ATR,
}

_LIP_COLOURS = np.frombuffer(
    bytes.fromhex(
        "000000 800000 ff0000 005500 aa0033 ff5500 000055 0077dd 555500 005555 553300"
        "345680 008000 0000ff 33aadd 00ffff 55ffaa aaff55 ffff00 ffaa00 aaaa32"
    ),
    np.uint8,
).reshape(-1, 3)
PARSE_PALETTE = _LIP_COLOURS[: len(Parse)].tobytes()
# PASCAL VOC deals an id's bits out to red, green and blue in turn, from the top bit down.
_PASCAL_COLOURS = [128, 64] @ (np.arange(21)[:, None] >> np.arange(6) & 1).reshape(-1, 2, 3)
_LEVELS = (np.arange(BODY_PART_COUNT) * 255 // 24).astype(np.uint8)
_PART_COLOURS = cv2.applyColorMap(_LEVELS[None], cv2.COLORMAP_PARULA)[0, :, ::-1] * (_LEVELS > 0)[:, None]
_COLOUR_TOLERANCE = 20  # in RGB distance; half of what separates the LIP and PASCAL palettes


def read_parse(path: ImageFile, size: tuple[int, ...], scheme: str | None = None) -> LabelMap:
    """A grey, palette or RGB parse map, in our labels. Without a `scheme` it must be in ours, which is CIHP's."""
    labels = PARSE_SCHEMES[scheme or "cihp"]
    values = _open(path, size, (_LIP_COLOURS, _PASCAL_COLOURS))
    if values.ndim == 3:
        readings = _colour_readings(values, len(labels))
        if not readings:
            raise InputError(f"{path} has colours that are not those of ids 0 to {len(labels) - 1} in LIP or PASCAL.")
        if len(readings) > 1:
            raise InputError(f"{path} is ambiguous: its colours are in both the LIP and the PASCAL palette.")
        if scheme is None and "PASCAL" in readings:
            raise InputError(f"{path} is in PASCAL's colours, which several schemes use: give prepare --parse-labels.")
        [values] = readings.values()
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(labels)] = labels
    return table[_ids(values, len(labels), path)]


def read_densepose(path: Path, size: tuple[int, ...] | None = None) -> tuple[LabelMap, np.ndarray | None]:
    """Part ids, and UV if the file has it: ids or IUV as PNG or .npy, or VITON-HD's colours."""
    if path.suffix.lower() == ".npy":
        values = load_array(path)
        if values.ndim == 3 and values.shape[0] == 3 != values.shape[2]:
            values = values.transpose(1, 2, 0)
        if values.ndim < 2 or values.shape[2:] not in ((), (3,)):
            raise InputError(f"{path} must hold part ids or IUV, but its shape is {values.shape}.")
        _check_size(values, size, path)
    else:
        values = _open(path, size, (_PART_COLOURS,))
        if values.ndim == 3 and (parts := _by_colour(values, _PART_COLOURS)) is not None:
            return parts, None
        if values.ndim == 3 and _is_lossy(path):
            raise InputError(f"{path} is not in VITON-HD's DensePose colours, and a JPEG cannot hold IUV.")
    if values.ndim == 2:
        return _ids(values, BODY_PART_COUNT, path), None
    # OpenCV saves the channels in reverse.
    orders = [iuv for iuv in (values, values[..., ::-1]) if _in_range(iuv[..., 0], BODY_PART_COUNT)]
    if len(orders) > 1 or not all(iuv[..., 0].any() for iuv in orders):  # UV is 0 off the body
        orders = [iuv for iuv in orders if not iuv[iuv[..., 0] == 0].any()]
    if not orders or not np.array_equal(orders[0], orders[-1]):
        raise InputError(f"{path} is neither in VITON-HD's DensePose colours nor IUV with one channel of ids 0 to 24.")
    parts = orders[0][..., 0].astype(np.uint8)
    return parts, unit_uv(orders[0][..., 1:], parts, path)


def unit_uv(uv: np.ndarray, parts: LabelMap, path: Path) -> np.ndarray:
    """UV in [0, 1] on the body and 0 elsewhere. Floats may run to 1 or to 255, and a network's overshoot a little."""
    if not ((uv > -1) & (uv < 256)).all():
        raise InputError(f"{path} holds UV outside 0 to 255.")
    scale = 1 if uv.dtype.kind == "f" and uv.max() < 2 else 255
    return (uv.astype(np.float32) / scale).clip(0, 1) * (parts > 0)[..., None]


def has_uv(path: Path) -> bool:
    """Decodes the file only if its header cannot tell."""
    if path.suffix.lower() == ".npy":
        return load_array(path, mapped=True).ndim == 3
    try:
        with Image.open(path) as file:
            if file.format == "JPEG" or len(file.getbands()) < 3:
                return False
    except OSError as error:
        raise InputError(f"{path} is not a whole picture.") from error
    return read_densepose(path)[1] is not None


def load_array(path: Path, key: str | None = None, *, mapped: bool = False) -> np.ndarray:
    """A .npy file of numbers, or the array called `key` in a .npz file."""
    try:
        if key is None:
            array = np.load(path, mmap_mode="r" if mapped else None)
        else:
            with np.load(path) as arrays:
                array = arrays[key]
        if array.dtype.kind in "uif" and array.size:
            return array
    except (OSError, ValueError, EOFError, KeyError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a whole NumPy array{f' called {key}' if key else ''}.") from error
    raise InputError(f"{path} holds no numbers.")


def _open(path: ImageFile, size: tuple[int, ...] | None, palettes: Sequence[np.ndarray]) -> np.ndarray:
    """Ids, or RGB."""
    try:
        with (
            open_seekable(path) as stream,
            Image.open(stream, formats=("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")) as file,
        ):
            by_colour = file.mode == "CMYK" or (file.mode == "P" and _is_renumbered(file, palettes))
            values = np.asarray(file.convert("RGBA") if by_colour else file)
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {path}: no such file or directory.") from error
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a whole picture.") from error
    _check_size(values, size, path)
    if values.ndim == 3:
        grey = values.shape[2] < 3 or (values[..., 1:3] == values[..., :1]).all()
        values = values[..., 0] if grey else values[..., :3]
    if values.ndim == 2 and values.any() and _is_lossy(path):
        raise InputError(f"{path} is a grey JPEG, which cannot hold exact ids.")
    return values


def _is_renumbered(file: Image.Image, palettes: Sequence[np.ndarray]) -> bool:
    """Whether a palette picture's colours, not its indices, are the labels, as after a PNG optimiser.

    Such a picture has no gaps among its indices, and its colours are grey ids or a known palette's in another order.
    """
    count = int(np.asarray(file).max()) + 1
    colours = np.reshape(file.getpalette() or [], (-1, 3))[:count]
    if not count == len(file.getcolors() or ()) == len(np.unique(colours, axis=0)):
        return False
    if (colours == colours[:, :1]).all():
        return _in_range(colours, BODY_PART_COUNT) and (count > 2 or colours.max() != UNLABELLED)
    matches = [KDTree(palette).query(colours) for palette in palettes]
    orders = [ids.tolist() for distances, ids in matches if distances.max() < 2]
    return count > 2 and bool(orders) and list(range(count)) not in orders


def _is_lossy(path: ImageFile) -> bool:
    with open_seekable(path) as stream, Image.open(stream) as file:
        return file.format == "JPEG"


def _check_size(values: np.ndarray, size: tuple[int, ...] | None, path: ImageFile) -> None:
    if size is not None and values.shape[:2] != size:
        raise InputError(f"{path} must be its photo's size, {size[1]}x{size[0]}.")


def _in_range(values: np.ndarray, count: int) -> bool:
    whole = values.dtype.kind != "f" or (values == np.rint(values)).all()
    return bool(whole and ((values >= 0) & (values < count) | (values == UNLABELLED)).all())


def _ids(values: np.ndarray, count: int, path: ImageFile) -> LabelMap:
    if not _in_range(values, count):
        raise InputError(f"{path} holds ids outside 0 to {count - 1}.")
    return values.astype(np.uint8)


def _colour_readings(colours: np.ndarray, count: int) -> dict[str, LabelMap]:
    """The ids according to each palette that fits and that gives another result."""
    readings: dict[str, LabelMap] = {}
    for name, palette in (("LIP", _LIP_COLOURS), ("PASCAL", _PASCAL_COLOURS)):
        ids = _by_colour(colours, palette[:count])
        if ids is not None and not any(np.array_equal(ids, other) for other in readings.values()):
            readings[name] = ids
    return readings


def _by_colour(colours: np.ndarray, palette: np.ndarray) -> LabelMap | None:
    """Each pixel's nearest palette entry, or None if a flat patch or most of the figure is near none."""
    codes = colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    distinct, where = np.unique(codes, return_inverse=True)
    distances, nearest = KDTree(palette).query(distinct[:, None] >> [16, 8, 0] & 255)
    far, ids = (distances > _COLOUR_TOLERANCE)[where], nearest.astype(np.uint8)[where]
    flat = cv2.morphologyEx(codes.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    if far.sum() > 0.5 * np.count_nonzero(codes) or (far & flat).any() or codes.any() > ids.any():
        return None
    if len(distinct) == len(found := np.unique(nearest)) and not far.any():
        return ids
    # JPEG and smoothing invent labels along edges; a majority vote removes them.
    window = (max(3, len(ids) // 146 | 1),) * 2
    votes = [cv2.blur((ids == label).astype(np.float32), window) for label in found]
    return found.astype(np.uint8)[np.argmax(votes, axis=0)]
