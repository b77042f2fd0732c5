"""Finds and verifies a model's files: in a directory, in a bucket, or by name on the model hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np

from ovton_jax.errors import WeightsError
from ovton_jax.io.files import as_path, digest_of, in_bucket
from ovton_jax.weights.download_checksums import matches_blob_hash
from ovton_jax.weights.tensor_files import read_tensors

MODEL_FILE = "model.safetensors"
# The bundled heads depend on DINOv2's exact features, and published scores on the other networks.
PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
_MAX_TIMEOUT_SECONDS = 2_000_000  # epoll takes a timeout in milliseconds, as a 32-bit integer


def import_hub_client() -> ModuleType:
    """Imports `huggingface_hub`, which is slow, and not needed for a directory.

    With HF_HUB_ETAG_TIMEOUT above `_MAX_TIMEOUT_SECONDS`, its HTTP library raises OverflowError when it connects.
    """
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    return huggingface_hub


def is_hub_name(source: str) -> bool:
    return not (in_bucket(source) or Path(source).is_dir())


def parse_hub_name(name: str) -> tuple[str, str]:
    """Splits "owner/model[@revision]". The default revision is the pinned one, or else "main"."""
    repository, _, revision = str(name).partition("@")
    return repository, revision or PINNED_REVISIONS.get(repository, "main")


def find_file(name_or_folder: str, filename: str) -> Path:
    """One file of a model. The hub is contacted only if its local cache lacks the file, or the file is damaged."""
    if not is_hub_name(name_or_folder):
        path = as_path(name_or_folder) / filename
        if not path.exists():
            raise WeightsError(f"The folder {name_or_folder} has no {filename}.")
        return path

    repository, revision = parse_hub_name(name_or_folder)
    with translate_hub_errors(name_or_folder, filename):
        path = find_cached_file(name_or_folder, filename) or Path(
            import_hub_client().hf_hub_download(repository, filename, revision=revision)
        )
        is_intact = matches_blob_hash(path)
    return path if is_intact else download_again(name_or_folder, path)


def find_cached_file(name: str, filename: str) -> Path | None:
    """The file in the hub's local cache, unverified."""
    repository, revision = parse_hub_name(name)
    cached = import_hub_client().try_to_load_from_cache(repository, filename, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def download_again(name: str, path: Path) -> Path:
    """Replaces the damaged file at `path` in the hub's cache, from the same commit."""
    repository, commit = parse_hub_name(name)[0], path.parent.name
    try:
        if not path.is_symlink():  # huggingface_hub 1 would replace only the blob
            path.unlink(missing_ok=True)
        path = Path(import_hub_client().hf_hub_download(repository, path.name, revision=commit, force_download=True))
    except Exception as error:  # the hub's client raises many unrelated types
        raise WeightsError(
            f"The cached {path.name} of {name} is damaged, and could not be downloaded again: {_get_advice(error)}."
        ) from error
    if not matches_blob_hash(path):
        raise WeightsError(f"The download of {name}'s {path.name} fails its checksum: check the proxy and the disk.")
    return path


def fingerprint_model(name_or_directory: str) -> str:
    """Changes when a pretrained model does: the SHA-256 of its weights or, on the hub, its commit."""
    if not is_hub_name(name_or_directory):
        return digest_of(find_file(name_or_directory, MODEL_FILE))
    revision = parse_hub_name(name_or_directory)[1]
    return revision if re.fullmatch("[0-9a-f]{40}", revision) else find_file(name_or_directory, MODEL_FILE).parent.name


@contextmanager
def translate_hub_errors(name: str, filename: str) -> Iterator[None]:
    """Raises `WeightsError` for any failure of the hub's client, which raises many unrelated types."""
    try:
        yield
    except Exception as error:
        raise WeightsError(
            f"{name} is not a folder, and its {filename} could not be downloaded from the model hub "
            f"({type(error).__name__}): {_get_advice(error)}."
        ) from error


def _get_advice(error: Exception) -> str:
    from huggingface_hub import errors

    match error:
        case errors.HFValidationError():
            return "check the folder's path"
        case errors.RepositoryNotFoundError() | errors.RemoteEntryNotFoundError() | errors.RevisionNotFoundError():
            return "check the name, and for a private model set HF_TOKEN"
        case _:
            return (
                "check the connection and that HF_HUB_OFFLINE is not set, "
                "or copy the hub's cache (HF_HOME) from a machine that has the model"
            )


def load_tensors(name_or_folder: str, filename: str = MODEL_FILE) -> dict[str, np.ndarray]:
    path = find_file(name_or_folder, filename)
    try:
        return read_tensors(path)
    except WeightsError:
        if not is_hub_name(name_or_folder) or path.is_symlink():  # a linked file has passed its checksum
            raise
        return read_tensors(download_again(name_or_folder, path))
