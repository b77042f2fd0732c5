"""The export format: for each network, `<task>.safetensors` and `<task>.json` in one folder."""

import hashlib
import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import save

from ovton_jax.errors import WeightsError
from ovton_jax.io.files import as_path, digest_of, write_atomically
from ovton_jax.labels import Size, Tree
from ovton_jax.terms import Terms, combine_terms
from ovton_jax.weights.hub import find_file, fingerprint_model, is_hub_name, load_tensors
from ovton_jax.weights.tensor_files import DAMAGE_ADVICE

FORMAT_VERSION = 1
BUNDLED = str(Path(__file__).parent / "lite")
PERCEPTION_NAMES = ("parser", "body", "detector", "landmarks")
NETWORK_NAMES = (
    *PERCEPTION_NAMES,
    "kpvton_keypoints",
    "kpvton_tryon",
    "oviton_shape",
    "oviton_appearance",
    "warp",
    "renderer",
)
CALIBRATION_NAME = "quality"  # of the JSON file that calibrates the quality score
CHECKSUM_KEY = "sha256"  # of the safetensors file; exports of 0.4.0 and earlier have none
_MAX_ZEROED_FRACTION = 0.25  # of kernel values; a layer that is initialised to zero and never updated is far smaller


@dataclass(frozen=True, kw_only=True)
class Exported:
    """A trained network: the fields of its Flax module, its input size, and the frozen backbone under it, if any."""

    fields: dict[str, Any]
    size: Size
    backbone: str | None
    variables: Tree
    settings: dict[str, Any] = field(default_factory=dict)  # how it is used, beyond its fields
    provenance: dict[str, Any] = field(default_factory=dict)  # see `training.provenance`


def save_network(folder: Path, task: str, network: Exported, kernel_dtype: str = "float32") -> None:
    """Only kernels take `kernel_dtype`: norm statistics need float32's range, and are few."""
    tensors = {
        name: np.ascontiguousarray(array, kernel_dtype if array.ndim > 1 else np.float32)
        for name, array in flatten_dict(network.variables, sep="/").items()
    }
    content = save(tensors)
    description = {
        "format_version": FORMAT_VERSION,
        "fields": network.fields,
        "size": network.size,
        "backbone": network.backbone,
        **({"settings": network.settings} if network.settings else {}),
        **({"provenance": network.provenance} if network.provenance else {}),
        CHECKSUM_KEY: hashlib.sha256(content).hexdigest(),
    }
    write_atomically(folder / f"{task}.safetensors", content)
    write_atomically(folder / f"{task}.json", json.dumps(description, indent=2).encode() + b"\n")


def has_network(name_or_directory: str, task: str) -> bool:
    try:
        find_file(name_or_directory, f"{task}.json")
    except WeightsError:
        return False
    return True


def read_provenance(name_or_directory: str, task: str) -> dict[str, Any]:
    """It has `terms` at least, which are unknown for an export that does not record them."""
    try:
        provenance = json.loads(find_file(name_or_directory, f"{task}.json").read_bytes())["provenance"]
        return provenance | {"terms": Terms(provenance["terms"])}
    except (OSError, ValueError, KeyError, TypeError):
        return {"terms": Terms.UNKNOWN}


def list_training_sets(name_or_directory: str) -> set[tuple[str, str]]:
    """The name and split of each set that any network or its ancestors learnt from. Both are "" where unrecorded."""
    sets = set()
    for task in (task for task in NETWORK_NAMES if has_network(name_or_directory, task)):
        provenance = read_provenance(name_or_directory, task)
        while provenance:
            sets |= {(entry.get("name", ""), entry.get("split", "")) for entry in provenance.get("data", [{}])}
            provenance = provenance.get("parent", {})
    return sets


def read_terms(name_or_directory: str, tasks: Iterable[str] = NETWORK_NAMES) -> Terms:
    """The most restrictive terms of those of `tasks` that the weights hold. With none of them, they are unknown."""
    present = [task for task in tasks if has_network(name_or_directory, task)]
    return combine_terms([read_provenance(name_or_directory, task)["terms"] for task in present] or [Terms.UNKNOWN])


def find_renderer(name_or_directory: str) -> str | None:
    """The weights whose renderer `auto` uses. Unrestricted weights never take the bundled, non-commercial one."""
    if has_network(name_or_directory, "renderer"):
        return name_or_directory
    return None if read_terms(name_or_directory) is Terms.UNRESTRICTED else BUNDLED


def copy_network(name_or_folder: str, task: str, folder: Path) -> None:
    load_network(name_or_folder, task)  # raises if it is damaged
    for name in (f"{task}.safetensors", f"{task}.json"):
        write_atomically(folder / name, find_file(name_or_folder, name).read_bytes())


def weights_stamp(name_or_folder: str, tasks: Collection[str] = ()) -> str:
    """Changes when any network of `tasks` (by default, all) or its backbone does.

    A hub model's files arrive one by one, so it goes by its revision and its parser's backbone.
    """
    if is_hub_name(name_or_folder):
        path = find_file(name_or_folder, "parser.json")
        return " ".join([path.parent.name, *_fingerprint_backbones([path])])
    directory = as_path(name_or_folder)
    tasks = sorted(tasks or (*(path.stem for path in directory.glob("*.safetensors")), CALIBRATION_NAME))
    paths = [directory / f"{task}.{suffix}" for task in tasks for suffix in ("safetensors", "json")]
    paths = [path for path in paths if path.exists()]
    return " ".join([*map(digest_of, paths), *_fingerprint_backbones(path for path in paths if path.suffix == ".json")])


def _fingerprint_backbones(description_paths: Iterable[Path]) -> list[str]:
    """Skips unreadable descriptions and missing backbones: loading reports them, if their network is used."""
    backbones, fingerprints = set(), []
    for path in description_paths:
        with suppress(OSError, ValueError, KeyError, TypeError):
            backbones.add(str(json.loads(path.read_bytes())["backbone"] or ""))
    for backbone in sorted(backbones - {""}):
        with suppress(WeightsError):
            fingerprints.append(fingerprint_model(backbone))
    return fingerprints


def load_network(name_or_folder: str, task: str) -> Exported:
    path = find_file(name_or_folder, f"{task}.json")
    try:
        description = json.loads(path.read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise WeightsError(f"{path} was written by a later release: upgrade ovton_jax.")
        fields = {name: tuple(v) if isinstance(v, list) else v for name, v in description["fields"].items()}
        (height, width), backbone = description["size"], description["backbone"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WeightsError(f"{path} is damaged: {DAMAGE_ADVICE}.") from error
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error
    tensors = load_tensors(name_or_folder, f"{task}.safetensors")
    _verify_tensors(find_file(name_or_folder, f"{task}.safetensors"), tensors, description.get(CHECKSUM_KEY))
    variables = unflatten_dict({name: array.astype(np.float32) for name, array in tensors.items()}, sep="/")
    settings = description.get("settings", {})
    return Exported(fields=fields, size=(height, width), backbone=backbone, variables=variables, settings=settings)


def _verify_tensors(path: Path, tensors: dict[str, np.ndarray], checksum: str | None) -> None:
    if checksum and digest_of(path) != checksum:
        raise WeightsError(f"{path} is damaged (it fails the {CHECKSUM_KEY} in {path.stem}.json): {DAMAGE_ADVICE}.")
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise WeightsError(
            f"{path} holds values that are not finite: download it again, or export an earlier checkpoint."
        )
    if not checksum:
        kernels = [array for array in tensors.values() if array.ndim > 1]
        zeroed_count = sum(kernel.size for kernel in kernels if not kernel.any())
        if zeroed_count > _MAX_ZEROED_FRACTION * sum(kernel.size for kernel in kernels):
            raise WeightsError(f"{path} is damaged (whole kernels are zero): {DAMAGE_ADVICE}.")
