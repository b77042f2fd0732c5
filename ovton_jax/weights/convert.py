"""Pretrained ResNets and VGGs, from the tensor names of timm and torchvision to Flax variables."""

import re

import numpy as np
from flax.traverse_util import unflatten_dict

from ovton_jax.errors import WeightsError
from ovton_jax.labels import Tree
from ovton_jax.weights.hub import load_tensors
from ovton_jax.weights.tensor_subsets import load_tensor_subset

_NORM_LEAVES = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}
_RESNET_TENSOR = re.compile(r"(?:(layer\d)\.(\d+)\.)?(conv\d|bn\d|downsample\.[01])\.(weight|bias|running_\w+)")
_SHORTCUT = {"downsample.0": "conv_shortcut", "downsample.1": "bn_shortcut"}
# Where each stage's convolutions sit in `features`, among the ReLUs and poolings.
_VGG_POSITIONS = {
    16: ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)),
    19: ((0, 2), (5, 7), (10, 12, 14, 16), (19, 21, 23, 25), (28, 30, 32, 34)),
}


def _kernel(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(2, 3, 1, 0)


def load_resnet(name_or_folder: str) -> Tree:
    """Variables for `models.resnet.ResNet`, from a model such as "timm/resnet50.a1_in1k"."""
    tensors = load_tensors(name_or_folder)
    if not {"conv1.weight", "bn1.running_var", "layer4.0.conv1.weight"} <= tensors.keys():
        raise WeightsError(f"{name_or_folder} does not hold a ResNet with timm's tensor names.")
    flat = {}
    for name, tensor in tensors.items():
        if match := _RESNET_TENSOR.fullmatch(name):
            stage, block, layer, leaf = match.groups()
            layer = _SHORTCUT.get(layer, layer)
            path = (f"{stage}_{block}", layer) if stage else (layer,)
            if layer.startswith("conv"):
                flat["params", *path, "kernel"] = _kernel(tensor)
            else:
                collection, leaf = _NORM_LEAVES[leaf]
                flat[collection, *path, leaf] = tensor
    return unflatten_dict(flat)


def load_vgg(name_or_folder: str, depth: int, stages: int = 5) -> Tree:
    """Variables for `models.vgg.VGG(depth, stages)`, from a model such as "timm/vgg19.tv_in1k"."""
    if not stages:
        return {}
    positions = _VGG_POSITIONS[depth]
    layers = {
        f"conv{stage}_{index}": f"features.{position}"
        for stage, convs in enumerate(positions[:stages], 1)
        for index, position in enumerate(convs[:1] if stage == stages else convs, 1)
    }
    used_names = [f"{layer}.{leaf}" for layer in layers.values() for leaf in ("weight", "bias")]
    tensors, all_names = load_tensor_subset(name_or_folder, used_names)
    expected = {f"features.{at}.{leaf}" for stage in positions for at in stage for leaf in ("weight", "bias")}
    if {name for name in all_names if name.startswith("features.")} != expected:
        raise WeightsError(f"{name_or_folder} does not hold a VGG-{depth} with timm's tensor names.")
    return {
        "params": {
            name: {"kernel": _kernel(tensors[f"{layer}.weight"]), "bias": tensors[f"{layer}.bias"]}
            for name, layer in layers.items()
        }
    }
