"""What `train --dry-run` reports about one stage. It traces the training step, and neither compiles nor runs it."""

import json
from collections.abc import Mapping

import jax
from flax.traverse_util import flatten_dict

from ovton_jax import runtime
from ovton_jax.models.convolution import target_platform
from ovton_jax.training.batches import stack_padded
from ovton_jax.training.step import Steps
from ovton_jax.training.task import Task

_REFERENCE_FLOPS = 100e12  # a second: about what one recent accelerator sustains in bfloat16


def describe_settings(settings: Mapping, sources: Mapping[str, str], default_source: str) -> list[str]:
    """`sources` names the flag that set a setting, by its dotted name or by a prefix of that."""

    def find_source(name: str) -> str:
        matches = [prefix for prefix in sources if f"{name}.".startswith(f"{prefix}.")]
        return sources[max(matches, key=len)] if matches else default_source

    flat = flatten_dict(dict(settings), sep=".")
    return [f"  {name} = {json.dumps(flat[name])}  ({find_source(name)})" for name in sorted(flat)]


def estimate_cost(task: Task) -> str:
    """Reads one example and the pretrained loss networks, so it raises if either is unusable."""
    steps, key, frozen = Steps(task, runtime.data_mesh()), jax.random.key(0), task.frozen()
    row_count = jax.device_count() * task.config.compute.microbatches
    batch = stack_padded([task.examples(train=True)[0]], row_count)
    variables = jax.eval_shape(steps.init, frozen, batch, key)
    state = jax.eval_shape(steps.start, variables)
    state_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves((state, variables, frozen)))

    def compute_gradient(variables: dict, frozen: dict, batch: dict) -> dict:
        batch = dict(task.preprocess(frozen, batch, key))
        return jax.grad(lambda x: sum(term.sum() for term in task.loss(x, frozen, batch, key)[0].values()))(variables)

    with target_platform("gpu"):  # the CPU's convolutions have loops, whose operations would count once
        cost = jax.jit(compute_gradient).lower(variables, frozen, batch).cost_analysis()
    memory = f"Weights, gradients and optimiser state take {state_bytes / 1e9:.2f} GB, without activations."
    if not cost:
        return memory
    total_flops = cost["flops"] / row_count * task.config.batch_size * task.config.steps
    hours = total_flops / _REFERENCE_FLOPS / 3600
    return f"{memory} The run is {total_flops:.1e} FLOP: {hours:.2g} hours at {_REFERENCE_FLOPS / 1e12:.0f} TFLOP/s."
