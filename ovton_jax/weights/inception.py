"""Reads Inception-v3 weights with the tensor names of torchvision, timm and pytorch-fid."""

from pathlib import Path

import numpy as np
import pooch

from ovton_jax import runtime
from ovton_jax.errors import WeightsError
from ovton_jax.labels import Tree
from ovton_jax.weights.hub import load_tensors
from ovton_jax.weights.pytorch_file import tensors_if_known

# TensorFlow's weights of 2015-12-05, as the authors of pytorch-fid publish them.
ADDRESS = "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/pt_inception-2015-12-05-6726825d.pth"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
_TIMEOUT_SECONDS = 30
_NORM_EPSILON = 1e-3


def fetch_2015() -> Path:
    """The file that defines FID, downloaded unless an intact copy is cached."""
    download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        return Path(pooch.retrieve(ADDRESS, SHA256, Path(ADDRESS).name, runtime.cache_folder(), downloader=download))
    except OSError as error:
        raise WeightsError(
            f"{ADDRESS} could not be downloaded ({error}): fetch it elsewhere, and give the file as --inception."
        ) from error
    except ValueError as error:
        raise WeightsError(f"{ADDRESS} sent another file than the 2015 weights: give those as --inception.") from error


def load_inception(source: str) -> tuple[Tree, bool]:
    """Variables for `models.inception`, and whether they are the 2015 weights, which only their SHA-256 proves.

    `source` is that file, a safetensors file, a folder or a model hub name.
    """
    path = Path(source)
    names_a_file = path.is_file() or path.suffix in (".safetensors", ".pth", ".pt")
    of_2015 = names_a_file and path.suffix != ".safetensors"
    if names_a_file and not path.is_file():
        raise WeightsError(f"{source} does not exist.")
    if of_2015:
        tensors = _read_2015(path)
    else:
        tensors = load_tensors(str(path.parent), path.name) if names_a_file else load_tensors(source)
    try:
        return _convert({name: tensor.astype(np.float32) for name, tensor in tensors.items()}), of_2015
    except (KeyError, ValueError) as error:
        raise not_an_inception(source) from error


def not_an_inception(source: str) -> WeightsError:
    return WeightsError(f"{source} does not hold an Inception-v3 with torchvision's tensor names.")


def _read_2015(path: Path) -> dict[str, np.ndarray]:
    try:
        tensors = tensors_if_known(path.read_bytes(), SHA256)
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror}.") from error
    if tensors is None:
        raise WeightsError(f"{path} is not pytorch-fid's {Path(ADDRESS).name}, and other weights must be safetensors.")
    return tensors


def _convert(tensors: dict[str, np.ndarray]) -> Tree:
    def with_its_norm(name: str) -> Tree:
        scale = tensors[f"{name}.bn.weight"] / np.sqrt(tensors[f"{name}.bn.running_var"] + _NORM_EPSILON)
        return {
            "kernel": tensors[f"{name}.conv.weight"].transpose(2, 3, 1, 0) * scale,
            "bias": tensors[f"{name}.bn.bias"] - tensors[f"{name}.bn.running_mean"] * scale,
        }

    convs = (name.removesuffix(".conv.weight") for name in tensors if name.endswith(".conv.weight"))
    classifier = {"kernel": tensors["fc.weight"].T, "bias": tensors["fc.bias"]}
    return {"fc": classifier, **{name: with_its_norm(name) for name in convs}}
