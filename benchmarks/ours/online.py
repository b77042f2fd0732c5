"""O-VITON's online optimisation: one step of the paper's mode, and the whole of the fast one."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from benchmarks.agreement import step_outputs
from benchmarks.contender import Case, Figures, Outputs
from benchmarks.ours.device import Ours, on_device
from benchmarks.ours.training import samples
from benchmarks.programs import online_optimiser
from ovton_jax.pipelines.online import RUNNING, Pair, compiled


class _Online(Ours):
    def __init__(self, case: Case, **changes: Any) -> None:
        self.optimiser = replace(online_optimiser(ConfigDict(case.config)), **changes)
        self.start, self.loop = compiled(self.optimiser)
        self.params, self.vgg = on_device((case.weights["network"]["params"], case.weights["vgg"]))
        self.pairs = on_device([Pair(*(pair[name] for name in Pair._fields)) for pair in case.inputs["pairs"]])


class OnlineStep(_Online):
    def __init__(self, case: Case) -> None:
        super().__init__(case, mode="paper", max_steps=0)  # so that each call of the loop takes one step
        self._before, self._steps = samples(self.params["generator"]), 0
        self._state, self._fixed = jax.block_until_ready(self.start(self.params, self.vgg, self.pairs[0]))

    def run(self) -> None:
        self._steps += 1
        self._state = jax.block_until_ready(self.loop(self._state._replace(stop=np.int32(RUNNING)), self._fixed))
        if self._state.measured != self._steps:
            raise RuntimeError("The loop has stopped, so no step was timed.")

    def outputs(self) -> Outputs:
        state = self._state
        moments, losses = samples(optax.tree.get(state.adam, "mu")), {"total": float(state.losses[0, 0])}
        outputs = step_outputs(losses, moments, self._before, samples(state.tuned))
        return outputs | {"values/query": np.array(state.query)}


class OnlineTotal(_Online):
    def __init__(self, case: Case) -> None:
        super().__init__(case, mode="fast")

    def run(self) -> None:
        self._ends = [self.optimiser(self.params, self.vgg, pair)[1] for pair in self.pairs]

    def outputs(self) -> Outputs:
        """The two modes start from the same picture and loss, and then part."""
        outputs: Outputs = {}
        for index, (pair, end) in enumerate(zip(self.pairs, self._ends, strict=True)):
            state = jax.jit(self.optimiser.step)(*self.start(self.params, self.vgg, pair))
            outputs[f"values/query{index}"] = np.array(state.query)
            outputs[f"loss/{index}"] = np.array([end.reference_losses[0], end.losses[0]])
        return outputs

    def figures(self) -> Figures:
        return {
            "steps": [end.steps for end in self._ends],
            "reference_losses": [float(end.reference_losses[-1]) for end in self._ends],
        }
