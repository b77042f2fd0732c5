"""One photo of a data set, and the labels that the set gives it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ovton_jax.data import layout
from ovton_jax.data.sets.poses import read_pose
from ovton_jax.errors import InputError
from ovton_jax.io.images import read_image
from ovton_jax.io.label_maps import load_array, read_densepose, read_parse, unit_uv
from ovton_jax.labels import HEAD, Category, Garment, LabelledPhoto, LabelMap, Picture, Size, mask_of

_LEAST_HEAD = 0.2  # of the largest head's area, to count as another person


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A label file is None where the set lacks it."""

    split: str
    name: str  # the same wherever the set lies
    image: Path
    fault: str = ""  # why it cannot be used
    person: bool = False  # the layout says that it shows one
    garment: Sequence[Category] = ()  # the layout says that it shows one of these, and nobody
    crowded: bool = False  # it may show several people
    scheme: str | None = None  # of `parse`
    parse: Path | None = None
    body: Path | None = None
    uv: Path | None = None  # DressCode's .npz
    rescale_body: bool = False  # `body` and `uv` may have another resolution than the photo
    pose: Path | None = None
    joints: np.ndarray | None = None
    garments: Path | None = None
    mask: Path | None = None  # of a product shot
    people: Path | None = None  # a number for each person's pixels

    def read(self, picture: Picture) -> LabelledPhoto:
        """The picture with the set's labels. Joints that the set did not find are at NaN."""
        size = picture.shape[:2]
        body, uv = self._densepose(size)
        photo = LabelledPhoto(
            image=picture,
            parse=read_parse(self.parse, size, self.scheme) if self.parse else None,
            body=body,
            uv=uv,
            joints=read_pose(self.pose, size) if self.pose else self.joints,
            garments=layout.read_garments(self.garments) if self.garments else None,
        )
        # On a photo of a person, an empty map means that the set's own model failed.
        if self.person and photo.parse is not None and not photo.parse.any():
            photo = replace(photo, parse=None)
        if self.person and body is not None and not body.any():
            photo = replace(photo, body=None, uv=None)
        if self.garments and photo.garments and not any(garment.worn for garment in photo.garments):
            parse = _outlined(self.garments, photo.garments, size)
            if parse.any():
                photo = photo.filled_from(LabelledPhoto(image=picture, parse=parse, body=np.zeros_like(parse)))
        return photo

    def _densepose(self, size: Size) -> tuple[LabelMap | None, np.ndarray | None]:
        if self.body is None:
            return None, None
        body, uv = read_densepose(self.body, None if self.rescale_body else size)
        body = _enlarged(body, size, self.body)
        if uv is not None:
            uv = _enlarged(uv, size, self.body)
        if self.uv:
            planes = load_array(self.uv, "uv")
            if planes.ndim != 3 or len(planes) != 2:
                raise InputError(f"{self.uv} must hold a plane of U and one of V, but its shape is {planes.shape}.")
            uv = unit_uv(_enlarged(planes.transpose(1, 2, 0), size, self.uv), body, self.uv)
        return body, uv

    def shows_a_crowd(self, photo: LabelledPhoto) -> bool:
        if self.people:
            return len(np.unique(read_image(self.people)[0].reshape(-1, 3) @ [1 << 16, 1 << 8, 1])) > 2
        if not self.crowded or photo.parse is None:
            return False
        areas = cv2.connectedComponentsWithStats(mask_of(photo.parse, HEAD).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        return bool(np.sum(areas > _LEAST_HEAD * areas.max(initial=0)) > 1)


def _enlarged(values: np.ndarray, size: Size, path: Path) -> np.ndarray:
    if abs(values.shape[1] * size[0] / (values.shape[0] * size[1]) - 1) > 0.01:
        raise InputError(f"{path} must have its photo's proportions, {size[1]}x{size[0]}.")
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, size, strict=False))
    return values[rows][:, columns]


def _outlined(path: Path, garments: Sequence[Garment], size: Size) -> LabelMap:
    """A parse from the polygons of a DeepFashion2 annotation."""
    parse = np.zeros(size, np.uint8)
    items = (item for item in json.loads(path.read_bytes()).values() if isinstance(item, dict))
    try:
        for item, garment in zip(items, garments, strict=True):
            for polygon in filter(None, item.get("segmentation", ())):
                cv2.fillPoly(parse, [np.array(polygon, np.int32).reshape(-1, 2)], (int(garment.category.parse),))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} has a segmentation that is not a list of polygons.") from error
    return parse
