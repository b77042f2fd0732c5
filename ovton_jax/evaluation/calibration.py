"""Fits the quality score to real pairs, on which the true image is known."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr
from tqdm import tqdm

from ovton_jax.errors import InputError
from ovton_jax.evaluation.features import load_patch_features
from ovton_jax.evaluation.paired_images import list_pairs
from ovton_jax.evaluation.report import Report
from ovton_jax.labels import UPPER_CLOTHES, mask_of
from ovton_jax.metrics.repaint import paint_green
from ovton_jax.quality.calibration import Calibration, CalibrationRow, predict_held_out

_MIN_PAIRS = 20


def calibrate_quality(directory: Path, tryon: Callable, stride: int, limit: int | None) -> tuple[Calibration, Report]:
    """Repaints each person's own top, as the repaint check does. The report's rank correlation is cross-validated."""
    rows, extract_features = [], load_patch_features()
    for pair in tqdm(list_pairs(directory)[::stride][:limit], unit="pair", disable=None):
        photo, parse = pair.read_person()
        if not (top := mask_of(parse, UPPER_CLOTHES)).any():
            continue
        try:
            result = tryon(paint_green(photo, top), top=pair.read_top())
        except InputError:
            continue
        ours, truth = (
            x / np.linalg.norm(x, axis=-1, keepdims=True) for x in map(extract_features, (result.picture, photo))
        )
        cosines = cv2.resize(np.vecdot(ours, truth), top.shape[::-1])
        measures = result.assess_quality().measures[0]
        x, y = measures.patch_centres.astype(int).clip(0, np.array(top.shape[::-1]) - 1).T
        rows.append(CalibrationRow(measures, float(cosines[top].mean()), cosines[y, x]))
    if len(rows) < _MIN_PAIRS:
        raise InputError(f"Calibration needs {_MIN_PAIRS} pairs that can be dressed, and {directory} gave {len(rows)}.")
    predictions = predict_held_out(rows, lambda kept: Calibration.fit_rows(kept).compute_quality)
    correlation = spearmanr(predictions, [row.similarity for row in rows]).statistic
    return Calibration.fit_rows(rows), {"pairs": len(rows), "rank_correlation": float(correlation)}
