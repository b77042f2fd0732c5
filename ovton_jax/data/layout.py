"""The plain training layout: `image/`, `parse/`, `body/`, `landmarks/` and `joints.json`."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically
from ovton_jax.io.image_writing import encode_png
from ovton_jax.io.images import PHOTO_SUFFIXES, read_image
from ovton_jax.io.label_maps import has_uv, read_densepose, read_parse
from ovton_jax.labels import (
    CATEGORIES,
    JOINTS,
    UPPER_CLOTHES,
    Category,
    Garment,
    LabelledPhoto,
    LabelMap,
    Mask,
    Parse,
    Picture,
)

LABEL_FILES = {
    "parse": ("parse/{}.png",),
    "body": ("body/{}.png", "body/{}.npy", "body/{}.jpg"),
    "garments": ("landmarks/{}.json",),
}
_MEDIAPIPE_JOINT_COUNT = 33
_MEDIAPIPE_ROWS = [0, *range(11, 17), *range(23, 29)]
_NOT_WORN, _FRONT = 1, 2  # DeepFashion2's viewpoints


def list_photos(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    return sorted(
        path for path in folder.iterdir() if path.suffix.lower() in PHOTO_SUFFIXES and not path.name.startswith(".")
    )


def write_labels(path: Path, labels: LabelMap) -> None:
    write_atomically(path, encode_png(labels))


def add_labels(folder: Path, stem: str, photo: LabelledPhoto) -> None:
    """Writes the parse, the body map and the landmarks that the folder lacks. With UV, the body map is IUV."""
    assert photo.parse is not None and photo.body is not None and photo.garments is not None
    body = photo.body if photo.uv is None else np.dstack([photo.body, np.rint(photo.uv * 255).astype(np.uint8)])
    labels: dict[str, Any] = {"parse": photo.parse, "body": body, "garments": photo.garments}
    for label, content in labels.items():
        if not find_label(folder, label, stem):
            write = write_garments if label == "garments" else write_labels
            write(folder / LABEL_FILES[label][0].format(stem), content)


def read_mask(path: Path, size: tuple[int, ...]) -> Mask:
    mask = read_image(path)[0][..., 0]
    if mask.shape != size or not mask.any():
        raise InputError(f"{path} must be its photo's size, and not empty.")
    return mask > mask.max() / 2


def read_garments(path: Path) -> tuple[Garment, ...]:
    """The garments of a DeepFashion2 annotation file."""
    try:
        return decode_garments(path.read_bytes())
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is not a DeepFashion2 annotation ({error!r}).") from error


def decode_garments(content: bytes) -> tuple[Garment, ...]:
    return tuple(_garment(item) for item in json.loads(content).values() if isinstance(item, dict))


def _garment(item: dict) -> Garment:
    category = {category.id: category for category in CATEGORIES}[item["category_id"]]
    rows = np.array(item["landmarks"], np.float32).reshape(len(category.landmarks), 3)
    return Garment(
        category=category,
        points=rows[:, :2],
        visibility=rows[:, 2].astype(np.uint8),
        box=np.array(item["bounding_box"], np.float32).reshape(4),
        worn=item.get("viewpoint") != _NOT_WORN,
    )


def write_garments(path: Path, garments: Sequence[Garment]) -> None:
    write_atomically(path, encode_garments(garments))


def encode_garments(garments: Sequence[Garment]) -> bytes:
    items = {
        f"item{number}": {
            "category_id": garment.category.id,
            "category_name": garment.category.name,
            "bounding_box": garment.box.astype(float).round(1).tolist(),
            "landmarks": [
                value
                for (x, y), visibility in zip(garment.points.tolist(), garment.visibility.tolist(), strict=True)
                for value in (round(x, 1), round(y, 1), visibility)
            ],
            "viewpoint": _FRONT if garment.worn else _NOT_WORN,
        }
        for number, garment in enumerate(garments, 1)
    }
    return json.dumps(items).encode()


def outermost_top(garments: Sequence[Garment] | None) -> Category | None:
    """The category of the coat that is worn, or else of the top or dress."""
    upper = [garment.category for garment in garments or () if garment.worn and garment.category.parse in UPPER_CLOTHES]
    return max(upper, key=lambda category: category.parse == Parse.COAT, default=None)


def read_joints(folder: Path) -> dict[str, np.ndarray]:
    """Stem to joints. Rows may be in the order of `JOINTS` or of MediaPipe Pose."""
    path = folder / "joints.json"
    try:
        content = json.loads(path.read_bytes()) if path.exists() else {}
        table = {stem: np.array(rows, np.float32) for stem, rows in content.items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON table of joints ({error}).") from error
    if any(rows.shape not in ((len(JOINTS), 3), (_MEDIAPIPE_JOINT_COUNT, 3)) for rows in table.values()):
        raise InputError(
            f"{path} must give each photo {len(JOINTS)} or {_MEDIAPIPE_JOINT_COUNT} rows of x, y, confidence."
        )
    return {stem: rows if len(rows) == len(JOINTS) else rows[_MEDIAPIPE_ROWS] for stem, rows in table.items()}


def write_joints(folder: Path, joints: Mapping[str, np.ndarray]) -> None:
    write_atomically(folder / "joints.json", _encode_joints(joints))


def add_joints(directory: Path, joints: Mapping[str, np.ndarray | None]) -> None:
    """Sets the rows of each stem, or removes them for None. Other stems keep their exact values and row order."""
    path = directory / "joints.json"
    table = json.loads(path.read_bytes()) if path.exists() else {}
    table = {stem: rows for stem, rows in table.items() if stem not in joints}
    table |= json.loads(_encode_joints({stem: rows for stem, rows in joints.items() if rows is not None}))
    write_atomically(path, json.dumps(table, sort_keys=True).encode())


def has_foreign_joints(directory: Path) -> bool:
    """Whether joints.json exists and differs from what `write_joints` would write for its content."""
    path = directory / "joints.json"
    return path.exists() and path.read_bytes() != _encode_joints(read_joints(directory))


def _encode_joints(joints: Mapping[str, np.ndarray]) -> bytes:
    return json.dumps({stem: rows.astype(float).round(2).tolist() for stem, rows in joints.items()}).encode()


def find_label(folder: Path, label: str, stem: str) -> Path | None:
    return find_file(folder, (pattern.format(stem) for pattern in LABEL_FILES[label]))


def find_file(folder: Path, names: Iterable[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None)


def with_labels(image: Picture, folder: Path, stem: str, joints: np.ndarray | None) -> LabelledPhoto:
    """The picture, with whichever of its labels the folder holds."""
    parse, body, garments = (find_label(folder, label, stem) for label in LABEL_FILES)
    parts, uv = read_densepose(body, image.shape[:2]) if body else (None, None)
    return LabelledPhoto(
        image=image,
        parse=read_parse(parse, image.shape[:2]) if parse else None,
        body=parts,
        uv=uv,
        joints=joints,
        garments=read_garments(garments) if garments else None,
    )


class PhotoFolder:
    """The photos of a folder in the plain layout that have every label in `needs`, read on demand.

    `needs` names fields of `LabelledPhoto`. `wearing` keeps only people whose outermost top, dress or coat is of a
    category that it names.
    """

    def __init__(self, folder: Path | str, needs: Sequence[str] = (), wearing: Sequence[str] = ()) -> None:
        self.folder = Path(folder)
        paths, joints = list_photos(self.folder / "image"), read_joints(self.folder)
        paths = [
            path
            for path in paths
            if all(path.stem in joints if label == "joints" else self._has(label, path.stem) for label in needs)
            and (not wearing or self._wears(wearing, path.stem))
        ]
        # Whole arrays take far less memory than objects for each photo.
        self._names = np.array([os.fsencode(path.name) for path in paths])
        self._has_joints = np.array([path.stem in joints for path in paths])
        self._joints = np.array([joints.get(path.stem, np.zeros((len(JOINTS), 3))) for path in paths], np.float32)

    def _has(self, label: str, stem: str) -> bool:
        path = find_label(self.folder, "body" if label == "uv" else label, stem)
        return path is not None and (label != "uv" or has_uv(path))

    def _wears(self, names: Sequence[str], stem: str) -> bool:
        path = find_label(self.folder, "garments", stem)
        top = outermost_top(read_garments(path)) if path else None
        return top is not None and top.name in names

    def get_stem(self, index: int) -> str:
        return Path(os.fsdecode(self._names[index])).stem

    def _find_product_files(self, index: int) -> list[Path | None]:
        stem = self.get_stem(index)
        return [
            find_file(self.folder / directory, (f"{stem}.{suffix}" for suffix in ("jpg", "png")))
            for directory in ("cloth", "cloth-mask")
        ]

    def has_product(self, index: int) -> bool:
        return all(self._find_product_files(index))

    def read_product(self, index: int) -> LabelledPhoto:
        """The product image of the top that person `index` wears. Requires `has_product(index)`."""
        image_path, mask_path = filter(None, self._find_product_files(index))
        image = read_image(image_path)[0]
        return LabelledPhoto(image=image, parse=read_mask(mask_path, image.shape[:2]) * np.uint8(Parse.TOP))

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> LabelledPhoto:
        path = self.folder / "image" / os.fsdecode(self._names[index])
        joints = self._joints[index].copy() if self._has_joints[index] else None
        return with_labels(read_image(path)[0], self.folder, path.stem, joints)
