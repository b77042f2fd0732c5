"""Trains O-VITON's shape stage (section 3.2.2) on single photos."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from ovton_jax.data.slices import SHORT_SLEEVES, Perturbation, past_the_photo, shrunk, with_hidden_part, without_bags
from ovton_jax.data.views import random_frame
from ovton_jax.geometry.stature import ANKLES, Stature, standing_box
from ovton_jax.image.overlays import colour_labels
from ovton_jax.labels import GARMENTS, UNLABELLED, LabelledPhoto, Parse, Picture, Tree
from ovton_jax.losses.segmentation import cross_entropy, dice
from ovton_jax.models.channels import one_hot_cells
from ovton_jax.models.oviton_shape import ShapeNetwork
from ovton_jax.tasks.adversarial import AdversarialTask
from ovton_jax.training.task import Batch, Scores, Variables


class ShapeTask(AdversarialTask):
    network_class = ShapeNetwork
    selection_score = ("garment_iou", 1)
    network: ShapeNetwork

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.needs = ("parse", "body", "joints", *(("uv",) if self.network.uv else ()))

    def example(self, photo: LabelledPhoto, rng: np.random.Generator) -> Tree:
        network, size = self.network, self.config.size
        frame = random_frame(standing_box(photo), size, rng, mirror=not network.uv)
        person, on_photo = frame.photo(photo), frame.inside(photo.image.shape)
        parse = without_bags(person)
        person, stature = replace(person, parse=parse), Stature.of(person)
        perturb = Perturbation(**self.config.perturbation.to_dict())
        masks = np.zeros((len(network.classes), size[0] // network.mask_cell, size[1] // network.mask_cell), np.uint8)
        for index, label in enumerate(map(Parse, network.classes)):
            mask = parse == label
            if not mask.any():
                continue
            # Garments from different photos overlap, so the generator has to learn which one is in front.
            if rng.random() < self.config.overlapping:
                mask = with_hidden_part(mask, label, person, sleeves=rng.choice([-1, SHORT_SLEEVES, ANKLES]))
            masks[index] = perturb(shrunk(past_the_photo(mask, label, stature, on_photo), masks.shape[1:]), rng)
        example = {"masks": masks, "body": person.body, "layout": np.where(on_photo, parse, np.uint8(UNLABELLED))}
        return example | ({"uv": person.uv} if network.uv else {})

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return batch["masks"], batch["body"], batch.get("uv")

    def _truth(self, batch: Batch) -> jax.Array:
        return one_hot_cells(batch["layout"], len(Parse), self.network.cell)

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """Equation 3, with the cross-entropy for L_FM."""
        logits, truth, weights = self.forward(variables, batch), self._truth(batch), self.config.loss
        generated = jax.nn.softmax(logits) * truth.sum(-1, keepdims=True)
        body_model = self.network.body_model(batch["body"], batch.get("uv"))
        terms = self.adversarial_terms(variables, body_model, truth, generated)
        terms["cross_entropy"] = weights.cross_entropy * cross_entropy(logits, truth)
        if weights.dice:
            terms["dice"] = weights.dice * dice(logits, truth)
        return terms, {}

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        layout, truth = self.forward(variables, batch).argmax(-1), self._truth(batch)
        generated = jax.nn.one_hot(layout, len(Parse)) * truth.sum(-1, keepdims=True)
        both, either = (combine(generated, truth).sum((1, 2)) for combine in (jnp.minimum, jnp.maximum))
        return {"garment_iou": (both[:, GARMENTS], either[:, GARMENTS])}, layout.astype(jnp.uint8)

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        masks = example["masks"]
        given = np.array(self.network.classes, np.uint8)[masks.argmax(0)] * (masks.max(0) > 127)
        return [colour_labels(labels) for labels in (example["body"], given, outputs, example["layout"])]
