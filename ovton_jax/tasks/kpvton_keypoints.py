"""Trains KP-VTON's keypoints prediction module.

The flat landmarks come from the top's product image. Where the set has none, they are derived from the worn ones.
"""

from dataclasses import replace
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.data.garment_pairs import PersonRecord, find_product_top, find_worn_top, fit_product_top, get_person
from ovton_jax.data.person import from_unit, keypoint_inputs, to_unit
from ovton_jax.data.sources import Source
from ovton_jax.data.views import random_frame
from ovton_jax.geometry.frames import upper_body_box
from ovton_jax.geometry.warp import MAX_POINTS
from ovton_jax.image.overlays import colour_labels, mark_points
from ovton_jax.labels import KPVTON_CATEGORIES, Picture, Tree, Visibility
from ovton_jax.landmarks.drape import drape, lay_flat
from ovton_jax.landmarks.fit_figure import Figure
from ovton_jax.models.kpm import KeypointPredictor
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.training.task import Batch, Scores, Variables

_WEIGHTS = {Visibility.UNKNOWN: 0.0, Visibility.HIDDEN: 0.3, Visibility.VISIBLE: 1.0}


class KeypointsTask(NetworkTask):
    network_class = KeypointPredictor
    selection_score = ("distance", -1)
    needs = ("parse", "body", "joints", "garments")
    uses_products = True

    def records(self, source: Source, root: str) -> grain.MapDataset:
        """Photos of people in one of the paper's three tops."""
        wearing = source.wearing or tuple(category.name for category in KPVTON_CATEGORIES)
        return super().records(replace(source, wearing=wearing), root).map(fit_product_top)

    def example(self, record: PersonRecord, rng: np.random.Generator) -> Tree:
        person, product_top = get_person(record), find_product_top(record)
        frame = random_frame(upper_body_box(np.asarray(person.body), person.joints), self.config.size, rng)
        view = frame.photo(person)
        worn = find_worn_top(view)
        assert view.parse is not None and view.body is not None and view.joints is not None and worn
        flat = (
            product_top.moved(np.diag([-1 if frame.mirrors else 1, 1, 0])[:2]) if product_top else lay_flat(worn, rng)
        )
        figure = Figure.of(view.parse, view.body, view.joints) if self.config.model.corrects_guess else None
        guess = np.zeros_like(worn.points) if figure is None else drape(flat, figure)
        weight = np.array([_WEIGHTS[value] for value in worn.visibility], np.float32)
        return {
            **keypoint_inputs(view.body, flat, guess),
            "worn": to_unit(worn.points, self.config.size),
            "weight": np.pad(weight, (0, MAX_POINTS - len(weight))),
        }

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return batch["body"], batch["flat"], batch["kind"], batch["guess"]

    def _distances(self, points: jax.Array, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """Each row's weighted sum of distances, as shares of the picture's height, and its sum of weights."""
        size = self.config.size
        offsets = (from_unit(points, size) - from_unit(batch["worn"], size)) / size[0]
        return jnp.sum(batch["weight"] * jnp.sqrt(jnp.sum(offsets**2, -1) + 1e-6), -1), batch["weight"].sum(-1)

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """The paper states no loss. Ours is the distance, which wrong labels sway less than its square."""
        points, changed = self.forward_training(variables, batch, key)
        total, weight = self._distances(points, batch)
        return {"distance": total / jnp.maximum(weight, 1)}, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        points = self.forward(variables, batch)
        scores = {"distance": self._distances(points, batch)}
        if self.config.model.corrects_guess:
            scores["guess_distance"] = self._distances(batch["guess"], batch)
        return scores, points

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        body, used = colour_labels(example["body"]), example["weight"] > 0
        return [mark_points(body, from_unit(points[used], self.config.size)) for points in (example["worn"], outputs)]
