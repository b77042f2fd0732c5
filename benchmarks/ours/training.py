"""One step of the trainer."""

from typing import cast

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh
from ml_collections import ConfigDict

from benchmarks.agreement import sampled, step_outputs
from benchmarks.contender import Case, Outputs, Tree
from benchmarks.ours.device import Ours, on_device
from ovton_jax import runtime
from ovton_jax.models.convolution import compute_dtype
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.step import Steps


def samples(params: Tree) -> Outputs:
    return {name: sampled(np.array(leaf)) for name, leaf in flatten_dict(params, sep="/").items()}


class TrainingStep(Ours):
    def __init__(self, case: Case) -> None:
        self._task = task = cast(NetworkTask, make_task(ConfigDict(case.config)))
        task.config.compute.dtype = compute_dtype.value
        steps = Steps(task, Mesh(jax.devices()[:1], (runtime.DATA_AXIS,)))
        state = steps.start(task.grouped(on_device(case.weights["network"])))
        given = (on_device(case.weights["vgg"]), on_device(case.inputs), jax.random.key(0))
        self._state, self._given = jax.block_until_ready(jax.device_put((state, given), steps.placement.replicated))
        self._before, self._step = self._weights(), runtime.jit_convolutions(steps.train, donate_argnums=0)

    def _weights(self) -> Outputs:
        return samples(self._task.whole(self._state.variables)["params"])

    def run(self) -> None:
        self._state, self._logged = jax.block_until_ready(self._step(self._state, *self._given))

    def outputs(self) -> Outputs:
        moments: Outputs = {}
        for state in self._state.optimizer_states.values():
            moments |= samples(optax.tree.get(state, "mu"))
        losses = {name: float(value) for name, value in self._logged.items() if name not in ("loss", "gradient_norm")}
        return step_outputs(losses, moments, self._before, self._weights())


ShapeStep = AppearanceStep = TryOnStep = TrainingStep
