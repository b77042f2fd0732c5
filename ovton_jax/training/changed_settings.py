"""Whether a config may go on from the checkpoints of a run that had another."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from ovton_jax.errors import TrainingError
from ovton_jax.training.outputs import has_checkpoints

# With another value for one of these, the weights or the position in the data would mean something else.
_BINDING = ("task", "model", "size", "backbone", "batch_size", "seed")
# A resumed run may change these freely: they set its length, its speed or its reports, or apply only at its start.
_FREE = re.compile(
    r"steps|epochs|time_limit|log_every|checkpoint_every|keep_checkpoints|export_dtype|start_from|pretrained|online\..*"
    r"|compute\.(remat|shard_state|profile)|data\.(threads|workers|held_out|held_out_root|feature_cache|cache_records)"
)


def check_settings(workdir: Path, config: ConfigDict, *, allow_changes: bool) -> list[str]:
    """Describes each change since the run's config.json. Raises for one that alters results, unless it is allowed."""
    before, now = {}, _flatten_settings(config.to_json())
    with suppress(FileNotFoundError, ValueError):  # without it, only the arrays' shapes can be compared
        if has_checkpoints(workdir):
            before = _flatten_settings((workdir / "config.json").read_text())
    changes = {name: f"{name} was {old}, is {now[name]}" for name, old in before.items() if now.get(name, old) != old}
    if binding := [change for name, change in changes.items() if name.split(".")[0] in _BINDING]:
        raise build_mismatch_error(workdir, binding)
    if not allow_changes and (altering := [change for name, change in changes.items() if not _FREE.fullmatch(name)]):
        raise TrainingError(
            f"Settings that alter the results of the run in {workdir} have changed ({'; '.join(altering)}): "
            "restore them, or pass --allow-changes."
        )
    return list(changes.values())


def build_mismatch_error(workdir: Path, causes: Iterable[str]) -> TrainingError:
    return TrainingError(
        f"The checkpoint in {workdir} does not fit this config ({'; '.join(causes)}): use a new work directory."
    )


def _flatten_settings(text: str) -> dict[str, Any]:
    return flatten_dict(json.loads(text), sep=".")
