"""Record sets: labelled photos in TFDS's ArrayRecord files, with an index of which record has which labels."""

import io
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ovton_jax.data import layout
from ovton_jax.data.build_leases import lease_build
from ovton_jax.errors import InputError
from ovton_jax.io.files import as_path
from ovton_jax.io.image_writing import encode_png
from ovton_jax.labels import CATEGORIES, JOINTS, LabelledPhoto

FORMAT_VERSION = 1
MANIFEST = "ovton_set.json"  # written last, so a set that has one is whole
STAGING = ".ovton_staging"
INDEX_FILE = "{}.index.npy"
PAIRS_FILE = "{}.pairs.npy"  # for each record, the row of its product image, or -1; sets of 0.4.0 have none
LABELS = ("parse", "body", "uv", "joints", "garments")
INDEX_COLUMNS = (*LABELS, "wearing")  # 0 or 1 for each label, then the outermost top's category id or 0


@cache
def features() -> Any:
    """The TFDS features of every set. A label that is unknown is empty."""
    from tensorflow_datasets import features as kinds

    def optional_png(channels: int) -> Any:
        return kinds.Sequence(kinds.Image(shape=(None, None, channels), encoding_format="png"))

    return kinds.FeaturesDict(
        {
            "name": kinds.Text(),
            "image": kinds.Image(),
            "parse": optional_png(1),
            "body": optional_png(1),
            "uv": optional_png(3),  # U, V and 0, in 255ths
            "joints": kinds.Tensor(shape=(None, 3), dtype=np.float32),
            "garments": kinds.Text(),  # DeepFashion2's JSON
        }
    )


@cache
def _parser() -> Any:
    """It leaves pictures encoded: TFDS's own decoding depends on whether OpenCV is installed."""
    from tensorflow_datasets.core.example_parser import ExampleParserNp

    return ExampleParserNp(features().get_serialized_info())


def encode_labels(photo: LabelledPhoto) -> dict[str, bytes]:
    """Each of `LABELS` as bytes, which are empty if it is unknown."""
    encoders: dict[str, Any] = {
        "parse": encode_png,
        "body": encode_png,
        "uv": lambda uv: encode_png(np.pad(np.rint(uv * 255).astype(np.uint8), ((0, 0), (0, 0), (0, 1)))),
        "joints": lambda joints: joints.astype("<f4").tobytes(),
        "garments": layout.encode_garments,
    }
    return {name: b"" if (label := getattr(photo, name)) is None else encoders[name](label) for name in LABELS}


def to_example(name: bytes, image: bytes, labels: Mapping[str, bytes]) -> dict[str, Any]:
    """What `features` encodes, from a picture file's bytes and the result of `encode_labels`."""
    pictures = {label: [labels[label]] if labels[label] else [] for label in ("parse", "body", "uv")}
    joints = np.frombuffer(labels["joints"], "<f4").reshape(-1, 3)
    return {"name": name, "image": image, **pictures, "joints": joints, "garments": labels["garments"]}


def _from_example(example: Mapping[str, Any]) -> LabelledPhoto:
    def picture(content: bytes) -> np.ndarray:
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as file:
            return np.array(file)

    parse, body, uv = (picture(example[name][0]) if len(example[name]) else None for name in ("parse", "body", "uv"))
    return LabelledPhoto(
        image=picture(example["image"]),
        parse=parse,
        body=body,
        uv=None if uv is None else uv[..., :2] / np.float32(255),
        joints=example["joints"] if len(example["joints"]) == len(JOINTS) else None,
        garments=layout.decode_garments(example["garments"]) if example["garments"] else None,
    )


def is_record_set(folder: Path) -> bool:
    return (as_path(folder) / MANIFEST).exists()


def read_manifest(folder: Path) -> dict[str, Any]:
    """`records` names the folder of TFDS's files, `bytes` gives their sizes, and `sha256` (since 0.5.0) their digests.

    For each split, `splits` gives its files with their lengths, and `samples` a few of its records' names.
    """
    path = as_path(folder) / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if (version := manifest["format_version"]) <= FORMAT_VERSION:
            required = {key: manifest[key] for key in ("records", "splits", "bytes", "samples")}
            return required | {"sha256": manifest.get("sha256", {})}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or is not a record set's manifest ({error!r}).") from error
    raise InputError(f"{folder} has format version {version}, but this release reads {FORMAT_VERSION}: upgrade it.")


def splits_of(folder: Path) -> tuple[str, ...]:
    """A folder in the plain layout has one, "train"."""
    folder = as_path(folder)
    if is_record_set(folder):
        return tuple(read_manifest(folder)["splits"])
    if (folder / STAGING).exists() and not (folder / "image").exists():
        raise InputError(f"{folder} is not finished: run the same `python -m ovton_jax.prepare` command again.")
    return ("train",)


def find_scoring_split(folder: Path) -> str:
    """The split of a prepared set that is least likely to have been trained on."""
    splits = splits_of(folder)
    return next((split for split in ("validation", "test") if split in splits), "train")


class RecordSet:
    """The records of a split that have every label in `needs`, read on demand. `wearing` is as in `PhotoFolder`."""

    def __init__(self, folder: Path | str, split: str, needs: Sequence[str] = (), wearing: Sequence[str] = ()) -> None:
        from array_record.python.array_record_data_source import ArrayRecordDataSource
        from tensorflow_datasets.core.utils.shard_utils import FileInstruction

        folder = as_path(folder)
        manifest, leased_build = read_manifest(folder), None
        while leased_build != manifest["records"]:  # another build may be published before the lease is taken
            lease_build(folder / (leased_build := manifest["records"]), self)
            manifest = read_manifest(folder)
        if split not in manifest["splits"]:
            raise InputError(f"{folder} has no {split} split, only {', '.join(manifest['splits'])}.")
        files = folder / manifest["records"]
        self._files, self._choice = str(files), (split, tuple(needs), tuple(wearing))
        try:
            index = np.load(io.BytesIO((files / INDEX_FILE.format(split)).read_bytes()))
            self._product_rows = np.full(len(index), -1, np.int32)
            if PAIRS_FILE.format(split) in manifest["bytes"]:
                self._product_rows = np.load(io.BytesIO((files / PAIRS_FILE.format(split)).read_bytes()))
        except (OSError, ValueError, EOFError) as error:
            raise self._damaged(error) from error
        chosen = index[:, [INDEX_COLUMNS.index(label) for label in needs]].all(axis=1)
        if wearing:
            chosen &= np.isin(index[:, -1], [category.id for category in CATEGORIES if category.name in wearing])
        self._rows = np.flatnonzero(chosen).astype(np.uint32)
        # Given the lengths, it opens no file before it reads from it.
        self._records = ArrayRecordDataSource(
            [
                FileInstruction(filename=str(files / name), skip=0, take=length, examples_in_shard=length)
                for name, length in manifest["splits"][split].items()
            ]
        )

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"Cannot read {self._files}, which may be damaged ({error}): prepare the set again.")

    def _read_example(self, row: int) -> Mapping[str, Any]:
        try:
            content = self._records[int(row)]
        except (RuntimeError, IndexError) as error:
            raise self._damaged(error) from error
        return _parser().parse_example(content)

    def name(self, index: int) -> str:
        """The photo's path within its data set."""
        return self._read_example(self._rows[index])["name"].decode(errors="replace")

    def has_product(self, index: int) -> bool:
        return bool(self._product_rows[self._rows[index]] >= 0)

    def read_product(self, index: int) -> LabelledPhoto:
        """The product image of the top that person `index` wears. Requires `has_product(index)`."""
        return _from_example(self._read_example(self._product_rows[self._rows[index]]))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> LabelledPhoto:
        return _from_example(self._read_example(self._rows[index]))

    def __repr__(self) -> str:
        return f"RecordSet({self._files!r}, {self._choice})"
