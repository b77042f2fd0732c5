"""Full-size training steps and the online loop as an accelerator would get them, on shapes alone."""

import importlib
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh
from ml_collections import ConfigDict

from ovton_jax.configs.common import source
from ovton_jax.labels import Parse, Tree
from ovton_jax.models.convolution import target_platform
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import VGG, Perception
from ovton_jax.pipelines.online import OnlineOptimiser, Pair
from ovton_jax.tasks.derived_settings import count_steps
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded
from ovton_jax.training.step import Steps


@dataclass(frozen=True)
class Program:
    function: jax.stages.Wrapped
    arguments: tuple[Tree, ...]

    def export(self) -> jax.export.Exported:
        with target_platform("tpu"):
            return jax.export.export(self.function, platforms=("tpu", "cuda"))(*self.arguments)

    def lower(self) -> jax.stages.Lowered:
        with target_platform("tpu"):
            return self.function.lower(*self.arguments)


# The sizes of the sets on which each `paper` schedule was published.
PAPER_RECORD_COUNTS = {
    **dict.fromkeys(("parser", "body"), 20_210),
    "detector": 118_287,
    "landmarks": 150_000,
    **dict.fromkeys(("kpvton_keypoints", "kpvton_tryon"), 14_221),
    **dict.fromkeys(("oviton_shape", "oviton_appearance"), 45_000),
}


def drawn_config(task: str, preset: str) -> ConfigDict:
    config = importlib.import_module(f"ovton_jax.configs.{task}").get_config(preset)
    config.data.sources = {"drawn": source("drawn_people", count=2)}
    config.steps = config.steps or count_steps(config, PAPER_RECORD_COUNTS[task])
    return config


def vgg_shapes(config: ConfigDict) -> Tree:
    if "perceptual" not in config or not config.perceptual.weights:
        return {}
    vgg = VGG(config.perceptual.depth, len(config.perceptual.weights))
    return jax.eval_shape(vgg.init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))


def _placed(tree: Tree, shardings: Tree) -> Tree:
    def abstract(leaf: jax.Array, sharding: jax.sharding.Sharding) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    return jax.tree.map(abstract, tree, jax.tree.broadcast(shardings, tree))


def training_step(config: ConfigDict, mesh: Mesh | AbstractMesh) -> Program:
    task, key = make_task(config), jax.random.key(0)
    steps = Steps(task, mesh)
    placement = steps.placement
    batch = stack_padded(
        [task.examples(train=True)[0]], placement.padded(config.batch_size, steps.compute.microbatches)
    )
    state = jax.eval_shape(steps.start, jax.eval_shape(task.init, key, batch))
    shardings = placement.of_state(state), placement.replicated, placement.by_rows, placement.replicated
    arguments = _placed((state, vgg_shapes(config), batch, key), shardings)
    return Program(jax.jit(steps.train, donate_argnums=0), arguments)


def online_optimiser(config: ConfigDict) -> OnlineOptimiser:
    network, online = AppearanceNetwork(**config.model), {**config.online}
    del online["window"]
    return OnlineOptimiser(network=network, perception=Perception(**config.perceptual), **online)


def online_loop(config: ConfigDict) -> Program:
    """On one device, with a reference and a query."""
    optimiser = online_optimiser(config)
    network, size = optimiser.network, config.size
    labels: Tree = jax.ShapeDtypeStruct((2, *size), np.uint8)
    floats: Tree = partial(jax.ShapeDtypeStruct, dtype=np.float32)
    pair = Pair(
        floats((1, *size, 3)), labels, labels, floats((2, len(Parse), network.code_depth)), floats(labels.shape)
    )
    params = jax.eval_shape(network.init, jax.random.key(0), floats((2, *size, 3)), labels, labels)["params"]
    state, fixed = jax.eval_shape(optimiser.start, params, vgg_shapes(config), pair)
    return Program(jax.jit(optimiser.loop), (state, fixed))
