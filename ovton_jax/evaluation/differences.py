"""Paired bootstrap intervals for the difference between two methods' scores on the same photos."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from ovton_jax.evaluation.report import Report

MIN_PHOTOS = 8  # with fewer, a percentile interval is far too narrow
_RESAMPLE_COUNT = 2000


def estimate_differences(
    summarize: Callable[[Sequence[Any]], Report],
    baseline: Sequence[Any],
    other: Sequence[Any],
    signs: Mapping[str, int],
) -> Report:
    """`other`'s summary less `baseline`'s, for each score in `signs`: 1 where higher is better, and -1 where lower is.

    Photos are resampled, and both summaries are recomputed, so ratios of means and worst quarters get true intervals.
    """

    def subtract_summaries(indices: np.ndarray) -> np.ndarray:
        first, second = (summarize([scores[int(index)] for index in indices]) for scores in (baseline, other))
        return np.diff(np.array([[side.get(name) for name in signs] for side in (first, second)], float), axis=0)[0]

    indices = np.arange(len(baseline))
    values, intervals = subtract_summaries(indices), np.full((len(signs), 2), np.nan)
    if len(indices) >= MIN_PHOTOS:
        with warnings.catch_warnings(action="ignore"):  # a score that some resample lacks gets no interval
            result = bootstrap((indices,), subtract_summaries, n_resamples=_RESAMPLE_COUNT, method="percentile", rng=0)
        intervals = np.stack(result.confidence_interval, -1)
    return {
        name: _describe_difference(float(value), interval, sign)
        for (name, sign), value, interval in zip(signs.items(), values, intervals, strict=True)
        if np.isfinite(value)
    }


def _describe_difference(value: float, interval: np.ndarray, sign: int) -> Report:
    if np.isnan(interval).any():
        return {"value": value, "interval": None, "verdict": "too few photos"}
    verdict = "better" if (sign * interval > 0).all() else "worse" if (sign * interval < 0).all() else "unclear"
    return {"value": value, "interval": interval.tolist(), "verdict": verdict if interval.any() else "identical"}
