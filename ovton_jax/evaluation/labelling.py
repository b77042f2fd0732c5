"""Scores the networks that read photos against a labelled set: parse, body parts, garment boxes and landmarks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.records import RecordSet, find_scoring_split, is_record_set
from ovton_jax.data.sets.layouts import entries
from ovton_jax.errors import InputError
from ovton_jax.evaluation.report import Report, figure
from ovton_jax.inference.networks import Network, Window
from ovton_jax.io.images import read_image
from ovton_jax.labels import CATEGORIES, Garment, LabelledPhoto, Parse, Picture, move_points
from ovton_jax.metrics.average_precision import OVERLAPS, AveragePrecision
from ovton_jax.metrics.detection import landmark_scores
from ovton_jax.metrics.segmentation import BODY_SCORE_GROUPS, PARSE_SCORE_GROUPS, overlaps
from ovton_jax.models.cpn import CPN, CROP_MARGIN, locate_landmarks
from ovton_jax.models.retinanet import RetinaNet, detect_garments
from ovton_jax.preprocessing.labelling import Labeller

_DETECTIONS = 20  # for each photo
_detect = partial(detect_garments, count=_DETECTIONS)
_landmark_scores = jax.jit(landmark_scores)
_FIRST_DRAWING = 10**9  # training draws from seed 0 upwards
_MAPS = {  # a field of LabelledPhoto, and groups of its labels
    "Parse IoU": ("parse", PARSE_SCORE_GROUPS),
    "Parse IoU by class": ("parse", {label.name.lower(): (label,) for label in Parse}),
    "Body IoU": ("body", BODY_SCORE_GROUPS),
}
_IOU = "The labels that `prepare` gives, at the photo's size. Pixels are pooled over photos; the mean is over groups."
_AP = f"COCO's box AP at overlaps of 0.5 to 0.95; the whole photo's {_DETECTIONS} best boxes, each with one category."
_PCK = (
    "Given the true box and category: the share of the labelled points on the photo, hidden ones too, that are within "
    "0.05 of the square root of the box's area. The mean error is in the same unit."
)


def labelled_photos(folder: Path, layout: str) -> tuple[str, Iterator[LabelledPhoto]]:
    """The split that is least likely to have been trained on, and its photos. A record set needs no `layout`."""
    if is_record_set(folder):
        records = RecordSet(folder, split := find_scoring_split(folder))
        return split, map(records.__getitem__, range(len(records)))
    labelled = [entry for entry in entries(folder, layout) if entry.parse or entry.body or entry.garments]
    if not labelled:
        raise InputError(f"{folder} holds no labelled photos in the layout {layout}.")
    split = min({entry.split for entry in labelled}, key=("validation", "test", "train").index)

    def read() -> Iterator[LabelledPhoto]:
        for entry in (entry for entry in labelled if entry.split == split):
            if entry.fault:
                raise InputError(entry.fault)
            if not entry.shows_a_crowd(photo := entry.read(read_image(entry.image)[0])):
                yield photo

    return split, read()


def drawings(kind: str) -> Iterator[LabelledPhoto]:
    """Endless "people" or "garments" that no network was trained on. Their labels are exact."""
    return map(draw_person if kind == "people" else draw_flat, count(_FIRST_DRAWING))


def score_labels(photos: Iterable[LabelledPhoto], weights: str) -> Report:
    """A figure for each kind of label that some photo has."""
    maps, garments = _MapScores(weights), _GarmentScores(weights)
    for photo in tqdm(photos, unit="photo", disable=None):
        if photo.parse is not None or photo.body is not None:
            maps.add(photo)
        if photo.garments is not None:
            garments.add(photo.image, photo.garments)
    return {**maps.figures(), **garments.figures()}


class _MapScores:
    def __init__(self, weights: str) -> None:
        self._labeller = Labeller(weights)
        self._counts: dict[str, list] = defaultdict(list)  # intersections and unions, for each photo

    def add(self, truth: LabelledPhoto) -> None:
        ours = self._labeller.complete(LabelledPhoto(image=truth.image, garments=()))
        for name, (field, groups) in _MAPS.items():
            if (wanted := getattr(truth, field)) is not None:
                found = getattr(ours, field) if ours else np.zeros_like(wanted)
                self._counts[name].append(np.array(overlaps(found, wanted, groups), np.int64))

    def figures(self) -> Report:
        figures = {}
        for name, counts in self._counts.items():
            field, groups = _MAPS[name]
            totals = zip(groups, *np.sum(counts, axis=0).tolist(), strict=True)
            if scores := {group: shared / union for group, shared, union in totals if union}:
                network, mean = "parser" if field == "parse" else "body", sum(scores.values()) / len(scores)
                figures[name] = figure(mean, len(counts), network, _IOU, groups=scores)
        return figures


class _GarmentScores:
    def __init__(self, weights: str) -> None:
        self._weights, self._photos = weights, 0
        self._by_category, self._any_category = AveragePrecision(), AveragePrecision()
        self._points = np.zeros(3)  # their count, how many are close, and the sum of their errors

    @cached_property
    def _detector(self) -> Network:
        return Network(self._weights, "detector", RetinaNet, _detect)

    @cached_property
    def _landmarks(self) -> Network:
        return Network(self._weights, "landmarks", CPN, locate_landmarks)

    def add(self, picture: Picture, garments: tuple[Garment, ...]) -> None:
        whole = np.array([0, 0, *picture.shape[1::-1]], np.float32)
        window, corner = Window(picture, whole), np.tile(whole[2:], 2)
        found = window.run(self._detector)
        boxes = move_points(found.boxes.reshape(-1, 2), window.frame(self._detector).inverse).reshape(-1, 4)
        boxes, scores = boxes.clip(0, corner), found.scores.max(-1)
        boxes, scores, categories = (values[scores > 0] for values in (boxes, scores, found.categories))
        true_boxes = np.reshape([garment.box for garment in garments], (-1, 4)).clip(0, corner)
        true_categories = np.array([CATEGORIES.index(garment.category) for garment in garments], int)
        self._by_category.add(boxes, scores, categories, true_boxes, true_categories)
        self._any_category.add(boxes, scores, 0 * categories, true_boxes, 0 * true_categories)
        for garment, box in zip(garments, true_boxes, strict=True):
            self._add_landmarks(picture, garment, box)
        self._photos += 1

    def _add_landmarks(self, picture: Picture, garment: Garment, box: np.ndarray) -> None:
        window = Window(picture, box, CROP_MARGIN)
        points, _ = window.run(self._landmarks, np.int32(CATEGORIES.index(garment.category)))
        points = move_points(points[: len(garment.points)], window.frame(self._landmarks).inverse)
        known = garment.known_within(picture.shape)
        scores = _landmark_scores(*(each[None] for each in (points, garment.points, known, box)))
        self._points += [known.sum(), scores["pck"][0].item(), scores["error"][0].item()]

    def figures(self) -> Report:
        samples, figures = {"photos": self._photos, "garments": self._by_category.truths.total()}, {}
        if samples["garments"]:
            for name, boxes in (("Detector AP", self._by_category), ("Detector AP, any category", self._any_category)):
                precision = dict(zip(OVERLAPS.round(2), boxes.at_each_overlap().tolist(), strict=True))
                mean = float(np.mean(list(precision.values())))
                figures[name] = figure(mean, samples, "detector", _AP, ap50=precision[0.5], ap75=precision[0.75])
        points, close, error = self._points.tolist()
        if points:
            samples = {**samples, "points": int(points)}
            figures["Landmark PCK"] = figure(close / points, samples, "landmarks", _PCK, mean_error=error / points)
        return figures
