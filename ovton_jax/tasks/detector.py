"""Trains the garment detector."""

import cv2
import jax
import numpy as np

from ovton_jax.labels import CATEGORIES, Garment, LabelledPhoto, Picture, Tree
from ovton_jax.losses.detection import BACKGROUND, detection_losses
from ovton_jax.metrics.detection import detection_scores
from ovton_jax.models.retinanet import RetinaNet, best_detections
from ovton_jax.tasks.perception import PerceptionTask
from ovton_jax.training.task import Batch, Scores, Variables

MAX_GARMENTS = 8
_LEAST_IN_VIEW = 0.2  # of a garment's box
_SHOWN_SCORE = 0.3


def garments_in_view(view: LabelledPhoto) -> list[tuple[Garment, np.ndarray]]:
    """The garments that the view does not cut nearly or wholly off, each with the part of its box that is left."""
    corner = np.tile(view.image.shape[1::-1], 2)
    clipped = [(garment, garment.box.clip(0, corner)) for garment in view.garments or ()]
    return [(garment, box) for garment, box in clipped if _area(box) > _LEAST_IN_VIEW * _area(garment.box)]


def _area(box: np.ndarray) -> float:
    return float(np.prod(box[2:] - box[:2]))


class DetectorTask(PerceptionTask):
    network_class = RetinaNet
    selection_score = ("box_iou", 1)
    needs = ("garments",)

    def targets(self, view: LabelledPhoto, rng: np.random.Generator) -> Tree:
        boxes, categories = np.zeros((MAX_GARMENTS, 4), np.float32), np.full(MAX_GARMENTS, BACKGROUND, np.int32)
        for slot, (garment, box) in enumerate(garments_in_view(view)[:MAX_GARMENTS]):
            boxes[slot], categories[slot] = box, CATEGORIES.index(garment.category)
        return {"boxes": boxes, "categories": categories}

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        (logits, offsets, anchors), changed = self.forward_training(variables, batch, key)
        per_picture = jax.vmap(detection_losses, (0, 0, None, 0, 0))
        focal, box = per_picture(logits, offsets, anchors, batch["boxes"], batch["categories"])
        return {"focal": focal, "box": box}, changed

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        found = best_detections(self.forward(variables, batch), MAX_GARMENTS)
        return detection_scores(found.boxes, found.categories, batch["boxes"], batch["categories"]), found

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        shown = np.where(outputs.scores.max(-1) >= _SHOWN_SCORE, outputs.categories, BACKGROUND)
        return [
            _mark_boxes(example["image"], example["boxes"], example["categories"]),
            _mark_boxes(example["image"], outputs.boxes, shown),
        ]


def _mark_boxes(picture: Picture, boxes: np.ndarray, categories: np.ndarray) -> Picture:
    marked, colour, scale = picture.copy(), (255, 40, 40), len(picture) / 600
    for (x1, y1, x2, y2), category in zip(boxes.astype(int).tolist(), categories, strict=True):
        if category != BACKGROUND:
            cv2.rectangle(marked, (x1, y1), (x2, y2), colour, 2)
            name, start = CATEGORIES[category].name, (x1 + 4, y1 + round(28 * scale))
            cv2.putText(marked, name, start, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 2, cv2.LINE_AA)
    return marked
