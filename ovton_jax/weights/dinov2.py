"""Reads DINOv2 weights in the layout of the `transformers` library."""

import math

import numpy as np

from ovton_jax.errors import WeightsError
from ovton_jax.labels import Tree
from ovton_jax.weights.hub import load_tensors


def load_dinov2(name_or_folder: str) -> Tree:
    """Variables for `models.dinov2.DinoV2`."""
    try:
        return {"params": _convert(load_tensors(name_or_folder))}
    except KeyError as error:
        raise WeightsError(f"{name_or_folder} is not a DINOv2 model: it has no {error.args[0]}.") from error


def _convert(tensors: dict[str, np.ndarray]) -> Tree:
    def linear(*names: str, scale: np.ndarray | float = 1.0) -> Tree:
        return {
            "kernel": np.concatenate([tensors[f"{name}.weight"] for name in names]).T * scale,
            "bias": np.concatenate([tensors[f"{name}.bias"] for name in names]) * scale,
        }

    def norm(name: str) -> Tree:
        return {"scale": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}

    def block(name: str) -> Tree:
        return {
            "norm1": norm(f"{name}.norm1"),
            "qkv": linear(*(f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))),
            "out": linear(f"{name}.attention.output.dense", scale=tensors[f"{name}.layer_scale1.lambda1"]),
            "norm2": norm(f"{name}.norm2"),
            "fc1": linear(f"{name}.mlp.fc1"),
            "fc2": linear(f"{name}.mlp.fc2", scale=tensors[f"{name}.layer_scale2.lambda1"]),
        }

    positions = tensors["embeddings.position_embeddings"][0]
    grid, width = math.isqrt(len(positions)), positions.shape[-1]
    embed = "embeddings.patch_embeddings.projection"
    depth = sum(name.endswith(".norm1.weight") for name in tensors)
    return {
        "embed": {
            "kernel": tensors[f"{embed}.weight"].transpose(2, 3, 1, 0).reshape(-1, width),
            "bias": tensors[f"{embed}.bias"],
        },
        "class_token": tensors["embeddings.cls_token"][0, 0] + positions[0],
        "positions": positions[1:].reshape(grid, grid, width),
        "norm": norm("layernorm"),
        **{f"block{index + 1}": block(f"encoder.layer.{index}") for index in range(depth)},
    }
