"""What the tasks with a single network share."""

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import grain
import jax
import numpy as np
from ml_collections import ConfigDict

from ovton_jax.data.records import find_scoring_split
from ovton_jax.data.sources import (
    Source,
    cache_records,
    count_held_out,
    mixed_examples,
    open_source,
    scoring_examples,
)
from ovton_jax.errors import WeightsError
from ovton_jax.io.files import as_path
from ovton_jax.labels import Tree
from ovton_jax.training.task import Batch, Task, Variables
from ovton_jax.weights.convert import load_vgg
from ovton_jax.weights.exported import Exported, load_network, save_network

GROUP = "network"


class NetworkTask(Task):
    """A task that trains `network_class(**config.model)`."""

    network_class: ClassVar[type[nn.Module]]
    needs: tuple[str, ...]  # the labels without which a photo is of no use
    uses_products: ClassVar[bool] = False  # if so, `example` is given a `GarmentPair` where the set has one
    source_kind: ClassVar[str] = "folder"  # of a held-out set
    exported_settings: ClassVar[tuple[str, ...]] = ()  # the sections of the config that inference needs

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.network = self.network_class(**config.model.to_dict())

    @abstractmethod
    def example(self, photo: Any, rng: np.random.Generator) -> Tree:
        """One training example, as arrays of fixed shapes, from one of `records`."""

    def records(self, source: Source, root: str) -> grain.MapDataset:
        """What `example` is given."""
        return open_source(source, root, self.config.size, self.needs, with_products=self.uses_products)

    @cached_property
    def _sources(self) -> dict[str, tuple[Source, grain.MapDataset]]:
        shared = {"split": self.config.data.get("split", "train")}
        sources = {name: Source(**shared | fields) for name, fields in self.config.data.sources.to_dict().items()}
        root = self.config.data.root
        wrap = cache_records if self.config.data.get("cache_records") else lambda records: records
        return {name: (item, wrap(self.records(item, root))) for name, item in sources.items() if item.weight > 0}

    def count_records(self) -> int:
        """Of all sources, without the held-out ones."""
        return sum(len(records) - count_held_out(len(records)) for _, records in self._sources.values())

    def examples(self, *, train: bool) -> grain.MapDataset:
        data = self.config.data
        if not train and (root := data.get("held_out_root")):
            source = Source(kind=self.source_kind, split=find_scoring_split(as_path(root)))
            examples = scoring_examples(self.records(source, root), self.example)
        else:
            examples = mixed_examples(self._sources, self.example, train=train, seed=self.config.seed)
        return examples if train else examples[: data.held_out]

    @abstractmethod
    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        """The network's positional arguments."""

    def grouped(self, variables: Tree) -> Variables:
        """The network's variables, by optimiser."""
        return {GROUP: variables}

    def whole(self, variables: Variables) -> Tree:
        """The inverse of `grouped`."""
        return variables[GROUP]

    def init(self, key: jax.Array, batch: Batch) -> Variables:
        return self.grouped(self.network.init(key, *self.inputs(batch), train=False))

    def with_pretrained(self, variables: Variables) -> Variables:
        if not self.config.start_from:
            return variables
        loaded = self.grouped(load_network(self.config.start_from, self.config.task).variables)
        if jax.tree.map(np.shape, loaded) != jax.tree.map(np.shape, variables):
            raise WeightsError(f"The {self.config.task} weights in {self.config.start_from} do not fit this config.")
        return loaded

    def frozen(self) -> Tree:
        config = self.config.get("perceptual")
        return load_vgg(config.model, config.depth, len(config.weights)) if config else {}

    def forward_training(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Tree, Variables]:
        """The network's outputs, and its new batch statistics."""
        outputs, changed = self.network.apply(
            variables[GROUP],
            *self.inputs(batch),
            train=True,
            rows=batch["rows"],
            rngs={"dropout": key},
            mutable=["batch_stats"],
        )
        return outputs, {GROUP: changed}

    def forward(self, variables: Variables, batch: Batch) -> Tree:
        return self.network.apply(self.whole(variables), *self.inputs(batch), train=False)

    def export(self, variables: Variables, folder: Path, provenance: Tree = None) -> None:
        network = Exported(
            fields=self.config.model.to_dict(),
            size=self.config.size,
            backbone=self.config.get("backbone") or None,
            variables=self.whole(variables),
            settings={name: self.config[name].to_dict() for name in self.exported_settings},
            provenance=provenance or {},
        )
        save_network(folder, self.config.task, network, self.config.export_dtype)
