"""COCO's average precision of boxes, gathered one picture at a time."""

from collections import Counter, defaultdict

import jax
import numpy as np

from ovton_jax.geometry.boxes import box_iou

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_box_iou = jax.jit(box_iou)  # the counts vary, and each new shape would compile every operation apart


class AveragePrecision:
    def __init__(self) -> None:
        self.truths: Counter[int] = Counter()  # by category
        self._detections: dict[int, list[tuple[float, np.ndarray]]] = defaultdict(list)  # score, a hit at each overlap

    def add(
        self,
        boxes: np.ndarray,
        scores: np.ndarray,
        categories: np.ndarray,
        true_boxes: np.ndarray,
        true_categories: np.ndarray,
    ) -> None:
        """In order of score, each detection takes the free true box of its category that it overlaps most."""
        self.truths.update(true_categories.tolist())
        overlaps = np.asarray(_box_iou(boxes[:, None], true_boxes))
        overlaps = overlaps * (categories[:, None] == true_categories)
        free = np.ones((len(OVERLAPS), len(true_boxes)), bool)
        for index in np.argsort(-scores, kind="stable"):
            offered = overlaps[index] * free
            hits = offered.max(1, initial=0) >= OVERLAPS
            if hits.any():
                free[hits, offered[hits].argmax(1)] = False
            self._detections[int(categories[index])].append((float(scores[index]), hits))

    def at_each_overlap(self) -> np.ndarray:
        """The mean over the categories that have a true box, for each of `OVERLAPS`."""
        return np.mean([self._of(category) for category in self.truths], axis=0)

    def _of(self, category: int) -> np.ndarray:
        ranked = sorted(self._detections[category], key=lambda detection: -detection[0])
        found = np.reshape([hits for _, hits in ranked], (-1, len(OVERLAPS))).cumsum(0).T
        precision = np.pad(found / np.arange(1, len(ranked) + 1), ((0, 0), (0, 1)))  # 0 for a recall never reached
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        places = np.array([np.searchsorted(counts / self.truths[category], _RECALLS) for counts in found])
        return np.take_along_axis(best_from_here, places, axis=1).mean(1)
