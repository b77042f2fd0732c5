"""Where arrays live: batches are split along their rows, and the state is replicated or split too."""

from functools import cached_property

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from ovton_jax.labels import Tree
from ovton_jax.runtime import DATA_AXIS


class Placement:
    def __init__(self, mesh: Mesh | AbstractMesh, *, shard_state: bool = False) -> None:
        self.mesh, self._shard_state = mesh, shard_state
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.by_rows = NamedSharding(mesh, PartitionSpec(DATA_AXIS))

    def of_state(self, state: Tree) -> Tree:
        """A sharding for each array. Kernels are split along their last axis that the devices divide."""

        def sharding(leaf: jax.Array) -> NamedSharding:
            axes = [axis for axis, length in enumerate(leaf.shape) if length % self.mesh.size == 0]
            if not self._shard_state or leaf.ndim < 2 or not axes:
                return self.replicated
            return NamedSharding(self.mesh, PartitionSpec(*[None] * axes[-1], DATA_AXIS))

        return jax.tree.map(sharding, state)

    def padded(self, batch_size: int, microbatches: int = 1) -> int:
        """The number of rows that gives every device the same share of each microbatch."""
        unit = self.mesh.size * microbatches
        return -(-batch_size // unit) * unit

    def local_rows(self, count: int) -> np.ndarray:
        """Which of a batch's rows this host's devices hold."""
        shares = self.by_rows.addressable_devices_indices_map((count,)).values()
        return np.sort(np.concatenate([np.arange(count)[share] for share in shares]))

    def global_batch(self, local: Tree) -> Tree:
        return jax.make_array_from_process_local_data(self.by_rows, local)

    @cached_property
    def _gather(self) -> jax.stages.Wrapped:
        return jax.jit(lambda tree: tree, out_shardings=self.replicated)

    def on_host(self, tree: Tree) -> Tree:
        """Whole NumPy arrays. Every host must call it."""
        return jax.device_get(self._gather(tree))
