"""What the trainer asks of a trainable network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import grain
import jax
from ml_collections import ConfigDict

from ovton_jax.labels import Picture, Tree

# Arrays with the batch on the first axis. The trainer adds "rows": 1 for a real row, 0 for one that pads the batch.
type Batch = Mapping[str, Tree]
# Parameter group to its Flax variables. Each group has its own optimiser in `config.optimizers`.
type Variables = dict[str, Tree]
# Name to (numerator, denominator), each with the batch on the first axis. Both are summed over the held-out rows
# before dividing. With more axes, such as classes, the score is the mean of the ratios whose denominator is not 0.
type Scores = dict[str, tuple[jax.Array, jax.Array]]


class Task(ABC):
    """`preprocess`, `init`, `loss` and `evaluate` are pure and run under `jax.jit`. The rest runs on the host."""

    # The held-out score that selects the best checkpoint, and 1 if higher is better or -1 if lower is.
    selection_score: ClassVar[tuple[str, int]]

    def __init__(self, config: ConfigDict) -> None:
        self.config = config

    @abstractmethod
    def examples(self, *, train: bool) -> grain.MapDataset:
        """Single examples: endless and shuffled for training, else the held-out ones."""

    def preprocess(self, frozen: Tree, batch: Batch, key: jax.Array) -> Batch:
        """Work on the device that needs no gradient, such as augmentation. The methods below receive its result."""
        return batch

    @abstractmethod
    def init(self, key: jax.Array, batch: Batch) -> Variables: ...

    def with_pretrained(self, variables: Variables) -> Variables:
        """The variables that a new run starts from."""
        return variables

    def frozen(self) -> Tree:
        """Weights that are used but never trained. As arguments, they stay out of the compiled program."""
        return {}

    @abstractmethod
    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """Named terms with a value per row, whose sum is minimised, and each group's changed collections."""

    @abstractmethod
    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        """Scores, and the outputs that `preview` shows."""

    @abstractmethod
    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        """Pictures of one held-out example."""

    @abstractmethod
    def export(self, variables: Variables, folder: Path, provenance: Tree = None) -> None: ...
