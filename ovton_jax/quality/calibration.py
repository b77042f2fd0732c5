"""Turns signals into a score from 0 to 1, with a linear model that is fitted to real pairs."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import expit, logit

from ovton_jax.errors import WeightsError
from ovton_jax.quality.signals import Measures
from ovton_jax.weights.exported import BUNDLED, CALIBRATION_NAME, has_network
from ovton_jax.weights.hub import find_file

_HIGHER_IS_BETTER = ("shoulder_span", "likeness", "realism")
_RIDGE_PENALTY, _PROBE_PENALTY = 0.15, 1e-3  # for each row, and for each patch
_MIN_WEIGHT, _MIN_DEVIATION = 0.12, 0.005  # per standard deviation; gross faults are too rare in pairs to be fitted
_FOLD_COUNT = 5


class CalibrationRow(NamedTuple):
    measures: Measures
    similarity: float  # to the true image, over the garment
    patch_similarities: np.ndarray  # the same at each of the measures' patches


@dataclass(frozen=True)
class Calibration:
    """quality = sigmoid(sum of weight * (signal - mean)). A missing signal counts as its mean.

    The signal `realism` is the mean product of `probe` and the worn garment's patch features.
    """

    means: Mapping[str, float]
    weights: Mapping[str, float]
    probe: Sequence[float] = ()

    @classmethod
    def fit_rows(cls, rows: Sequence[CalibrationRow]) -> "Calibration":
        """Ridge regression on the logit of each row's percentile.

        Every fault lowers the score. A pair's old garment has the true outline, which could teach otherwise.
        """
        realism = predict_held_out(rows, lambda kept: partial(_apply_probe, _fit_probe(kept)))
        columns = {"realism": realism} if None not in realism else {}
        for name in sorted(set.intersection(*(set(row.measures.signals) for row in rows))):
            columns[name] = [row.measures.signals[name] for row in rows]
        signals = np.array([*columns.values()]).T
        scales = np.where(np.isin([*columns], _HIGHER_IS_BETTER), 1, -1) / np.maximum(signals.std(0), _MIN_DEVIATION)
        penalty = (_RIDGE_PENALTY * len(rows)) ** 0.5 * np.eye(len(columns))
        design = np.vstack([(signals - signals.mean(0)) * scales, penalty])
        from scipy.stats import rankdata  # importing it takes most of a second, and only fitting needs it

        targets = np.pad(logit(rankdata([row.similarity for row in rows]) / (len(rows) + 1)), (0, len(columns)))
        weights = lsq_linear(design, targets, (_MIN_WEIGHT, np.inf)).x * scales
        means, weights = (dict(zip(columns, x.round(4).tolist(), strict=True)) for x in (signals.mean(0), weights))
        return cls(means, weights, _fit_probe(rows))

    @classmethod
    def load_file(cls, weights: str) -> "Calibration":
        """The one in `weights`, or else the bundled one."""
        path = find_file(weights if has_network(weights, CALIBRATION_NAME) else BUNDLED, f"{CALIBRATION_NAME}.json")
        try:
            calibration = cls(**json.loads(path.read_bytes()))
            calibration.compute_quality(
                Measures(dict.fromkeys(calibration.weights, 0.0), np.ones((1, len(calibration.probe))))
            )
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise WeightsError(f"{path} is damaged: delete it, or run `evaluate calibrate` again.") from error
        return calibration

    def encode_json(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    def compute_quality(self, measures: Measures) -> float:
        realism = _apply_probe(self.probe, measures)
        signals = measures.signals | ({} if realism is None else {"realism": realism})
        terms = (
            weight * (signals[name] - self.means[name]) for name, weight in self.weights.items() if name in signals
        )
        return float(expit(sum(terms)))


def predict_held_out(rows: Sequence[CalibrationRow], fit: Callable[[list[CalibrationRow]], Callable]) -> list:
    """Each row's prediction by a model that `fit` made from the other folds."""
    models = [
        fit([row for index, row in enumerate(rows) if index % _FOLD_COUNT != fold]) for fold in range(_FOLD_COUNT)
    ]
    return [models[index % _FOLD_COUNT](row.measures) for index, row in enumerate(rows)]


def _fit_probe(rows: Sequence[CalibrationRow]) -> list[float]:
    """Ridge regression from a patch's features to its similarity to the true image."""
    if not (rows := [row for row in rows if row.measures.patches.size]):
        return []
    features = np.concatenate([row.measures.patches for row in rows]).astype(float)
    targets = np.concatenate([row.patch_similarities for row in rows])
    features -= features.mean(0)
    gram = features.T @ features + _PROBE_PENALTY * len(features) * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ (targets - targets.mean())).round(4).tolist()


def _apply_probe(probe: Sequence[float], measures: Measures) -> float | None:
    """None without patches, or if they are of another backbone's width."""
    patches = measures.patches
    return float(patches.mean(0) @ probe) if patches.size and patches.shape[1] == len(probe) else None
