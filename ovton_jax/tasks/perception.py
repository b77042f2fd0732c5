"""What the tasks that read a photo through `Trunk` share: data, cached features and pretrained ResNets."""

import hashlib
from abc import abstractmethod
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from ovton_jax import runtime
from ovton_jax.data.feature_cache import FeatureCache
from ovton_jax.data.views import random_view
from ovton_jax.errors import WeightsError
from ovton_jax.labels import LabelledPhoto, Picture, Tree
from ovton_jax.models.backbone import compute_batch_features, frozen_features
from ovton_jax.models.layers import to_signed
from ovton_jax.models.trunk import RESNET_NAME
from ovton_jax.tasks.base import GROUP, NetworkTask
from ovton_jax.training.task import Batch, Variables
from ovton_jax.weights.convert import load_resnet
from ovton_jax.weights.dinov2 import load_dinov2


class PerceptionTask(NetworkTask):
    """`config.backbone` names a frozen DINOv2, and `config.pretrained` a ResNet to start from. Either may be empty."""

    @abstractmethod
    def targets(self, view: LabelledPhoto, rng: np.random.Generator) -> Tree:
        """The example's labels, as arrays of fixed shapes."""

    def example(self, photo: LabelledPhoto, rng: np.random.Generator) -> Tree:
        view = random_view(photo, self.config.size, rng)
        return {**self.picture_inputs(view.image), **self.targets(view, rng)}

    def picture_inputs(self, picture: Picture) -> Tree:
        return {"image": picture, **({"features": self._features(picture)} if self._caches_features else {})}

    @property
    def _caches_features(self) -> bool:
        return bool(self.config.backbone) and self.config.data.get("cache_features", True)

    def frozen(self) -> Tree:
        return load_dinov2(self.config.backbone) if self.config.backbone and not self._caches_features else {}

    def preprocess(self, frozen: Tree, batch: Batch, key: jax.Array) -> Batch:
        if not frozen:
            return batch
        features = compute_batch_features(frozen, to_signed(batch["image"]), self.config.compute.dtype)
        return {**batch, "features": features}

    @cached_property
    def _features(self) -> FeatureCache:
        variables = load_dinov2(self.config.backbone)
        fingerprint = hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(variables))).hexdigest()
        folder = Path(self.config.data.feature_cache or runtime.cache_folder() / "features") / fingerprint[:16]
        return FeatureCache(folder, partial(frozen_features, jax.device_put(variables)))

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return to_signed(batch["image"]), batch.get("features")

    def with_pretrained(self, variables: Variables) -> Variables:
        if self.config.start_from or not self.config.pretrained:
            return super().with_pretrained(variables)
        flat, resnet = flatten_dict(variables[GROUP]), flatten_dict(load_resnet(self.config.pretrained))
        places = {(path[0], *path[path.index(RESNET_NAME) + 1 :]): path for path in flat if RESNET_NAME in path}
        if {name: flat[path].shape for name, path in places.items()} != {k: v.shape for k, v in resnet.items()}:
            raise WeightsError(f"{self.config.pretrained} does not fit this config's trunk.")
        return {GROUP: unflatten_dict(flat | {path: resnet[name] for name, path in places.items()})}


def at_half_size(labels: np.ndarray) -> np.ndarray:
    """The middle two of every four pixels: centred on the networks' output cells, at a quarter of the work."""
    rows, columns = (np.flatnonzero(np.isin(np.arange(side) % 4, (1, 2))) for side in labels.shape[:2])
    return labels[rows][:, columns]
