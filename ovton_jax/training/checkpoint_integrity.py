"""Detects a damaged checkpoint before Orbax reads it.

Orbax stores no checksum of array data. When its read fails, it prints a traceback for each pending array, and the hosts
of a job need not all fail.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorstore
from jax.experimental import multihost_utils

from ovton_jax.errors import TrainingError
from ovton_jax.io.files import in_bucket
from ovton_jax.labels import Tree

FORMAT_VERSION = 1
ITEM_NAME = "default"  # Orbax's subdirectory for the state
_ARRAY_DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}  # by the name of an array's metadata
# TensorStore's other status codes, such as PERMISSION_DENIED and UNAVAILABLE, say nothing about the content.
_DAMAGE_CODES = ("DATA_LOSS", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "OUT_OF_RANGE")


def build_metadata(state: Tree, score: float | None) -> dict[str, float | None]:
    """A checkpoint's custom metadata. Every host must call it."""
    shards = (shard for leaf in jax.tree.leaves(state) for shard in leaf.addressable_shards if shard.replica_id == 0)
    checksum = _sum_bit_patterns(np.asarray(shard.data) for shard in shards)
    if jax.process_count() > 1:
        checksum = _sum_bit_patterns([multihost_utils.process_allgather(np.uint32(checksum))])
    return {"format_version": FORMAT_VERSION, "checksum": checksum, "score": score}


def read_score(step_directory: Path) -> float | None:
    """None if the checkpoint records none, or is damaged."""
    with suppress(OSError, ValueError):
        return _read_metadata(step_directory).get("score")
    return None


def _read_metadata(step_directory: Path) -> dict[str, Any]:
    return json.loads((step_directory / "_CHECKPOINT_METADATA").read_bytes()).get("custom_metadata") or {}


def is_intact(step_directory: Path) -> bool:
    """Reads the whole checkpoint. Those of 0.4.0 and earlier have no checksum, so they need only decode."""
    item_directory = step_directory / ITEM_NAME
    try:
        metadata = _read_metadata(step_directory)
        if metadata.get("format_version", 1) > FORMAT_VERSION:
            raise TrainingError(f"{step_directory} was written by a later release: upgrade ovton_jax.")
        optional_paths = (*item_directory.glob("_sharding"), *item_directory.glob("array_metadatas/*"))
        for path in (item_directory / "_METADATA", *optional_paths):
            json.loads(path.read_bytes())
    except (ValueError, FileNotFoundError):
        return False
    except OSError as error:
        raise TrainingError(f"Cannot read {step_directory}: {error.strerror or error}.") from error
    try:
        arrays = _read_arrays(item_directory)
    except ValueError as error:
        if str(error).startswith(_DAMAGE_CODES):
            return False
        raise TrainingError(f"Cannot read {step_directory}: {str(error).partition(' [')[0]}.") from error
    return bool(arrays) and metadata.get("checksum") in (None, _sum_bit_patterns(arrays))


def _read_arrays(item_directory: Path) -> list[np.ndarray]:
    base: Any = f"{item_directory}/" if in_bucket(item_directory) else {"driver": "file", "path": f"{item_directory}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    keys = [key.decode().rpartition("/") for key in store.list().result()]
    opened = [
        tensorstore.open({"driver": _ARRAY_DRIVERS[filename]}, kvstore=store / f"{array_name}/", read=True)
        for array_name, _, filename in keys
        if filename in _ARRAY_DRIVERS
    ]
    reads = [array.result().read() for array in opened]
    return [read.result() for read in reads]


def _sum_bit_patterns(arrays: Iterable[np.ndarray]) -> int:
    """The elements' sum as unsigned integers, modulo 2**32. It does not depend on how the arrays are sharded."""
    return sum(int(array.view(f"u{array.itemsize}").sum(dtype=np.uint32)) for array in arrays) % 2**32
