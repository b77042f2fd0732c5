"""Scores one set of pictures against another, holding only their features in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from ovton_jax.errors import InputError, WeightsError
from ovton_jax.evaluation.features import ClassToken, Inception, load_perceptual_distance, resized
from ovton_jax.evaluation.report import Report, figure
from ovton_jax.evaluation.settings import INCEPTION_2015, Settings
from ovton_jax.inference.devices import map_in_threads
from ovton_jax.io.images import read_image
from ovton_jax.labels import Picture
from ovton_jax.metrics import distributions
from ovton_jax.metrics.distributions import KERNEL_SUBSET_SIZE, KERNEL_SUBSETS, SCORE_SPLITS
from ovton_jax.metrics.pictures import same_proportions, ssim
from ovton_jax.models.lpips import LEAST_SIDE

type _Rows = Mapping[str, list[np.ndarray]]  # by side: "results" and "reference"

_SSIM = "RGB in [0, 1]; an 11x11 Gaussian window of sigma 1.5; the mean over channels, whole windows and pairs."
_LPIPS = "Version 0.1 with its authors' VGG weights; RGB in [-1, 1], not resized further; the mean over pairs."
_FRECHET = "Unbiased covariances; the matrix root in float64."
_KERNEL = f"Kernel (x.y / d + 1)^3; {KERNEL_SUBSETS} seeded subsets of up to {KERNEL_SUBSET_SIZE}; not multiplied."
_CLASSIFIER = f"{SCORE_SPLITS} splits of the results, shuffled with a fixed seed."
_NETWORKS: dict[str, tuple[str, Callable, str]] = {  # by metric: its field of Settings, its loader, and what it gives
    "lpips": ("vgg", load_perceptual_distance, "LPIPS"),
    "inception": ("inception", Inception, "IS, FID or KID"),
    "dinov2": ("dinov2", ClassToken, "DINOv2 distance"),
}
_NOT_FID = (
    "IS, FID and KID are defined by the Inception of 2015, so these scores are named by their network, and do not "
    f"compare with published ones: pass --inception {INCEPTION_2015}, or that file, for those."
)


class Scorer:
    def __init__(self, settings: Settings, *, pairs: bool = True) -> None:
        """Loads the networks. Without `pairs`, it does without LPIPS's, which is a large download.

        One that cannot be downloaded costs only its own scores, and `notes` says so. A wrong one is an error.
        """
        self._settings, self.notes = settings, []
        self._networks: dict[str, Any] = {}
        for metric, (field, load, scores) in _NETWORKS.items():
            if metric in settings.metrics and (pairs or metric != "lpips"):
                source = getattr(settings, field)
                try:
                    self._networks[metric] = load(source)
                except WeightsError as error:
                    if source not in (getattr(Settings, field), INCEPTION_2015):
                        raise
                    self.notes.append(f"There is no {scores}. {error}")
        self._inception, self._dinov2 = self._networks.get("inception"), self._networks.get("dinov2")
        if self._inception and not self._inception.is_of_2015:
            self.notes.append(_NOT_FID)

    def __call__(self, results: Mapping[str, Path], reference: Mapping[str, Path], *, paired: bool) -> Report:
        """Pictures under the same key are a pair. The scores of whole sets use every picture, matched or not."""
        sides = {"results": results, "reference": reference}
        measures = {"ssim": ssim, "lpips": self._networks.get("lpips")}
        by_pair = {name: measure for name, measure in measures.items() if paired and name in self._settings.metrics}
        matched = results.keys() & reference.keys() if by_pair else set()
        sizes: dict[str, Counter] = {side: Counter() for side in sides}
        rows: dict[str, dict[str, list]] = defaultdict(lambda: {side: [] for side in sides})
        distances = defaultdict(list)

        def read(key: str) -> tuple[dict[str, str], dict[str, Picture]]:
            """Each side's size, and its picture as it is scored."""
            pictures = {side: read_image(paths[key])[0] for side, paths in sides.items() if key in paths}
            if key in matched:
                self._check_pair(results[key], reference[key], *pictures.values())
            own_sizes = {side: _size_of(picture) for side, picture in pictures.items()}
            if size := self._settings.size:
                pictures = {side: resized(each, size, Image.Resampling.LANCZOS) for side, each in pictures.items()}
            return own_sizes, pictures

        keys = sorted({*results, *reference})
        with closing(map_in_threads(read, keys, ahead=1)) as decoded:
            for key, (own_sizes, pictures) in zip(
                tqdm(keys, "scoring", unit="picture", disable=None), decoded, strict=True
            ):
                for side, picture in pictures.items():
                    sizes[side][own_sizes[side]] += 1
                    for name, row in self._describe(picture).items():
                        rows[name][side].append(row)
                for name, measure in by_pair.items():
                    if measure and key in matched:
                        distances[name].append(float(measure(*pictures.values())))

        figures = {**self._paired_figures(distances), **self._set_figures(rows)}
        unmatched = {side: sorted(paths.keys() - matched) if matched else [] for side, paths in sides.items()}
        notes = [*self.notes, *(_unmatched_note(side, keys) for side, keys in unmatched.items() if keys)]
        if by_pair and not matched:
            notes.append("No result has the name of a reference, so SSIM and LPIPS were not measured.")
        if not self._settings.size and sizes["results"].keys().isdisjoint(sizes["reference"]) and rows:
            notes.append(
                "The results and the references differ in size, which alone moves their distances: use --size."
            )
        return {
            "figures": figures,
            "notes": notes,
            "sizes": {side: dict(counts) for side, counts in sizes.items()},
            "resized_first": self._settings.size and "{1}x{0} (Pillow's Lanczos)".format(*self._settings.size),
            "unmatched": unmatched,
        }

    def _check_pair(self, result: Path, reference: Path, first: Picture, second: Picture) -> None:
        sizes = f"{result} is {_size_of(first)} but {reference} is {_size_of(second)}"
        if not same_proportions(first, second):
            raise InputError(f"{sizes}, so they are no pair: crop them alike, or pass --unpaired.")
        if first.shape != second.shape and not self._settings.size:
            raise InputError(f"{sizes}: pass --size WIDTHxHEIGHT to resize both, or --unpaired.")
        if min(self._settings.size or first.shape[:2]) < LEAST_SIDE:
            raise InputError(f"{result} would be compared at under {LEAST_SIDE} pixels a side, which is too small.")

    def _describe(self, picture: Picture) -> dict[str, np.ndarray]:
        rows = {"dinov2": self._dinov2(picture)} if self._dinov2 else {}
        if self._inception:
            rows["inception"], rows["logits"] = self._inception(picture)
        return rows

    def _paired_figures(self, distances: Mapping[str, list[float]]) -> Report:
        kinds = {"ssim": ("SSIM", None, _SSIM), "lpips": ("LPIPS (VGG)", self._settings.vgg, _LPIPS)}
        return {
            name: figure(float(np.mean(distances[metric])), len(distances[metric]), network, protocol)
            for metric, (name, network, protocol) in kinds.items()
            if metric in distances
        }

    def _set_figures(self, rows: Mapping[str, _Rows]) -> Report:
        figures = {}
        if self._inception:
            network, protocol = self._settings.inception, self._inception.PROTOCOL
            names = [f"{kind} ({network})" for kind in ("Classifier score", "Frechet distance", "Kernel distance")]
            if self._inception.is_of_2015:
                names, network = ["IS", "FID", "KID"], "Inception of 2015-12-05, known by its SHA-256"
            figures[names[0]] = _classifier_figure(rows["logits"]["results"], network, protocol)
            figures[names[1]] = _frechet_figure(rows["inception"], network, protocol)
            figures[names[2]] = _kernel_figure(rows["inception"], network, protocol)
        if self._dinov2:
            network = self._settings.dinov2
            figures[f"Frechet distance ({network})"] = _frechet_figure(rows["dinov2"], network, self._dinov2.PROTOCOL)
        return figures


def _size_of(picture: Picture) -> str:
    return f"{picture.shape[1]}x{picture.shape[0]}"


def _unmatched_note(side: str, keys: list[str]) -> str:
    some = ", ".join(keys[:3]) + ", ..." * (len(keys) > 3)
    return f"Left out of the pairs, for want of a namesake: {len(keys)} of the {side} pictures ({some})."


def _classifier_figure(logits: list[np.ndarray], network: str, protocol: str) -> Report:
    count, protocol = len(logits), f"{protocol} {_CLASSIFIER}"
    if count < 2 * SCORE_SPLITS:
        return figure(None, count, network, protocol, note=f"It needs at least {2 * SCORE_SPLITS} results.")
    value, deviation = distributions.classifier_score(np.array(logits))
    small = count < SCORE_SPLITS * len(logits[0])
    note = "It cannot exceed a split's size, so compare it only at the same count." if small else None
    return figure(value, count, network, protocol, deviation=deviation, note=note)


def _frechet_figure(rows: _Rows, network: str, protocol: str) -> Report:
    counts, protocol = {side: len(features) for side, features in rows.items()}, f"{protocol} {_FRECHET}"
    if min(counts.values()) < 2:
        return figure(None, counts, network, protocol, note="It needs at least 2 pictures on each side.")
    width = len(rows["results"][0])
    note = f"With no more pictures than its {width} features it is far too high: compare it only at the same counts."
    value = distributions.frechet_distance(*map(np.array, rows.values()))
    return figure(value, counts, network, protocol, note=note if min(counts.values()) <= width else None)


def _kernel_figure(rows: _Rows, network: str, protocol: str) -> Report:
    counts, protocol = {side: len(features) for side, features in rows.items()}, f"{protocol} {_KERNEL}"
    if min(counts.values()) < 2:
        return figure(None, counts, network, protocol, note="It needs at least 2 pictures on each side.")
    value, deviation = distributions.kernel_distance(np.array(rows["results"]), np.array(rows["reference"]))
    if min(counts.values()) > KERNEL_SUBSET_SIZE:
        return figure(value, counts, network, protocol, deviation=deviation)
    return figure(value, counts, network, protocol, note="Every subset holds all of one side, so it has no deviation.")
