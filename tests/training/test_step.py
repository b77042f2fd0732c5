"""Each way of working out a step, against the plain one."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from benchmarks.programs import drawn_config, training_step
from ovton_jax import runtime
from ovton_jax.tasks.registry import PAPER_TASKS, make_task
from ovton_jax.training.batches import read_rows, stack_padded
from ovton_jax.training.sharding import Placement
from ovton_jax.training.step import Steps


def configured(task, **compute):
    config = drawn_config(task, "tiny")
    config.compute.update(compute)
    for settings in config.optimizers.values():
        settings.update(name="sgd", learning_rate=1.0)
    return config


def step_of(**compute):
    return runtime.jit_convolutions(Steps(make_task(configured("kpvton_tryon", **compute)), runtime.data_mesh()).train)


@pytest.fixture(scope="module")
def start():
    """A state of the Attention U-Net, which has batch norm, with no layer left at zero, and two examples."""
    task, rng = make_task(configured("kpvton_tryon")), np.random.default_rng(0)
    examples = list(task.examples(train=True)[:2])
    shapes = jax.eval_shape(task.init, jax.random.key(0), stack_padded(examples, 2))
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)
    return jax.jit(Steps(task, runtime.data_mesh()).start)(variables), examples


def change(step, state, batch):
    after, _ = step(state, {}, batch, jax.random.key(0))
    assert {leaf.dtype for leaf in jax.tree.leaves((after.variables, after.optimizer_states))} <= {
        np.dtype("float32"),
        np.dtype("int32"),
    }
    moved = jax.tree.map(np.subtract, after.variables["network"]["params"], state.variables["network"]["params"])
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(moved)])


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def plain():
    return step_of()


def test_microbatches_add_up_each_part_s_gradient_by_its_share_of_the_rows(start, plain):
    state, (a, b) = start
    # Rows go to the two parts in turn: a and a, then b and a row of padding.
    parts = [change(plain, state, stack_padded(part, 2)) for part in ([a, a], [b])]
    found = change(step_of(microbatches=2, remat=True), state, stack_padded([a, b, a], 4))
    assert error(found, (2 * parts[0] + parts[1]) / 3) < 1e-3


def test_bfloat16_moves_float32_weights_nearly_as_float32_does(start, plain):
    state, batch = start[0], stack_padded(start[1], 2)
    assert 1e-4 < error(change(step_of(dtype="bfloat16"), state, batch), change(plain, state, batch)) < 0.15


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_every_task_lowers_with_every_option_and_only_bfloat16_convolutions(task):
    config = configured(task, dtype="bfloat16", microbatches=2, remat=True, shard_state=True)
    text = training_step(config, AbstractMesh((2,), (runtime.DATA_AXIS,), (AxisType.Auto,))).export().mlir_module()
    assert set(re.findall(r"stablehlo.convolution.*-> tensor<[\dx]+(\w+)>", text)) == {"bf16"}
    assert "optimization_barrier" in text or task == "kpvton_keypoints"  # rematerialised; that network is too small


def test_a_split_state_is_split_along_an_axis_that_the_devices_divide():
    state = {
        "wide": np.zeros((3, 3, 8, 16)),
        "narrow": np.zeros((3, 3, 8, 3)),
        "odd": np.zeros((3, 5)),
        "bias": np.zeros(8),
    }
    placement = Placement(AbstractMesh((4,), (runtime.DATA_AXIS,), (AxisType.Auto,)), shard_state=True)
    shapes = {name: sharding.shard_shape(state[name].shape) for name, sharding in placement.of_state(state).items()}
    assert shapes == {"wide": (3, 3, 8, 4), "narrow": (3, 3, 2, 3), "odd": (3, 5), "bias": (8,)}


def test_hosts_read_each_example_of_a_batch_once_and_no_other_batch_s():
    class Examples:
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            read.append(index)
            return {"index": index}

    rng = np.random.default_rng(0)
    for batch_size in (21, 7, 4, *rng.integers(1, 50, 30)):
        hosts, devices, number = rng.integers(1, 6, 3)
        padded = Placement(AbstractMesh((int(hosts * devices),), (runtime.DATA_AXIS,), (AxisType.Auto,))).padded(
            batch_size
        )
        real = []
        for rows in np.arange(padded).reshape(hosts, -1):
            read = []
            share = read_rows(Examples(), batch_size, rows, number)
            assert len(read) == max(1, share["rows"].sum()) and len(share["index"]) == len(rows)
            real += share["index"][share["rows"] > 0].tolist()
        assert real == list(range(number * batch_size, (number + 1) * batch_size))
