"""Trains the body-part network. UV and joints are learnt from the photos that have them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ovton_jax.geometry.sampling import pixel_centres
from ovton_jax.image.overlays import colour_labels, mark_points
from ovton_jax.labels import JOINTS, LabelledPhoto, Picture, Tree
from ovton_jax.losses.segmentation import class_shares, cross_entropy, dice
from ovton_jax.metrics.segmentation import BODY_SCORE_GROUPS, overlaps
from ovton_jax.models.layers import resize
from ovton_jax.models.pspnet import BodyNetwork
from ovton_jax.tasks.perception import PerceptionTask, at_half_size
from ovton_jax.training.task import Batch, Scores, Variables

_UNSEEN_JOINT_WEIGHT = 0.3  # a hidden joint's label is a guess, but the warp needs a guess too


class BodyTask(PerceptionTask):
    network_class = BodyNetwork
    selection_score = ("iou", 1)
    needs = ("body",)

    def targets(self, view: LabelledPhoto, rng: np.random.Generator) -> Tree:
        assert view.body is not None
        body = at_half_size(view.body)
        joints = np.zeros((len(JOINTS), 3)) if view.joints is None else view.joints
        extent = np.array(view.body.shape[::-1])
        outside = np.max(np.abs(joints[:, :2] / extent - 0.5), axis=1) - 0.5
        weight = np.maximum(joints[:, 2], _UNSEEN_JOINT_WEIGHT) * (outside < 0.25)
        return {
            "body": body,
            "uv": np.zeros((*body.shape, 2), np.float16)
            if view.uv is None
            else at_half_size(view.uv).astype(np.float16),
            "has_uv": np.float32(view.uv is not None),
            "joints": joints[:, :2].astype(np.float32),
            "joint_weight": (weight * (view.joints is not None and body.any())).astype(np.float32),
            "joint_seen": (joints[:, 2] * (outside < 0)).astype(np.float32),
        }

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        outputs, changed = self.forward_training(variables, batch, key)
        logits, weights = outputs["logits"], self.config.loss
        shares = class_shares(batch["body"], logits)
        terms = {
            "cross_entropy": cross_entropy(logits, shares),
            "dice": weights.dice * dice(logits, shares),
            "joints": weights.joints * _joint_loss(outputs, batch),
        }
        if "uv" in outputs:
            terms["uv"] = weights.uv * _uv_loss(outputs["uv"], batch)
        return terms, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        outputs = self.forward(variables, batch)
        body = resize(outputs["logits"], batch["body"].shape[1:]).argmax(-1)
        error = jnp.linalg.norm(outputs["joints"] - batch["joints"], axis=-1) / batch["image"].shape[1]
        scores = {
            "iou": overlaps(body, batch["body"], BODY_SCORE_GROUPS),
            "joint_error": (jnp.sum(error * batch["joint_seen"], -1), batch["joint_seen"].sum(-1)),
        }
        return scores, {"body": body, "joints": outputs["joints"]}

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        found = mark_points(colour_labels(outputs["body"], over=example["image"]), outputs["joints"])
        return [example["image"], colour_labels(example["body"]), found]


def _uv_loss(uv: jax.Array, batch: Batch) -> jax.Array:
    """DensePose's: only the true part's prediction is compared."""
    step = batch["body"].shape[1] // uv.shape[1]
    parts, truth = (batch[name][:, (step - 1) // 2 :: step, (step - 1) // 2 :: step] for name in ("body", "uv"))
    on_body = jax.nn.one_hot(parts, uv.shape[3]).at[..., 0].set(0)
    error = jnp.abs(uv - truth[..., None, :]).sum(-1)
    return batch["has_uv"] * jnp.sum(on_body * error, axis=(1, 2, 3)) / jnp.maximum(on_body.sum(axis=(1, 2, 3)), 1)


def _joint_loss(outputs: Tree, batch: Batch) -> jax.Array:
    """Distance in cells, a pull on the votes towards the nearest cells, and the confidence's cross-entropy."""
    votes = outputs["joint_votes"]
    cell = batch["image"].shape[1] / votes.shape[1]
    offsets = pixel_centres(votes.shape[1:3])[:, :, None] - batch["joints"][:, None, None] / cell
    nearest = jax.nn.softmax(-jnp.sum(offsets**2, axis=-1), axis=(1, 2))
    voting = -jnp.sum(nearest * jax.nn.log_softmax(votes, axis=(1, 2)), axis=(1, 2))
    distance = jnp.abs(outputs["joints"] - batch["joints"]).sum(-1) / cell
    confidence = optax.sigmoid_binary_cross_entropy(outputs["joint_confidence"], batch["joint_seen"])
    labelled = batch["joint_weight"].any(-1, keepdims=True)
    return jnp.mean(batch["joint_weight"] * (distance + voting) + labelled * confidence, axis=-1)
