"""Trains KP-VTON's try-on module on warped product images, or where a set has none, on each person's own top."""

from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax

from ovton_jax.data.garment_pairs import PersonRecord, fit_product_top, get_person
from ovton_jax.data.self_pairs import self_pair
from ovton_jax.data.sources import Source
from ovton_jax.data.views import random_frame, vary_look
from ovton_jax.geometry.frames import upper_body_box
from ovton_jax.image.overlays import to_picture
from ovton_jax.labels import Picture, Tree
from ovton_jax.losses.pictures import l1, perceptual
from ovton_jax.models.layers import to_signed
from ovton_jax.models.tryon_module import TryOnModule
from ovton_jax.models.vgg import Perception
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.training.task import Batch, Scores, Variables
from ovton_jax.warping.product_pieces import sample_product_pieces, warp_product_pieces


class TryOnTask(NetworkTask):
    network_class = TryOnModule
    selection_score = ("mask_iou", 1)
    needs = ("parse", "body", "person")
    uses_products = True

    def records(self, source: Source, root: str) -> grain.MapDataset:
        return super().records(source, root).map(fit_product_top)

    def example(self, record: PersonRecord, rng: np.random.Generator) -> Tree:
        person = get_person(record)
        frame = random_frame(upper_body_box(np.asarray(person.body), person.joints), self.config.size, rng)
        view = frame.photo(person)
        example = self_pair(vary_look(view, rng), rng, layered=self.config.model.layered)
        return {
            **example,
            "product": sample_product_pieces(record, view, example["picture"], rng, mirror=frame.mirrors),
        }

    def preprocess(self, frozen: Tree, batch: Batch, key: jax.Array) -> Batch:
        garment, outline = jax.vmap(warp_product_pieces)(batch["product"])
        is_paired = batch["product"].is_paired[:, None, None]
        outline = jnp.where(is_paired, outline * ~batch["head"], batch["outline"])
        # The layered module never reads the garment's colours, and learns its shading on the worn top.
        garment = jnp.where(is_paired[..., None] & (not self.config.model.layered), garment, batch["garment"])
        return {**batch, "garment": garment, "outline": outline, "skin": batch["skin"] & (outline < 0.1)}

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return (batch,)

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """L_total of section 3.7. Layered, the masks learn by cross-entropy and the colours under true masks."""
        outputs, changed = self.forward_training(variables, batch, key)
        truth, weights = to_signed(batch["picture"]), self.config.loss
        garment_mask, skin_mask = batch["garment_mask"].astype(float), batch["skin_mask"].astype(float)
        if self.config.model.layered:
            result = _compose_layers(outputs, batch, garment_mask, skin_mask, truth)
            mask_error = optax.sigmoid_binary_cross_entropy(outputs["mask_logit"], garment_mask)
            mask_error += optax.sigmoid_binary_cross_entropy(outputs["skin_logit"], skin_mask) * (1 - garment_mask)
        else:
            result, mask_error = _compose(outputs, batch), jnp.abs(outputs["mask"] - garment_mask)
        terms = {"image": weights.image * l1(result, truth), "mask": weights.mask * mask_error.mean((1, 2))}
        perception = Perception(**self.config.perceptual.to_dict())
        if perception.weights:
            ours, theirs = (perception.maps(frozen, picture) for picture in (result, truth))
            terms["perceptual"] = perceptual(ours, theirs, perception.map_weights)
        return terms, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        outputs = self.forward(variables, batch)
        truth = to_signed(batch["picture"])
        if self.config.model.layered:
            hidden = (batch["garment_mask"] | batch["skin_mask"])[..., None]
            skin = jax.nn.sigmoid(outputs["skin_logit"])
            result = _compose_layers(outputs, batch, outputs["mask"], skin, jnp.where(hidden, 0.8, truth))
        else:
            result = _compose(outputs, batch)

        def overlap(mask: jax.Array) -> tuple[jax.Array, jax.Array]:
            return (mask & batch["garment_mask"]).sum((1, 2)), (mask | batch["garment_mask"]).sum((1, 2))

        skin_error = jnp.abs(outputs["rendered"] - truth).mean(-1) * batch["skin_mask"]
        scores = {
            "mask_iou": overlap(outputs["mask"] > 0.5),
            "input_mask_iou": overlap(batch["outline"] > 0.5),
            "skin_l1": (skin_error.sum((1, 2)), batch["skin_mask"].sum((1, 2))),
        }
        return scores, result

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        shown = example["head"] | example["bottoms"] | example["skin"] & self.config.model.layered
        given = np.where(example["outline"][..., None] > 0.5, example["garment"], example["picture"] * shown[..., None])
        return [given, to_picture(outputs), example["picture"]]


def _over(front: jax.Array, back: jax.Array, opacity: jax.Array) -> jax.Array:
    return back + opacity[..., None] * (front - back)


def _compose(outputs: Tree, batch: Batch) -> jax.Array:
    return _over(to_signed(batch["garment"]), outputs["rendered"], outputs["mask"])


def _compose_layers(outputs: Tree, batch: Batch, garment: jax.Array, skin: jax.Array, behind: jax.Array) -> jax.Array:
    shaded = (to_signed(batch["garment"]) + 1) * outputs["shading"][..., None] - 1
    return _over(shaded, _over(outputs["rendered"], behind, skin), garment)
