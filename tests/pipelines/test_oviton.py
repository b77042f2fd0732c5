"""Outfits with the bundled weights, on drawn people whose labels are exact."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from ovton_jax import TryOn, TryOnError, train
from ovton_jax.conditioning.outfit_layout import ShapeStage
from ovton_jax.controls import NOTHING_TO_REFINE
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.image.fields import grown, signed_distance
from ovton_jax.labels import (
    LONG_SLEEVE_OUTWEAR,
    LONG_SLEEVE_TOP,
    LOWER_CLOTHES,
    SHORT_SLEEVE_DRESS,
    SHORT_SLEEVE_TOP,
    SHORTS,
    SKIRT,
    TROUSERS,
    VEST,
    Parse,
)
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.warping.draping import _PanelWarp
from ovton_jax.weights.exported import BUNDLED
from tests.pipelines.drawings import (
    BLUE,
    GREEN,
    RED,
    SEED,
    draw_person_in_open_jacket,
    green,
    leads,
    part,
    person_in,
    shot,
    skin_gap,
)

BOTH = pytest.mark.parametrize("method", ["auto", "oviton"])


@pytest.fixture(scope="module")
def person():
    return person_in(SHORT_SLEEVE_TOP, TROUSERS)


@BOTH
def test_an_outfit_replaces_both_garments_and_nothing_else(tryon, person, method):
    photo = green(person, Parse.TOP, *LOWER_CLOTHES)
    result = tryon(photo, top=shot(LONG_SLEEVE_TOP, RED), bottom=shot(SKIRT, BLUE), method=method)
    picture = result.picture
    assert leads(picture, GREEN).sum() < 0.005 * leads(photo, GREEN).sum()
    assert leads(picture, RED)[part(person, "forearm")].mean() > 0.6
    assert leads(picture, BLUE)[part(person, "thigh")].mean() > 0.4
    unchanged = (picture == photo).all(-1)
    assert unchanged[signed_distance(person.parse == Parse.FACE) > 2].all()
    assert unchanged[~grown(person.parse > 0, 45)].all()
    assert list(result.stages) == ["person", "parse", "body", "top", "bottom", "layout", "generated", "result"]
    assert result.refinements == []


@BOTH
def test_the_face_is_unchanged_when_the_old_collar_touches_it(tryon, person, method):
    parse = np.where(person.parse == Parse.NECK, np.uint8(Parse.TOP), person.parse)
    photo = green(replace(person, parse=parse), Parse.TOP)
    outfit = {"top": shot(VEST, RED), "bottom": shot(SKIRT, BLUE)}
    picture = tryon(replace(person, image=photo, parse=parse), **outfit, method=method).picture
    assert (picture == photo)[parse == Parse.FACE].all()
    assert leads(picture, GREEN).sum() < 0.005 * leads(photo, GREEN).sum() and leads(picture, RED).sum() > 3000


def test_a_generated_top_leaves_the_far_background_unchanged(tryon, person, monkeypatch):
    predict = ShapeStage._logits
    bias = np.float32(100) * (np.arange(len(Parse)) == Parse.TOP)  # a generator that draws the top everywhere
    monkeypatch.setattr(ShapeStage, "_logits", lambda *arguments: predict(*arguments) + bias)
    picture = tryon(person.image, top=shot(LONG_SLEEVE_TOP, RED), method="oviton").picture
    assert (picture == person.image)[~grown(person.parse > 0, len(picture) / 16)].all()
    assert leads(picture, RED)[part(person, "forearm")].mean() > 0.6


@BOTH
def test_bared_limbs_have_the_face_s_colour(tryon, method):
    person = person_in(LONG_SLEEVE_TOP, TROUSERS)
    picture = tryon(person.image, top=shot(VEST, RED), bottom=shot(SHORTS, BLUE), method=method).picture
    assert skin_gap(picture, part(person, "shin"), person) < 15
    assert skin_gap(picture, part(person, "forearm"), person) < 15


@BOTH
def test_a_jacket_goes_over_the_top_and_widens_the_outline(tryon, person, method):
    picture = tryon(person.image, jacket=shot(LONG_SLEEVE_OUTWEAR, BLUE), method=method).picture
    assert leads(picture, BLUE)[part(person, "arm")].mean() > 0.7
    assert (leads(picture, BLUE) & (person.parse == 0)).sum() > 200
    assert (picture == person.image)[part(person, "shin")].all()


def test_a_jacket_can_be_taken_off_without_baring_the_torso(tryon):
    person = draw_person_in_open_jacket()
    photo = green(person, Parse.COAT)
    picture = tryon(photo, jacket="none").picture
    assert leads(picture, GREEN).sum() < 0.05 * leads(photo, GREEN).sum()
    assert skin_gap(picture, part(person, "torso"), person) > 15


@BOTH
def test_a_dress_replaces_top_and_bottom(tryon, person, method):
    picture = tryon(
        green(person, Parse.TOP, *LOWER_CLOTHES), dress=shot(SHORT_SLEEVE_DRESS, RED), method=method
    ).picture
    assert leads(picture, RED)[part(person, "torso") & (person.parse != Parse.NECK)].mean() > 0.85
    assert leads(picture, GREEN).sum() < 30


@pytest.mark.parametrize(("slot", "category", "half"), [("top", VEST, "thigh"), ("bottom", TROUSERS, "upper_arm")])
def test_half_of_a_dress_stays(tryon, slot, category, half):
    person = person_in(SHORT_SLEEVE_DRESS)
    picture = tryon(green(person, Parse.DRESS), **{slot: shot(category, RED)}, method="oviton").picture
    assert leads(picture, GREEN)[part(person, half) & (person.parse == Parse.DRESS)].mean() > 0.6
    assert leads(picture, RED).sum() > 3000


@BOTH
def test_a_garment_can_be_taken_from_someone_who_wears_it(tryon, person, method):
    wearer = person_in(SKIRT, SHORT_SLEEVE_TOP)
    picture = tryon(person.image, bottom=green(wearer, Parse.SKIRT), method=method).picture
    assert leads(picture, GREEN)[part(person, "thigh")].mean() > 0.3
    assert not leads(picture, GREEN)[part(person, "upper_arm")].any()


@BOTH
def test_a_hat_lands_on_the_head(tryon, person, method):
    hat = np.full((200, 300, 3), 250, np.uint8)
    cv2.ellipse(hat, (150, 150), (80, 100), 0, 180, 360, (30, 30, 210), -1)
    cv2.ellipse(hat, (150, 150), (130, 18), 0, 0, 360, (30, 30, 210), -1)
    rows, columns = np.nonzero(
        leads(tryon(person.image, hat=hat, method=method).picture, BLUE) & ~leads(person.image, BLUE)
    )
    face_rows, face_columns = np.nonzero(person.parse == Parse.FACE)
    assert len(rows) > 0.3 * len(face_rows)
    assert rows.mean() < face_rows.mean() and abs(columns.mean() - face_columns.mean()) < 10


def test_refinement_adds_the_pattern_and_leaves_no_trace(tryon, person):
    top = shot(SHORT_SLEEVE_TOP, RED)
    top[np.arange(len(top)) // 40 % 2 == 0, :, :3] = 240
    plain = tryon(person.image, top=top, method="oviton").picture
    result = tryon(person.image, top=top, method="oviton", refine=True)
    (run,) = result.refinements
    assert run["stop"] == "converged" and run["loss_after"] < 0.7 * run["loss_before"]
    assert len(result.loss_curves["top"]) == run["steps"] + 1
    chest = part(person, "torso") & (signed_distance(person.parse == Parse.TOP) > 8)
    assert result.picture[chest][:, GREEN].std() > max(60, 2 * plain[chest][:, GREEN].std())
    np.testing.assert_array_equal(tryon(person.image, top=top, method="oviton").picture, plain)


@pytest.mark.parametrize("slots", [("top",), ("top", "bottom")])
def test_refine_keeps_the_result_of_auto_when_every_garment_is_warped(tryon, person, slots):
    outfit = dict(zip(slots, (shot(LONG_SLEEVE_TOP, RED), shot(SKIRT, BLUE)), strict=False))
    expected, result = (tryon(person.image, **outfit, refine=refine) for refine in (False, True))
    np.testing.assert_array_equal(result.picture, expected.picture)
    assert leads(result.picture, RED)[part(person, "forearm")].mean() > 0.6
    assert result.notes == [*expected.notes, NOTHING_TO_REFINE] and not result.refinements


def test_refine_with_auto_changes_only_the_garment_that_the_generator_draws(tryon, person, monkeypatch):
    warp = _PanelWarp.warp_garment
    monkeypatch.setattr(
        _PanelWarp, "warp_garment", lambda self, item: None if item.label == Parse.TOP else warp(self, item)
    )
    monkeypatch.setattr(GarmentAnalysis, "is_product_top", False)
    top = shot(SHORT_SLEEVE_TOP, RED)
    top[np.arange(len(top)) // 40 % 2 == 0, :, :3] = 240
    plain, result = (tryon(person.image, top=top, bottom=shot(SKIRT, BLUE), refine=mode) for mode in (False, True))
    assert [run["garment"] for run in result.refinements] == ["top"] and not result.notes
    chest = part(person, "torso") & (signed_distance(person.parse == Parse.TOP) > 8)
    assert result.picture[chest][:, GREEN].std() > max(60, 2 * plain.picture[chest][:, GREEN].std())
    skirt = part(person, "thigh") & (signed_distance(leads(plain.picture, BLUE)) > 8)
    assert skirt.any() and (result.picture == plain.picture)[skirt].all()


BLANK = np.full((300, 200, 3), 240, np.uint8)


@pytest.mark.parametrize(
    ("outfit", "message"),
    [
        ({}, "at least one garment"),
        ({"bottom": BLANK}, "No bottom was found"),
        ({"hat": BLANK}, "No hat was found"),
        ({"hat": draw_person(SEED).image}, "No hat was found"),
        ({"jacket": draw_flat(SEED, category=TROUSERS).image}, "not a jacket.*trousers"),
        ({"bottom": draw_flat(SEED, category=LONG_SLEEVE_TOP).image}, "not a bottom.*top"),
    ],
)
def test_unusable_garments_get_one_sentence(tryon, person, outfit, message):
    with pytest.raises(TryOnError, match=message):
        tryon(person.image, **outfit)


def test_a_garment_beyond_the_photo_s_edge_is_refused(tryon, person):
    chest = person.image[: int(np.quantile(np.nonzero(part(person, "torso"))[0], 0.45))]
    with pytest.raises(TryOnError, match="bottom would not show"):
        tryon(chest, bottom=shot(SKIRT, RED))


def test_taking_off_what_is_not_worn_changes_nothing(tryon, person):
    np.testing.assert_array_equal(tryon(person.image, hat="none").picture, person.image)


def test_a_folder_without_oviton_still_dresses_tops(tmp_path, person):
    shutil.copytree(BUNDLED, tmp_path, ignore=shutil.ignore_patterns("oviton*"), dirs_exist_ok=True)
    tryon = TryOn.load(tmp_path)
    assert leads(tryon(person.image, top=shot(VEST, RED)).picture, RED).sum() > 3000
    with pytest.raises(TryOnError, match=r"no oviton_shape\.json"):
        tryon(person.image, bottom=shot(SKIRT, RED))


@pytest.mark.slow
def test_the_paper_s_recipe_trains_exports_and_refines(tmp_path, person):
    """Narrow, but with instance norms, all 20 slices, and references that are not bent."""
    weights = Path(shutil.copytree(BUNDLED, tmp_path / "weights"))
    flags = ["--config.model.lite=False", "--config.model.cell=1", "--config.steps=2", f"--export={weights}"]
    extra = {
        "oviton_shape": f"--config.model.classes={tuple(range(20))}",
        "oviton_appearance": "--config.online.window=()",
    }
    for task, flag in extra.items():
        assert train.main([f"--config={task}:tiny", f"--workdir={tmp_path / task}", *flags, flag]) == 0
    result = TryOn.load(weights)(
        person.image, bottom=person_in(SKIRT, SHORT_SLEEVE_TOP).image, method="oviton", refine=True
    )
    assert json.loads(json.dumps(result.refinements))[0]["stop"] in ("converged", "max_steps")
    assert (result.picture != person.image).any()
    assert (result.picture == person.image)[signed_distance(person.parse == Parse.FACE) > 2].all()
