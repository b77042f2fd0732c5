"""Exported networks, ready to call on one picture."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.errors import FlaxError
from jax import export

from ovton_jax import runtime
from ovton_jax.errors import WeightsError
from ovton_jax.geometry.frames import Frame
from ovton_jax.inference.devices import cached_per_device
from ovton_jax.inference.programs import traced_once
from ovton_jax.labels import Picture, Tree
from ovton_jax.models.backbone import frozen_features, patch_features
from ovton_jax.models.convolution import for_inference
from ovton_jax.models.layers import to_signed
from ovton_jax.models.retinanet import Detections
from ovton_jax.weights.dinov2 import load_dinov2
from ovton_jax.weights.exported import load_network

export.register_namedtuple_serialization(Detections, serialized_name="ovton_jax.Detections")
_stored_features = jax.jit(traced_once(patch_features, "backbone"))


def _apply(network: nn.Module, variables: Tree, *inputs: Any) -> Tree:
    return network.apply(variables, *inputs)


@cache
def _compiled(function: Callable, network: nn.Module) -> Callable:
    def on_one(variables: Tree, inputs: Tree) -> Tree:
        outputs = function(network, variables, *jax.tree.map(lambda leaf: leaf[None], inputs))
        return jax.tree.map(lambda leaf: leaf[0], outputs)

    return runtime.jit_convolutions(traced_once(on_one, _name(function), network))


def _name(function: Callable) -> tuple:
    if isinstance(function, partial):
        return _name(function.func), function.args, function.keywords
    return function.__module__, function.__qualname__


class Network:
    """Calls `function(network, variables, *inputs)` on inputs without a batch axis, and returns NumPy arrays."""

    def __init__(self, weights: str, task: str, network_class: type[nn.Module], function: Callable = _apply) -> None:
        exported = load_network(weights, task)
        self._mismatch = f"The {task} weights in {weights} do not fit their {task}.json: export them again."
        try:
            self.module: Any = network_class(**exported.fields)
        except TypeError as error:
            raise WeightsError(self._mismatch) from error
        self.size, self.backbone, self.settings = exported.size, exported.backbone, exported.settings
        self.variables, self._function = for_inference(jax.device_put(exported.variables)), function
        self.backbone_variables = _backbone(self.backbone) if self.backbone else None

    def __call__(self, *inputs: Any) -> Tree:
        return self.run(self._function, *inputs)

    def compute_features(self, image: Picture) -> jax.Array | None:
        """The frozen backbone's features, or None if the network has no backbone."""
        return frozen_features(self.backbone_variables, image, _stored_features) if self.backbone_variables else None

    def run(self, function: Callable, *inputs: Any) -> Tree:
        """The same with another function. Each is compiled once, so it must be the same object every time."""
        try:
            return jax.device_get(_compiled(function, self.module)(self.variables, inputs))
        except FlaxError as error:
            raise WeightsError(self._mismatch) from error


@cached_per_device
def _backbone(name: str) -> Tree:
    return jax.device_put(load_dinov2(name))


class Window:
    """A box on a photo. Networks with the same input size and backbone share its picture and features."""

    def __init__(self, picture: Picture, box: np.ndarray, margin: float = 0.0) -> None:
        self._picture, self._box, self._margin = picture, box, margin
        self._inputs: dict[tuple, tuple[np.ndarray, jax.Array | None]] = {}

    def frame(self, network: Network) -> Frame:
        return Frame.around(self._box, network.size, margin=self._margin)

    def run(self, network: Network, *inputs: Any) -> Tree:
        key = network.size, network.backbone
        if key not in self._inputs:
            framed = self.frame(network).picture(self._picture)
            self._inputs[key] = to_signed(framed), network.compute_features(framed)
        return network(*self._inputs[key], *inputs)
