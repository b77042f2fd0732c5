"""Trains the human parser."""

import jax
import numpy as np

from ovton_jax.image.overlays import colour_labels
from ovton_jax.labels import LabelledPhoto, Picture, Tree
from ovton_jax.losses.segmentation import class_shares, cross_entropy, dice
from ovton_jax.metrics.segmentation import PARSE_SCORE_GROUPS, overlaps
from ovton_jax.models.layers import resize
from ovton_jax.models.pspnet import Parser
from ovton_jax.tasks.perception import PerceptionTask, at_half_size
from ovton_jax.training.task import Batch, Scores, Variables


class ParserTask(PerceptionTask):
    network_class = Parser
    selection_score = ("iou", 1)
    needs = ("parse",)

    def targets(self, view: LabelledPhoto, rng: np.random.Generator) -> Tree:
        assert view.parse is not None
        return {"parse": view.parse if self.config.model.get("edge_width") else at_half_size(view.parse)}

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        outputs, changed = self.forward_training(variables, batch, key)
        logits, auxiliary, weights = outputs["logits"], outputs["auxiliary"], self.config.loss
        shares = class_shares(batch["parse"], logits)
        terms = {
            "cross_entropy": cross_entropy(logits, shares),
            "auxiliary": weights.auxiliary * cross_entropy(auxiliary, class_shares(batch["parse"], auxiliary)),
            "dice": weights.dice * dice(logits, shares),
        }
        return terms, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        parse = resize(self.forward(variables, batch)["logits"], batch["parse"].shape[1:]).argmax(-1)
        return {"iou": overlaps(parse, batch["parse"], PARSE_SCORE_GROUPS)}, parse

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        return [example["image"], colour_labels(example["parse"]), colour_labels(outputs, over=example["image"])]
