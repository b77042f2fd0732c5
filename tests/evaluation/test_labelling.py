from dataclasses import replace

import pytest

from ovton_jax.errors import InputError
from ovton_jax.evaluation.labelling import drawings, labelled_photos, score_labels
from ovton_jax.weights.exported import BUNDLED


def test_boxes_and_landmarks_are_scored_in_the_photos_own_pixels(on_the_hub):
    on_the_hub("facebook/dinov2-small")
    right = replace(next(drawings("garments")), parse=None, body=None)
    [garment] = right.garments
    wrong = replace(right, garments=(replace(garment, points=garment.points / 2),))
    figures = score_labels([right, wrong], BUNDLED)
    assert figures["Detector AP, any category"]["ap75"] == 1
    assert 0.4 < figures["Landmark PCK"]["value"] <= 0.5
    assert figures["Landmark PCK"]["samples"] == {"photos": 2, "garments": 2, "points": 2 * len(garment.points)}
    assert "Parse IoU" not in figures


def test_a_folder_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="no labelled photos"):
        labelled_photos(tmp_path, "photos")
