import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from ovton_jax.data import layout
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.errors import InputError
from ovton_jax.io.label_maps import read_parse
from ovton_jax.labels import LONG_SLEEVE_TOP, VEST, Parse
from ovton_jax.metrics.segmentation import BODY_SCORE_GROUPS, PARSE_SCORE_GROUPS, overlaps
from ovton_jax.prepare import main

PERSON = draw_person(100_000, category=LONG_SLEEVE_TOP, full_length=False)
SHOT = draw_flat(100_000, category=VEST)


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "image").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PERSON.image)).save(folder / "image" / "sideways.JPG", quality=98, exif=exif)
    Image.fromarray(SHOT.image).save(folder / "image" / "vest.png")
    return folder


def prepare(photos, *flags):
    return main(["--photos", str(photos), "--output", str(photos.parent / "out"), *flags])


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*.*")}


def test_people_and_garments_get_the_renderer_s_labels(photos):
    assert prepare(photos) == 0
    person, shot = layout.PhotoFolder(photos.parent / "out", ("parse", "body", "garments"))
    for name, groups, least in (("parse", PARSE_SCORE_GROUPS, 0.8), ("body", BODY_SCORE_GROUPS, 0.65)):
        assert np.mean(np.divide(*overlaps(getattr(person, name), getattr(PERSON, name), groups))) > least
    for ours, truth in ((person, PERSON), (shot, SHOT)):
        assert ours.garments[0].category is truth.garments[0].category
        assert np.linalg.norm(ours.garments[0].points - truth.garments[0].points, axis=1).mean() < 16
    assert not shot.body.any()
    with Image.open(next((photos.parent / "out" / "image").glob("sideways.*"))) as stored:
        assert stored.size == PERSON.parse.shape[::-1]


def test_bad_files_are_reported_and_nothing_is_overwritten(photos, capsys):
    (photos / "image" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    Image.new("RGB", (60, 80), "white").save(photos / "image" / "blank.png")
    assert prepare(photos) == 1
    before = files(photos.parent / "out")
    assert {path.stem for path in before} == {"sideways", "vest", "joints", "ovton_terms"}

    Image.fromarray(255 - SHOT.image).save(photos / "image" / "vest.png")
    assert prepare(photos) == 1
    assert files(photos.parent / "out") == before
    errors = capsys.readouterr().err
    assert all(cause in errors for cause in ("broken.jpg", "neither a person nor a garment", "a different photo"))


def test_given_labels_and_masks_need_no_network(photos):
    layout.write_labels(photos / "parse" / "sideways.png", PERSON.parse)
    layout.write_labels(photos / "body" / "sideways.png", PERSON.body)
    layout.write_joints(photos, {"sideways": PERSON.joints})
    layout.write_labels(photos / "mask" / "vest.png", (SHOT.parse > 0) * np.uint8(255))
    assert prepare(photos, "--keep-labels", "--weights", str(photos)) == 0
    person, shot = layout.PhotoFolder(photos.parent / "out")
    np.testing.assert_array_equal(person.parse, PERSON.parse)
    assert (person.garments[0].category, shot.garments[0].category) == (LONG_SLEEVE_TOP, VEST)
    item = json.loads((photos.parent / "out" / "landmarks" / "vest.json").read_text())["item1"]
    assert (item["category_id"], len(item["landmarks"]), item["viewpoint"]) == (5, 45, 1)


@pytest.mark.parametrize("labels", [np.full((4, 4), 29), np.full((4, 4, 3), [9, 200, 90]), np.zeros((2, 2))])
def test_a_label_map_that_cannot_be_right_names_its_file(tmp_path, labels):
    layout.write_labels(tmp_path / "odd.png", labels.astype(np.uint8))
    with pytest.raises(InputError, match=r"odd\.png"):
        read_parse(tmp_path / "odd.png", (4, 4))


def test_a_named_kind_of_garment_is_believed(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(SHOT.image).save(folder / "slip.png")
    assert prepare(folder, "--garment", "vest-dress", "sling-dress") == 0
    (photo,) = layout.PhotoFolder(tmp_path / "out", ("parse", "garments"))
    assert photo.garments[0].category.name in ("vest dress", "sling dress")
    assert set(np.unique(photo.parse)) == {Parse.BACKGROUND, Parse.DRESS}
