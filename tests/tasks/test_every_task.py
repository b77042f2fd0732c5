import json

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from benchmarks.programs import drawn_config, online_loop, training_step
from ovton_jax import TryOn
from ovton_jax.runtime import DATA_AXIS
from ovton_jax.tasks.registry import PAPER_TASKS, make_task
from ovton_jax.training.batches import stack_padded

QUICK_TASKS = ("kpvton_keypoints",)


@pytest.mark.parametrize(
    "task", [pytest.param(task, marks=() if task in QUICK_TASKS else pytest.mark.slow) for task in PAPER_TASKS]
)
def test_the_tiny_run_learns(task, train_tiny):
    losses = [json.loads(line)["loss"] for line in (train_tiny(task) / "metrics.jsonl").read_text().splitlines()]
    assert losses[-1] < 0.85 * losses[1]


@pytest.mark.slow
def test_an_export_of_tiny_runs_loads(train_tiny):
    (run_directory,) = {train_tiny(task).parent for task in PAPER_TASKS}
    assert isinstance(TryOn.load(run_directory / "export"), TryOn)


@pytest.mark.parametrize(
    ("task", "preset", "size"),
    [
        ("parser", "paper", (512, 256)),
        ("body", "paper", (512, 256)),
        ("detector", "paper", (800, 608)),
        ("landmarks", "paper", (256, 192)),
        ("kpvton_keypoints", "paper", (256, 192)),
        ("kpvton_tryon", "paper", (256, 192)),
        ("kpvton_tryon", "paper_640", (640, 480)),
        ("oviton_shape", "paper", (512, 256)),
        ("oviton_appearance", "paper", (512, 256)),
    ],
)
def test_the_paper_step_lowers_for_tpu_and_cuda_at_the_paper_s_size(task, preset, size):
    config = drawn_config(task, preset)
    assert config.size == size
    program = training_step(config, AbstractMesh((8,), (DATA_AXIS,), (AxisType.Auto,)))
    exported = program.export()
    assert (exported.platforms, exported.nr_devices) == (("tpu", "cuda"), 8)
    assert "stablehlo.convolution" in exported.mlir_module()
    (state, frozen, batch, _), (after, logged) = program.arguments, exported.out_tree.unflatten(exported.out_avals)
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, state) and logged["loss"].shape == ()
    scores, _ = jax.eval_shape(make_task(config).evaluate, state.variables, frozen, batch)
    assert {part.shape[0] for part in jax.tree.leaves(scores)} == {len(batch["rows"])}


def test_the_paper_s_online_loop_lowers_for_tpu_and_cuda_without_the_cpu_s_gradient_loops():
    exported = online_loop(drawn_config("oviton_appearance", "paper")).export()
    assert exported.platforms == ("tpu", "cuda")
    assert exported.mlir_module().count("stablehlo.while") == 1


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_a_pod_sees_the_paper_s_number_of_examples_on_the_paper_s_network(task):
    paper, pod = drawn_config(task, "paper"), drawn_config(task, "pod")
    assert (pod.model, pod.size, pod.batch_size % 16) == (paper.model, paper.size, 0)
    assert pod.steps * pod.batch_size == pytest.approx(paper.steps * paper.batch_size, rel=1e-3)


def test_a_pretrained_resnet_lands_in_the_trunk():
    config = drawn_config("parser", "tiny")
    config.model.update(trunk="resnet18", trunk_width=64)
    config.pretrained = "timm/resnet18.a1_in1k"
    task = make_task(config)
    shapes = jax.eval_shape(task.init, jax.random.key(0), stack_padded([task.examples(train=True)[0]], 1))
    started = task.with_pretrained(jax.tree.map(lambda leaf: np.zeros(leaf.shape), shapes))["network"]["params"]
    assert all(leaf.any() for leaf in jax.tree.leaves(started.pop("Trunk_0")))
    assert not any(leaf.any() for leaf in jax.tree.leaves(started))
