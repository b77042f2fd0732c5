"""The TFDS builder, and putting what it builds in place."""

import io
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from etils import epath
from tensorflow_datasets.core.dataset_builder import ShardBasedBuilder

from ovton_jax.data import records
from ovton_jax.data.build_leases import lock_unleased_build
from ovton_jax.data.sets.staging import Staging, open_staging
from ovton_jax.errors import InputError
from ovton_jax.io.files import as_path, digest_of, in_bucket, write_atomically
from ovton_jax.labels import LabelledPhoto

SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it
_BUILD = re.compile(r"ovton_records-[0-9a-f]{16}")
_BUILT_FILE = re.compile(
    r"ovton_photos-\w+\.array_record-\d+-of-\d+|\w+\.(index|pairs)\.npy|(dataset_info|features)\.json"
)


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look for this set in its own public bucket."""


class OvtonPhotos(ShardBasedBuilder):
    """Writes shard by shard: the usual builder's shuffler holds a gigabyte in memory and a second copy on disk."""

    VERSION = tfds.core.Version(f"{records.FORMAT_VERSION}.0.0")

    def __init__(self, staging: Staging, data_dir: Path) -> None:
        self._staging = staging
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        description = "Photos of people and garments. Labels that their source lacks are model-labelled."
        return _LocalInfo(builder=self, description=description, features=records.features(), disable_shuffling=True)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        return {
            split: [partial(self._staging.examples, split, *shard) for shard in shards]
            for split, shards in self._staging.shards(SHARD_BYTES).items()
        }


def publish(staging: Staging, output: Path) -> None:
    """Builds the kept photos into the set at `output`. Earlier builds are deleted afterwards, unless in use."""
    name, scratch = f"ovton_records-{staging.stamp()}", staging.folder / "build"
    shutil.rmtree(scratch, ignore_errors=True)
    if not _is_built(output, name):
        builder = OvtonPhotos(staging, scratch)
        with redirect_stdout(io.StringIO()):  # it would speak of a download
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        built, splits = Path(builder.data_dir), {}
        for split, info in builder.info.splits.items():
            splits[split] = dict(zip(info.filenames, info.shard_lengths, strict=True))
            arrays = {records.INDEX_FILE: staging.index(split), records.PAIRS_FILE: staging.find_product_rows(split)}
            for pattern, array in arrays.items():
                np.save(buffer := io.BytesIO(), array)
                write_atomically(built / pattern.format(split), buffer.getvalue())
        sizes = {file.name: file.stat().st_size for file in sorted(built.iterdir())}
        digests = {file_name: digest_of(built / file_name) for file_name in sizes}
        for file_name in sizes:
            _move(built / file_name, output / name / file_name)
        manifest = {"format_version": records.FORMAT_VERSION, "records": name, "splits": splits, "bytes": sizes}
        manifest["sha256"] = digests
        manifest["samples"] = {split: staging.samples(split) for split in splits}
        write_atomically(output / records.MANIFEST, json.dumps(manifest, indent=1).encode())
        shutil.rmtree(scratch)
    for folder in list(output.iterdir()):
        if _BUILD.fullmatch(folder.name) and folder.name != name:
            with lock_unleased_build(folder) as is_unleased:
                if is_unleased:
                    _remove_build(folder)


def _is_built(output: Path, name: str) -> bool:
    if not records.is_record_set(output) or (manifest := records.read_manifest(output))["records"] != name:
        return False
    files = {output / name / file_name: size for file_name, size in manifest["bytes"].items()}
    if not all(file.exists() and epath.Path(file).stat().length == size for file, size in files.items()):
        return False
    return all(digest_of(output / name / file_name) == digest for file_name, digest in manifest["sha256"].items())


def _move(source: Path, target: Path) -> None:
    if target.exists() and digest_of(target) == digest_of(source):
        return  # a reader's lease is on the existing inode
    if in_bucket(target):
        write_atomically(target, source.read_bytes())
    else:
        target.parent.mkdir(exist_ok=True)
        source.replace(target)


def _remove_build(folder: Path) -> None:
    """Leaves any file that someone else has put there."""
    for file in list(folder.iterdir()):
        if _BUILT_FILE.fullmatch(file.name):
            file.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def write_records(folder: Path | str, splits: Mapping[str, Iterable[tuple[str, LabelledPhoto]]]) -> None:
    """Makes a new record set from named photos, which it orders by name. Pictures are stored as PNG."""
    with open_staging(folder := as_path(folder)) as staging:
        if records.is_record_set(folder):
            raise InputError(f"{folder} holds a record set already.")
        for split, photos in splits.items():
            for name, photo in photos:
                staging.put(split, name, uuid.uuid4().hex, photo, with_image=True)
                staging.keep(split, name)
        publish(staging, folder)
    shutil.rmtree(staging.folder)
