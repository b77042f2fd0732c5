"""What a run's weights were made from. It is kept in the work directory, since a resumed run may be given less."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from ovton_jax.data.set_terms import SetTerms
from ovton_jax.io.files import as_path, write_atomically
from ovton_jax.terms import Terms, combine_terms
from ovton_jax.weights.exported import BUNDLED, read_provenance

PROVENANCE_FILE = ".ovton_provenance"
_PRETRAINED_SETTINGS = ("backbone", "pretrained", "perceptual.model", "loss.vgg")


def record_provenance(config: ConfigDict, workdir: Path, *, is_resumed: bool) -> dict[str, Any]:
    """The run's provenance, without its step. It names directories by their last component only."""
    parent = _describe_parent(config) if config.get("start_from") else None
    data = _describe_data(config)
    if is_resumed:
        earlier: dict[str, Any] = {"parent": parent, "data": [{"name": "unrecorded", "terms": Terms.UNKNOWN}]}
        with suppress(OSError, ValueError):
            earlier = json.loads((workdir / PROVENANCE_FILE).read_bytes())
        parent, data = earlier["parent"], earlier["data"] + [entry for entry in data if entry not in earlier["data"]]
    settings = (_get_setting(config, name) for name in _PRETRAINED_SETTINGS)
    provenance = {
        "parent": parent,
        "data": data,
        "pretrained": sorted({_shorten_path(name) for name in settings if name}),
        "terms": combine_terms(entry["terms"] for entry in (*data, *filter(None, [parent]))),
    }
    if jax.process_index() == 0:
        write_atomically(workdir / PROVENANCE_FILE, json.dumps(provenance).encode())
    return provenance


def _describe_parent(config: ConfigDict) -> dict[str, Any]:
    name = "bundled" if config.start_from == BUNDLED else _shorten_path(config.start_from)
    return {"name": name, **read_provenance(config.start_from, config.task)}


def _describe_data(config: ConfigDict) -> list[dict[str, str]]:
    entries = []
    for source in config.data.sources.values():
        if source.weight > 0 and source.kind.startswith("drawn"):
            entries.append({"name": source.kind, "terms": Terms.UNRESTRICTED.value})
        elif source.weight > 0:
            directory = as_path(config.data.root) / source.folder
            split = source.get("split", config.data.get("split", "train"))
            terms = SetTerms.read_directory(directory).combine_parts()
            entries.append({"name": directory.name, "split": split, "terms": terms})
    return entries


def _get_setting(config: ConfigDict, name: str) -> str | None:
    if name == "loss.vgg" and not config.get("loss.vgg_stages"):
        return None
    return config.get(name)


def _shorten_path(name: str) -> str:
    """A model hub name stays whole."""
    return Path(name).name if Path(name).exists() else name
