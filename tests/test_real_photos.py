"""The bundled weights on real photos: floors for the model card's scores, and refusals."""

import numpy as np
import pytest

from benchmarks.quality import label_scores, repaint
from ovton_jax import TryOnError
from ovton_jax.evaluation.paired_images import read_person
from ovton_jax.io.images import read_image
from ovton_jax.labels import ARMS, LOWER_CLOTHES, Parse, mask_of
from ovton_jax.metrics.body import compute_arms_right, compute_body_lost
from ovton_jax.metrics.pictures import cie76, srgb_to_lab
from ovton_jax.metrics.repaint import paint_green
from ovton_jax.weights.exported import BUNDLED

# Held out of training: long, three-quarter and short sleeves, with prints and stripes, and a pregnant person.
GATE_STEMS = ("08042_00", "08432_00", "08796_00", "09623_00", "09782_00")
TUCKED_STEMS, LOOSE_TOP_STEM = ("08633_00", "08796_00"), "08930_00"


@pytest.mark.parametrize("method", ["auto", "unchanged", "black"])
def test_only_a_try_on_passes_the_quality_gate(shared_data, tryon, method):
    errors, body_lost, arms_right = [], [], []
    for stem in GATE_STEMS:
        photo, parse = read_person(shared_data / "studio" / "image" / f"{stem}.jpg")
        top = parse == Parse.TOP
        result = paint_green(photo, top) * np.uint8(method != "black")
        if method == "auto":
            result = tryon(result, top=shared_data / "studio" / "cloth" / f"{stem}.jpg").picture
        errors.append(cie76(*(srgb_to_lab(image[top]).mean(0) for image in (result, photo))))
        body_lost.append(compute_body_lost(photo, result, top, parse == Parse.BACKGROUND))
        arms_right.append(compute_arms_right(photo, result, mask_of(parse, ARMS)))
    # Regression limits, set just beyond the landmark warp's scores of 4.2, 0.05 and 0.99.
    passes = max(errors) < 7 and np.mean(body_lost) < 0.06 and np.mean(arms_right) > 0.95
    assert passes == (method == "auto"), str(np.round([errors, body_lost, arms_right], 3))


@pytest.mark.slow
def test_label_quality(shared_data):
    scores = label_scores(shared_data / "check", BUNDLED)
    assert scores["studio_parse"]["mean"] >= 0.85
    assert scores["street_parse"]["mean"] >= 0.70
    assert scores["body"]["mean"] >= 0.65


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(np.rot90, "not upright"), (np.flipud, "not upright"), (lambda photo: photo[:170, 100:290], "too little")],
)
def test_a_person_who_cannot_be_dressed_is_refused(shared_data, tryon, spoil, message):
    photo, _ = read_image(sorted((shared_data / "studio" / "image").iterdir())[120])
    with pytest.raises(TryOnError, match=message):
        tryon(spoil(photo), top=shared_data / "catalogue" / "image" / "00012.jpg")


@pytest.mark.slow
def test_the_repaint_check(shared_data, tryon):
    scores = repaint(shared_data / "check", tryon)
    assert scores["likeness_ratio"] <= 0.61
    assert scores["colour_gap"] <= 8
    assert scores["paint_left"] < 0.01
    assert scores["ssim"] >= 0.845
    assert scores["face_identical"]
    assert scores["far_backdrop_identical"]


def test_person_printed_on_a_top_is_not_its_wearer(shared_data, tryon):
    studio = shared_data / "studio"
    assert tryon._analyzer.analyze_garment(studio / "cloth/03032_00.jpg", "top").is_product_top
    assert tryon._analyzer.analyze_garment(studio / "image/03032_00.jpg", "top").wearer


def test_learned_warp_tucks_as_the_old_top_was(shared_data, tryon):
    studio = shared_data / "studio"
    for stem in TUCKED_STEMS:
        photo, parse = read_person(studio / "image" / f"{stem}.jpg")
        bottoms = mask_of(parse, LOWER_CLOTHES)
        waistband = bottoms & (np.arange(len(parse))[:, None] < np.argmax(bottoms.sum(1) > 60) + 40)
        followed, loose = (
            tryon(photo, top=studio / "cloth" / f"{LOOSE_TOP_STEM}.jpg", tuck=mode).picture for mode in ("auto", "no")
        )
        covered = [np.mean(np.abs(image.astype(int) - photo).max(-1)[waistband] > 25) for image in (followed, loose)]
        assert covered[0] < 0.2 and covered[1] > 0.6, str(covered)
