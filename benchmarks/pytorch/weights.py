"""Between Flax's variables and PyTorch's layers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.agreement import sampled
from benchmarks.contender import Outputs

type Layers = dict[str, Any]  # each layer that has weights, under its path in the Flax network


def named_layers(network: Any, names: Iterable[str] | None = None) -> Layers:
    """Gives the names, or else the network's `flax_names`, to the layers with weights, in their order."""
    layers = [layer for layer in network.modules() if list(layer.parameters(recurse=False))]
    return dict(zip(names or network.flax_names, layers, strict=True))


def nested(parts: Mapping[str, Layers]) -> Layers:
    return {f"{part}/{name}": layer for part, layers in parts.items() for name, layer in layers.items()}


def _as_in_flax(tensor: Tensor) -> Tensor:
    """A view. Dense layers on pictures are 1x1 convolutions here, so those keep two more axes of length 1."""
    return tensor.permute(2, 3, 1, 0) if tensor.ndim == 4 else tensor.t()


def _parameters(layers: Layers) -> dict[str, Tensor]:
    return {
        f"{path}/{'bias' if name == 'bias' else 'kernel' if tensor.ndim > 1 else 'scale'}": tensor
        for path, layer in layers.items()
        for name, tensor in layer.named_parameters()
    }


def _flat(tree: Mapping[str, Any]) -> dict[str, Any]:
    branches = nested({name: _flat(value) for name, value in tree.items() if isinstance(value, Mapping)})
    return branches | {name: value for name, value in tree.items() if not isinstance(value, Mapping)}


@torch.no_grad()
def load_flax(layers: Layers, variables: Mapping[str, Any]) -> None:
    tensors, arrays = _parameters(layers), _flat(variables["params"]) | _flat(variables.get("batch_stats", {}))
    for path, layer in layers.items():
        if isinstance(layer, nn.BatchNorm2d):
            tensors |= {f"{path}/{name}": getattr(layer, f"running_{name}") for name in ("mean", "var")}
    if tensors.keys() != arrays.keys():
        raise ValueError(f"The networks differ in these arrays: {sorted(tensors.keys() ^ arrays.keys())}.")
    for name, tensor in tensors.items():
        _as_in_flax(tensor).copy_(torch.from_numpy(np.array(arrays[name])))


def samples(layers: Layers, of: Callable[[Tensor], Tensor] = lambda parameter: parameter) -> Outputs:
    """Of each parameter, or of what goes with it, under Flax's names."""
    parameters = _parameters(layers)
    return {name: sampled(_as_in_flax(of(tensor)).numpy(force=True)) for name, tensor in parameters.items()}
