"""The settings that follow from a run's data and devices: UV, the batch size and the number of steps."""

import json
from contextlib import suppress
from pathlib import Path

import jax
from ml_collections import ConfigDict

from ovton_jax.configs.common import POD_DEVICE_COUNT, scale_batch_size
from ovton_jax.data.sources import prepared_photos
from ovton_jax.io.files import as_path
from ovton_jax.training.outputs import has_checkpoints


def lacks_uv(config: ConfigDict) -> bool:
    """Whether any set that the run reads has no UV. Drawings have it."""
    root, sources = as_path(config.data.root), config.data.sources.values()
    directories = [root / source.folder for source in sources if source.kind == "folder" and source.weight > 0]
    return any(len(prepared_photos(directory, config.data.split, ("uv",))) < 2 for directory in directories)


def fit_batch_to_devices(config: ConfigDict, workdir: Path) -> None:
    """Keeps a pod's rows on each device. A resumed run keeps the batch that it began with, on any devices."""
    batch_size = config.batch_size * jax.device_count() // POD_DEVICE_COUNT
    with suppress(OSError, ValueError, KeyError):
        if has_checkpoints(workdir):
            batch_size = json.loads((workdir / "config.json").read_bytes())["batch_size"]
    scale_batch_size(config, batch_size)


def count_steps(config: ConfigDict, record_count: int) -> int:
    """The steps in which a run sees `record_count` records `config.epochs` times."""
    return max(1, round(config.epochs * record_count / config.batch_size))
