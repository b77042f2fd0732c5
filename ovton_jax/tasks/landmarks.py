"""Trains the landmark network, on one garment of each photo at a time."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.data.views import random_frame, vary_look
from ovton_jax.geometry.frames import grown_box
from ovton_jax.geometry.heatmaps import gaussian_heatmaps
from ovton_jax.image.overlays import mark_points
from ovton_jax.labels import CATEGORIES, MAX_LANDMARKS, LabelledPhoto, Picture, Tree
from ovton_jax.losses.keypoints import heatmap_divergence, heatmap_squared_error, mean_over_hardest, mean_over_known
from ovton_jax.metrics.detection import landmark_scores
from ovton_jax.models.cpn import CPN, CROP_MARGIN
from ovton_jax.tasks.detector import garments_in_view
from ovton_jax.tasks.perception import PerceptionTask
from ovton_jax.training.task import Batch, Scores, Variables


class LandmarksTask(PerceptionTask):
    """The network sees a crop around the garment, or with a frozen backbone the frame that all networks share."""

    network_class = CPN
    selection_score = ("pck", 1)
    needs = ("garments",)

    def example(self, photo: LabelledPhoto, rng: np.random.Generator) -> Tree:
        if self.config.backbone or not photo.garments:
            return super().example(photo, rng)
        garment = photo.garments[rng.integers(len(photo.garments))]
        frame = random_frame(grown_box(garment.box, CROP_MARGIN), self.config.size, rng)
        view = vary_look(frame.photo(replace(photo, garments=(garment,))), rng)
        return {**self.picture_inputs(view.image), **self.targets(view, rng)}

    def targets(self, view: LabelledPhoto, rng: np.random.Generator) -> Tree:
        """Hidden landmarks are learnt too, since the warp needs them. Those outside the view have no heatmap."""
        points, known = np.zeros((MAX_LANDMARKS, 2), np.float32), np.zeros(MAX_LANDMARKS, bool)
        box, category = np.zeros(4), 0
        if candidates := garments_in_view(view):
            garment, box = candidates[rng.integers(len(candidates))]
            count = len(garment.points)
            points[:count], known[:count] = garment.points, garment.known_within(view.image.shape)
            category = CATEGORIES.index(garment.category)
        return {"category": np.int32(category), "points": points, "known": known, "box": box.astype(np.float32)}

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return *super().inputs(batch), batch["category"]

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        heatmaps, changed = self.forward_training(variables, batch, key)
        model, settings, known = self.config.model, self.config.loss, batch["known"]
        compare = heatmap_divergence if model.softmax else heatmap_squared_error

        def errors(maps: Tree, stride: int) -> jax.Array:
            return compare(maps, gaussian_heatmaps(batch["points"], maps.shape[2:], stride, settings.sigma))

        levels = jnp.stack([errors(maps, stride) for stride, maps in heatmaps.levels.items()])
        terms = {
            "global": mean_over_known(levels.mean(0), known),
            "refine": mean_over_hardest(errors(heatmaps.refined, model.stride), known, settings.hard_share),
        }
        return terms, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        points, _ = self.network.peaks(self.forward(variables, batch))
        return landmark_scores(points, batch["points"], batch["known"], batch["box"]), points

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        return [mark_points(example["image"], points[example["known"]]) for points in (example["points"], outputs)]
