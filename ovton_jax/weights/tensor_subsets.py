"""Loads some tensors of a model. From the hub, it downloads only their byte ranges."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovton_jax.errors import WeightsError
from ovton_jax.io.files import stamp_of, write_atomically
from ovton_jax.weights import hub
from ovton_jax.weights.download_checksums import get_assets_directory, matches_blob_hash, matches_sha256
from ovton_jax.weights.tensor_files import open_tensors

_LENGTH_BYTES = 8  # a safetensors file is its header's length, a JSON header, and the data
_SOURCE_NAMES_KEY = "ovton_jax.source_tensor_names"


class TensorSubset(NamedTuple):
    tensors: dict[str, np.ndarray]  # the requested tensors that the model has
    all_names: list[str]  # of every tensor in the model


class _RangeNotSupportedError(Exception):
    """The server answered a range request with the whole file."""


def load_tensor_subset(name_or_directory: str, names: Collection[str]) -> TensorSubset:
    path = _find_or_download_subset(name_or_directory, names) if hub.is_hub_name(name_or_directory) else None
    with open_tensors(path or hub.find_file(name_or_directory, hub.MODEL_FILE)) as file:
        stored_names = file.keys()
        source_names = (file.metadata() or {}).get(_SOURCE_NAMES_KEY)
        tensors = {name: file.get_tensor(name) for name in names if name in stored_names}
    return TensorSubset(tensors, json.loads(source_names) if source_names else stored_names)


def _find_or_download_subset(model_name: str, names: Collection[str]) -> Path | None:
    """An intact file that holds `names`, or None if the server can only send the whole model.

    Subsets are cached in the assets directory, each named by its SHA-256.
    """
    repository, revision = hub.parse_hub_name(model_name)
    subset_key = stamp_of(revision, sorted(names))[:16]
    directory = get_assets_directory() / repository.replace("/", "--") / subset_key
    for path in directory.glob("*.safetensors"):
        if matches_sha256(path, path.stem):
            return path
    with hub.translate_hub_errors(model_name, hub.MODEL_FILE):
        if (whole_file := hub.find_cached_file(model_name, hub.MODEL_FILE)) and matches_blob_hash(whole_file):
            with suppress(WeightsError), open_tensors(whole_file):
                return whole_file
        try:
            content = _download_subset(repository, revision, names)
        except _RangeNotSupportedError:
            return None
    path = directory / f"{hashlib.sha256(content).hexdigest()}.safetensors"
    write_atomically(path, content)
    return path


def _download_subset(repository: str, revision: str, names: Collection[str]) -> bytes:
    """The content of a safetensors file with those of `names` that the model has."""
    client = hub.import_hub_client()
    url = client.hf_hub_url(repository, hub.MODEL_FILE, revision=revision)
    commit = client.get_hf_file_metadata(url, timeout=client.constants.HF_HUB_ETAG_TIMEOUT).commit_hash
    url = client.hf_hub_url(repository, hub.MODEL_FILE, revision=commit)  # a branch could move between two requests
    data_start = _LENGTH_BYTES + int.from_bytes(_download_range(url, 0, _LENGTH_BYTES), "little")
    source_header = json.loads(_download_range(url, _LENGTH_BYTES, data_start))
    source_header.pop("__metadata__", None)
    header, data = {"__metadata__": {_SOURCE_NAMES_KEY: json.dumps(list(source_header))}}, bytearray()
    for name in sorted(source_header.keys() & names):
        start, stop = source_header[name]["data_offsets"]
        header[name] = source_header[name] | {"data_offsets": [len(data), len(data) + stop - start]}
        data += _download_range(url, data_start + start, data_start + stop)
    encoded_header = json.dumps(header).encode()
    encoded_header += b" " * (-len(encoded_header) % _LENGTH_BYTES)  # aligns the data
    return len(encoded_header).to_bytes(_LENGTH_BYTES, "little") + encoded_header + data


def _download_range(url: str, start: int, stop: int) -> bytes:
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff

    headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    with http_stream_backoff("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        hf_raise_for_status(response)
        if response.status_code != 206:
            raise _RangeNotSupportedError
        content = response.read()
    if len(content) != stop - start:
        raise ConnectionError(f"{url} sent {len(content)} bytes for a range of {stop - start}.")
    return content
