"""The bundled weights, on drawn people whose labels are exact."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import ovton_jax
from ovton_jax import TryOnError
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.image.fields import grown, signed_distance
from ovton_jax.inference.cache import LruCache
from ovton_jax.io.images import read_image
from ovton_jax.labels import (
    ARMS,
    LONG_SLEEVE_TOP,
    SHORT_SLEEVE_TOP,
    TROUSERS,
    VEST,
    Parse,
    body_parts,
    mask_of,
)
from ovton_jax.metrics.pictures import cie76, srgb_to_lab
from ovton_jax.metrics.repaint import paint_green
from ovton_jax.perception.person import Framing
from ovton_jax.pipelines.kpvton import KpVton

EXAMPLE = Path(ovton_jax.__file__).parent / "example"
PERSON, TOP = EXAMPLE / "person.jpg", EXAMPLE / "top.jpg"
SEED = 100_000  # beyond the drawings that the weights were trained on


def blue_top(category):
    shot = draw_flat(SEED, category=category)
    return np.dstack([np.broadcast_to(np.uint8([20, 40, 220]), shot.image.shape), (shot.parse > 0) * np.uint8(255)])


def leads(picture, channel):
    return picture[..., channel] - np.delete(picture, channel, -1).max(-1).astype(int) > 50


def core(mask):
    return signed_distance(mask) > 3


def person_in_green(category, seed=SEED):
    person = draw_person(seed, category=category, full_length=False)
    return person, paint_green(person.image, person.parse == Parse.TOP)


@pytest.fixture(scope="module")
def example(tryon):
    return tryon(PERSON, top=TOP)


@pytest.fixture(scope="module")
def person_and_top(tryon):
    analyzer = tryon._analyzer
    return analyzer.analyze_person(analyzer.find_person(PERSON), Framing.UPPER_BODY), analyzer.analyze_garment(
        TOP, "top"
    )


def test_long_sleeves_give_way_to_arms_of_the_face_s_colour(tryon):
    person, painted = person_in_green(LONG_SLEEVE_TOP)
    result = tryon(painted, top=blue_top(VEST)).picture
    old = person.parse == Parse.TOP
    assert leads(result, 1)[old].mean() < 0.005
    forearms = core(mask_of(person.body, body_parts("forearm")) & old)
    arm, face = (np.median(srgb_to_lab(result[mask]), axis=0) for mask in (forearms, person.parse == Parse.FACE))
    assert cie76(arm, face) < 10


@pytest.mark.parametrize(
    "seed", [pytest.param(SEED + offset, marks=pytest.mark.slow if offset > 3 else ()) for offset in range(1, 7)]
)
def test_bared_arms_are_whole_in_any_pose(tryon, seed):
    person, painted = person_in_green(LONG_SLEEVE_TOP, seed)
    result = tryon(painted, top=blue_top(SHORT_SLEEVE_TOP)).picture
    tone = np.median(srgb_to_lab(person.image[person.parse == Parse.FACE]), axis=0)
    present = leads(result, 2) | (cie76(srgb_to_lab(result), tone) < 22)
    assert present[core(mask_of(person.body, body_parts("arm")) & (person.parse == Parse.TOP))].mean() > 0.85


def test_bare_arms_are_covered_while_hands_and_head_stay_in_front(tryon):
    person, painted = person_in_green(VEST)
    result = tryon(painted, top=blue_top(LONG_SLEEVE_TOP)).picture
    assert (
        leads(result, 2)[core(mask_of(person.body, body_parts("upper_arm")) & mask_of(person.parse, ARMS))].mean() > 0.9
    )
    unchanged = (result == painted).all(-1)
    assert unchanged[person.parse == Parse.FACE].all()
    assert unchanged[~grown(person.parse > 0, 32)].all()
    for kept in (person.parse == Parse.HAIR, mask_of(person.body, body_parts("hand"))):
        assert unchanged[core(kept)].mean() > 0.9


def test_paths_images_and_arrays_agree(tryon, example):
    with Image.open(PERSON) as person:
        np.testing.assert_array_equal(tryon(person, top=read_image(TOP)[0]).picture, example.picture)
    with PERSON.open("rb") as file:
        for _ in range(2):  # the second call finds the file at its end
            np.testing.assert_array_equal(tryon(file, top=TOP.read_bytes()).picture, example.picture)
    assert example.image.size == (768, 1024)
    assert example._repr_png_().startswith(b"\x89PNG")
    assert len(example.stages) == 8


@pytest.mark.parametrize("padding", [((0, 0), (1100, 200)), ((300, 900), (0, 0)), ((1500, 0), (300, 3500))])
def test_any_aspect_ratio_gives_the_same_top(tryon, example, padding):
    (top, _), (left, _) = padding
    result = tryon(np.pad(read_image(PERSON)[0], (*padding, (0, 0)), "edge"), top=TOP).picture
    ours, expected = (
        picture.sum(-1) < 260 for picture in (result[top : top + 1024, left : left + 768], example.picture)
    )
    assert (ours & expected).sum() / (ours | expected).sum() > 0.9


def test_print_is_sampled_at_the_photo_s_resolution(tryon):
    """These stripes are too fine for the working frame's 768 rows, where they would turn grey."""
    shot = draw_flat(SEED, (2400, 1800), category=SHORT_SLEEVE_TOP)
    stripes = np.where(np.arange(2400) // 3 % 2, 220, 30).astype(np.uint8)[:, None, None]
    top = np.dstack([np.broadcast_to(stripes, shot.image.shape), (shot.parse > 0) * np.uint8(255)])
    result = tryon(cv2.resize(read_image(PERSON)[0], (3072, 4096)), top=top).picture
    assert result[2000:2200, 1450:1550].std() > 50


@pytest.mark.parametrize("backdrop", [255, 180])
def test_the_backdrop_does_not_matter(tryon, backdrop):
    transparent = blue_top(SHORT_SLEEVE_TOP)
    opaque = np.where(transparent[..., 3:] > 0, transparent[..., :3], np.uint8(backdrop))
    ours, expected = (leads(tryon(PERSON, top=top).picture, 2) for top in (opaque, transparent))
    assert (ours & expected).sum() / (ours | expected).sum() > 0.95


def test_a_top_can_be_taken_from_another_person(tryon):
    _, wearer = person_in_green(SHORT_SLEEVE_TOP)
    assert leads(tryon(PERSON, top=wearer).picture, 1)[450:650, 320:450].mean() > 0.95


BLANK = np.full((300, 200, 3), 240, np.uint8)


@pytest.mark.parametrize(
    ("person", "top", "message", "code", "slot"),
    [
        (BLANK, TOP, "Nobody was found", "no_person", "person"),
        (BLANK[:1, :1], TOP, "Nobody was found", "no_person", "person"),
        (TOP, PERSON, "Nobody was found in .*top.jpg", "no_person", "person"),
        (PERSON, BLANK, "No top was found", "no_garment", "top"),
        (PERSON, draw_flat(SEED, category=TROUSERS).image, "not a top.*trousers", "wrong_garment_type", "top"),
        (PERSON, b"text", "Cannot read the top photo", "unreadable_image", "top"),
    ],
    ids=["blank", "one pixel", "swapped", "no garment", "trousers", "text"],
)
def test_unusable_photos_get_one_sentence(tryon, person, top, message, code, slot):
    with pytest.raises(TryOnError, match=message) as error:
        tryon(person, top=top)
    assert (error.value.code, error.value.slot) == (code, slot)


def run_kpvton(weights, analyses):
    return KpVton(str(weights), LruCache(0))(*analyses).edits[0].rendered.image


@pytest.mark.slow
def test_freshly_trained_weights_load_and_run(train_tiny, example, person_and_top):
    train_tiny("kpvton_keypoints")
    picture = run_kpvton(train_tiny("kpvton_tryon").parent / "export", person_and_top)
    np.testing.assert_array_equal(picture[:100], example.picture[:100])
    assert (picture != example.picture).any()


def test_the_paper_s_unlayered_module_runs(train_tiny, person_and_top, tmp_path):
    from ovton_jax import train

    flags = [f"--workdir={tmp_path}", "--config.model.layered=False", "--config.steps=5"]
    assert train.main(["--config=kpvton_tryon:tiny", *flags]) == 0
    for path in (train_tiny("kpvton_keypoints").parent / "export").glob("kpvton_keypoints.*"):
        (tmp_path / "export" / path.name).write_bytes(path.read_bytes())
    picture = run_kpvton(tmp_path / "export", person_and_top)
    changed = (picture != person_and_top[0].source_image).any(-1)
    assert changed[450:650, 320:450].mean() > 0.99
    assert not changed[:100].any()
