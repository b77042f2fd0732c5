"""The training state, and the pure functions that advance and score it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.sharding import AbstractMesh, Mesh
from jax.typing import ArrayLike

from ovton_jax.errors import InputError
from ovton_jax.labels import Tree
from ovton_jax.models.convolution import compute_dtype
from ovton_jax.models.layers import rematerialising
from ovton_jax.training.optimizers import make_optimizer
from ovton_jax.training.sharding import Placement
from ovton_jax.training.task import Batch, Scores, Task, Variables

Terms = dict[str, jax.Array]


@dataclass(frozen=True, kw_only=True)
class Compute:
    """`config.compute`: how a step is worked out. `configs/common.py` explains each."""

    dtype: str = "float32"
    microbatches: int = 1
    remat: bool = False
    shard_state: bool = False
    profile: bool = False


@struct.dataclass
class TrainState:
    step: jax.Array
    variables: Variables
    optimizer_states: dict[str, optax.OptState]


class Steps:
    """A task's steps on a mesh. Each method but the first is for `jax.jit`."""

    def __init__(self, task: Task, mesh: Mesh | AbstractMesh) -> None:
        config = task.config
        self.task, self.compute = task, Compute(**config.get("compute", {}))
        if self.compute.dtype not in ("float32", "bfloat16"):
            raise InputError(f"compute.dtype must be float32 or bfloat16, not {self.compute.dtype}.")
        if not 1 <= self.compute.microbatches <= config.batch_size:
            raise InputError(f"compute.microbatches must be between 1 and the batch size, {config.batch_size}.")
        self.placement = Placement(mesh, shard_state=self.compute.shard_state)
        self._optimizers = {group: make_optimizer(entry, config.steps) for group, entry in config.optimizers.items()}

    def start(self, variables: Variables) -> TrainState:
        states = {group: self._optimizers[group].init(variables[group]["params"]) for group in variables}
        return self._placed(TrainState(jnp.zeros((), jnp.int32), variables, states))

    def init(self, frozen: Tree, batch: Batch, key: jax.Array) -> Variables:
        return self.task.init(key, self.task.preprocess(frozen, batch, key))

    def train(
        self, state: TrainState, frozen: Tree, batch: Batch, key: jax.Array, rate_scale: ArrayLike = 1.0
    ) -> tuple[TrainState, Terms]:
        """One update of every parameter group at `rate_scale` times its rate, and the batch's mean loss terms."""
        whole = jax.lax.with_sharding_constraint(state.variables, self.placement.replicated)
        gradients, means, variables = self._accumulated(whole, frozen, batch, jax.random.fold_in(key, state.step))
        states = {}
        for group, optimizer in self._optimizers.items():
            params = state.variables[group]["params"]
            updates, states[group] = optimizer.update(gradients[group], state.optimizer_states[group], params)
            updates = optax.tree.scale(rate_scale, updates)
            variables[group] = {**variables[group], "params": optax.apply_updates(params, updates)}
        logged = {"loss": sum(means.values()), **means, "gradient_norm": optax.tree.norm(gradients)}
        return self._placed(TrainState(state.step + 1, variables, states)), logged

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        """Scores summed over the batch's real rows, and the task's outputs. As at inference, it is in float32."""
        whole = jax.lax.with_sharding_constraint(variables, self.placement.replicated)
        scores, outputs = self.task.evaluate(whole, frozen, batch)
        return jax.tree.map(lambda part: jnp.tensordot(batch["rows"], part.astype(jnp.float32), 1), scores), outputs

    def _placed(self, tree: Tree) -> Tree:
        return jax.lax.with_sharding_constraint(tree, self.placement.of_state(tree))

    def _accumulated(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[Tree, Terms, Variables]:
        """`_gradients` of the whole batch, a microbatch at a time."""
        count, real_rows = self.compute.microbatches, batch["rows"].sum()
        if count == 1:
            return self._gradients(variables, frozen, batch, key, real_rows)
        params = _params(variables)

        def add(carry: Tree, part: tuple[Batch, jax.Array]) -> tuple[Tree, Terms]:
            total, statistics = carry
            current = {group: {**statistics[group], "params": params[group]} for group in params}
            gradients, means, changed = self._gradients(current, frozen, *part, real_rows)
            return (optax.tree.add(total, gradients), _statistics(changed)), means

        # Taking every `count`th row moves nothing between devices, and picks the same rows on any number of them.
        parts = jax.tree.map(lambda leaf: leaf.reshape(-1, count, *leaf.shape[1:]).swapaxes(0, 1), batch)
        start = self._placed(optax.tree.zeros_like(params)), _statistics(variables)
        (gradients, statistics), means = jax.lax.scan(add, start, (parts, jax.random.split(key, count)))
        return gradients, jax.tree.map(jnp.sum, means), statistics

    def _gradients(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array, real_rows: jax.Array
    ) -> tuple[Tree, Terms, Variables]:
        """These rows' share of the gradient and of each term's mean, and the variables with their new statistics."""
        batch = self.task.preprocess(frozen, batch, jax.random.fold_in(key, 1))

        def objective(params: Tree) -> tuple[jax.Array, tuple[Terms, Variables]]:
            current = {group: {**variables[group], "params": params[group]} for group in params}
            with compute_dtype(self.compute.dtype), rematerialising(self.compute.remat):
                terms, changed = self.task.loss(current, frozen, batch, key)
            means = {name: jnp.sum(term * batch["rows"]) / real_rows for name, term in terms.items()}
            return jnp.stack(list(means.values())).sum(), (means, changed)

        gradients, (means, changed) = jax.grad(objective, has_aux=True)(_params(variables))
        updated = {group: {**variables[group], **changed.get(group, {})} for group in variables}
        return self._placed(gradients), means, updated


def _params(variables: Variables) -> Tree:
    return {group: collections["params"] for group, collections in variables.items()}


def _statistics(variables: Variables) -> Variables:
    return {
        group: {name: value for name, value in collections.items() if name != "params"}
        for group, collections in variables.items()
    }
