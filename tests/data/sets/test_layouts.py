"""Each layout, written by the renderer in the real set's encodings, through `prepare`."""

import shutil

import numpy as np
import pytest

from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.records import RecordSet, splits_of
from ovton_jax.data.sets.layouts import entries
from ovton_jax.data.sets.poses import read_pose
from ovton_jax.errors import InputError
from ovton_jax.io.label_maps import read_parse
from ovton_jax.labels import LONG_SLEEVE_TOP, SKIRT, VEST, Parse
from ovton_jax.metrics.segmentation import BODY_SCORE_GROUPS, PARSE_SCORE_GROUPS, overlaps
from ovton_jax.preprocessing.labelling import Labeller
from ovton_jax.preprocessing.set_preparation import SetPreparation
from ovton_jax.weights.exported import BUNDLED
from tests.data import set_files as files
from tests.data.set_files import save, save_json

PERSON = draw_person(100_000, category=LONG_SLEEVE_TOP, full_length=False)
SHOT = draw_flat(100_000, category=VEST)
BLANK = np.full_like(PERSON.image, 255)
NECKLESS = np.where(PERSON.parse == Parse.NECK, 0, PERSON.parse).astype(np.uint8)
FOUND = (abs(PERSON.joints[:, :2] / (384, 512) - 0.5) < 0.5).all(1)  # OpenPose finds no joint outside the picture
MASK = (SHOT.parse > 0) * np.uint8(255)


@pytest.fixture(scope="module")
def labeller():
    return Labeller(BUNDLED)


@pytest.fixture
def prepare(tmp_path, labeller):
    def run(root, layout):
        skipped, output = [], tmp_path / "set"
        SetPreparation(root, layout, output, labeller).build(skipped.append)
        assert not skipped
        sets = {split: RecordSet(output, split) for split in splits_of(output)}
        return {(split, one.name(index)): one[index] for split, one in sets.items() for index in range(len(one))}

    return run


def iou(ours, truth, groups):
    return np.mean(np.divide(*overlaps(ours, truth, groups)))


def assert_like(ours, truth):
    """Within the labeller's accuracy."""
    assert np.abs(ours.image.astype(int) - truth.image).mean() < 3
    assert ours.garments[0].category is truth.garments[0].category
    assert np.linalg.norm(ours.garments[0].points - truth.garments[0].points, axis=1).mean() < 16
    if truth.joints is None:
        assert ours.joints is None and not ours.body.any()
        assert np.mean(ours.parse == truth.parse) > 0.98
    else:
        assert iou(ours.parse, truth.parse, PARSE_SCORE_GROUPS) > 0.75
        assert iou(ours.body, truth.body, BODY_SCORE_GROUPS) > 0.65
        assert np.linalg.norm(ours.joints[:9, :2] - truth.joints[:9, :2], axis=1).mean() < 20


def assert_own_joints(ours):
    """Those that the set found are its own. The others, out of the picture, are guessed."""
    assert 0 < FOUND.sum() < len(FOUND)
    np.testing.assert_allclose(ours.joints[FOUND], PERSON.joints[FOUND], atol=1e-3)
    assert not ours.joints[~FOUND, 2].any() and (ours.joints[~FOUND, 1] > PERSON.joints[0, 1]).all()


def test_viton_hd(tmp_path, prepare):
    root = tmp_path / "zalando-hd-resized"
    for split in ("train", "test"):
        photo = save(root / split / "image/00001_00.jpg", PERSON.image)
        save(root / split / "cloth/00001_00.jpg", SHOT.image)
    save(root / "train/cloth-mask/00001_00.jpg", MASK)
    save(root / "train/image-parse-v3/00001_00.png", PERSON.parse, files.LIP_COLOURS)
    save(root / "train/image-densepose/00001_00.jpg", files.coloured(PERSON.body, files.PART_COLOURS))
    save(root / "test/image-densepose/00001_00.jpg", 0 * BLANK)  # DensePose found nobody
    passer_by, rows = np.full((25, 3), 0.1), files.keypoints(PERSON.joints * FOUND[:, None], files.BODY_25)
    people = [{"pose_keypoints_2d": values.ravel().tolist()} for values in (passer_by, rows)]
    save_json(root / "train/openpose_json/00001_00_keypoints.json", {"people": people})
    records = prepare(tmp_path, "viton-hd")
    assert len(records) == 4
    for split in ("train", "test"):
        assert_like(records[split, "image/00001_00.jpg"], PERSON)
        assert_like(records[split, "cloth/00001_00.jpg"], SHOT)
    person = records["train", "image/00001_00.jpg"]
    np.testing.assert_array_equal(person.parse, PERSON.parse)
    np.testing.assert_array_equal(records["train", "cloth/00001_00.jpg"].parse, SHOT.parse)
    assert iou(person.body, PERSON.body, BODY_SCORE_GROUPS) > 0.9 and person.uv is None
    assert_own_joints(person)
    assert RecordSet(tmp_path / "set", "test")._read_example(1)["image"] == photo.read_bytes()
    assert {entry.split for entry in entries(root / "test", "viton-hd")} == {"test"}


def test_viton_with_cp_vton_plus_s_neck(tmp_path, prepare):
    root = tmp_path / "data" / "train"
    save(root / "image/000003_0.jpg", PERSON.image)
    save(root / "image-parse/000003_0.png", NECKLESS, files.LIP_COLOURS)
    save(root / "image-parse-new/000003_0.png", np.where(PERSON.parse == Parse.NECK, 20, NECKLESS).astype(np.uint8))
    pose = files.keypoints(PERSON.joints * FOUND[:, None], files.COCO_18).ravel().tolist()
    save_json(root / "pose/000003_0_keypoints.json", {"people": [{"pose_keypoints": pose}]})
    save(root / "cloth/000003_1.jpg", SHOT.image)
    save(root / "cloth-mask/000003_1.jpg", MASK)
    records = prepare(root, "viton")
    assert_like(records["train", "cloth/000003_1.jpg"], SHOT)
    assert_like(person := records["train", "image/000003_0.jpg"], PERSON)
    np.testing.assert_array_equal(person.parse, PERSON.parse)
    assert_own_joints(person)


def test_dresscode(tmp_path, prepare):
    def doubled(array):
        return array.repeat(2, 0).repeat(2, 1)

    root, skirt = tmp_path / "DressCode" / "upper_body", draw_flat(100_000, category=SKIRT)
    save(root / "images/000001_0.jpg", doubled(PERSON.image))
    save(root / "images/000001_1.jpg", SHOT.image)
    save(root / "label_maps/000001_4.png", doubled(files.TO_ATR[PERSON.parse]), files.PASCAL_COLOURS)
    save(root / "dense/000001_5.png", PERSON.body)
    np.savez(root / "dense/000001_5_uv.npz", uv=PERSON.uv.transpose(2, 0, 1))
    rows = files.keypoints(PERSON.joints * FOUND[:, None], files.COCO_18)
    rows = [[*row, number] if row[2] else [-1, -1, 0, -1] for number, row in enumerate(rows.tolist())]
    save_json(root / "keypoints/000001_2.json", {"keypoints": rows})
    (root / "train_pairs.txt").write_text("000001_0.jpg    000001_1.jpg")
    save(root.parent / "lower_body/images/000002_1.jpg", skirt.image)
    save(root.parent / "lower_body/masks/000002_1.png", (skirt.parse > 0) * np.uint8(255))
    (root.parent / "lower_body/test_pairs_paired.txt").write_text("000002_0.jpg\t000002_1.jpg\r\n")
    records = prepare(root.parent, "dresscode")
    assert_like(records["train", "upper_body/000001_1.jpg"], SHOT)
    assert_like(records["test", "lower_body/000002_1.jpg"], skirt)
    person = records["train", "upper_body/000001_0.jpg"]
    np.testing.assert_array_equal(person.parse, doubled(np.where(PERSON.parse == Parse.NECK, Parse.FACE, PERSON.parse)))
    np.testing.assert_array_equal(person.body, doubled(PERSON.body))
    np.testing.assert_allclose(person.uv, doubled(PERSON.uv), atol=0.51 / 255)
    np.testing.assert_allclose(person.joints[FOUND, :2], 2 * PERSON.joints[FOUND, :2], atol=1e-3)
    assert person.garments[0].category is LONG_SLEEVE_TOP

    save(root / "images/000009_0.jpg", PERSON.image)
    assert ["000009_0.jpg is in neither" in entry.fault for entry in entries(root, "dresscode")] == [False, False, True]


def test_deepfashion2(tmp_path, prepare):
    def annotation(photo):
        items = {
            f"item{number}": {
                "category_id": garment.category.id,
                "bounding_box": garment.box.round().tolist(),
                "landmarks": np.column_stack([garment.points.round(), garment.visibility]).ravel().tolist(),
                "segmentation": [garment.points[[1, 0, 5, *range(len(garment.points) - 1, 5, -1)]].ravel().tolist()],
                "viewpoint": 2 if garment.worn else 1,
            }
            for number, garment in enumerate(photo.garments, 1)
        }
        return {"source": "shop", "pair_id": 1, **items}

    cases = {("train", "000001"): PERSON, ("validation", "000001"): SHOT, ("validation", "000002"): PERSON}
    for (split, stem), photo in cases.items():
        save(tmp_path / split / "image" / f"{stem}.jpg", BLANK if stem == "000002" else photo.image)
        save_json(tmp_path / split / "annos" / f"{stem}.json", annotation(photo))
    records = prepare(tmp_path, "deepfashion2")
    for (split, stem), photo in cases.items():
        for ours, truth in zip(records[split, f"image/{stem}.jpg"].garments, photo.garments, strict=True):
            np.testing.assert_array_equal(ours.points, truth.points.round())
    assert_like(records["train", "image/000001.jpg"], PERSON)
    shot = records["validation", "image/000001.jpg"]
    assert np.mean(shot.parse == SHOT.parse) > 0.95 and not shot.body.any()
    assert records["validation", "image/000002.jpg"].parse is None  # nobody was found, and the landmarks are kept


def test_lip(tmp_path, prepare):
    images, maps = tmp_path / "TrainVal_images" / "TrainVal_images", tmp_path / "TrainVal_parsing_annotations"
    jumpsuit = np.where(NECKLESS == Parse.TOP, 10, NECKLESS).astype(np.uint8)
    for split, picture, parse in (("train", PERSON.image, NECKLESS), ("val", BLANK, jumpsuit)):
        save(images / f"{split}_images/77_471474.jpg", picture)
        save(maps / f"{split}_segmentations/77_471474.png", parse)
    records = prepare(tmp_path, "lip")
    assert_like(records["train", "77_471474.jpg"], PERSON)
    np.testing.assert_array_equal(records["train", "77_471474.jpg"].parse, NECKLESS)
    unseen = records["validation", "77_471474.jpg"]
    np.testing.assert_array_equal(unseen.parse, np.where(jumpsuit == 10, Parse.DRESS, jumpsuit))
    assert unseen.body is unseen.garments is None
    [entry] = entries(images / "val_images", "lip")
    assert (entry.split, entry.parse) == ("validation", maps / "val_segmentations/77_471474.png")


def test_cihp_s_crowds_keep_only_their_parse(tmp_path, prepare):
    root, pair = tmp_path / "instance-level_human_parsing", np.hstack([PERSON.parse] * 2)
    save(root / "Training/Images/0000001.jpg", PERSON.image)
    save(root / "Training/Category_ids/0000001.png", PERSON.parse)
    save(root / "Training/Human_ids/0000001.png", (PERSON.parse > 0).astype(np.uint8))
    for stem in ("0000002", "0000003"):
        save(root / f"Validation/Images/{stem}.jpg", np.hstack([PERSON.image] * 2))
        save(root / f"Validation/Categories/{stem}.png", files.coloured(pair, files.LIP_COLOURS))
    save(root / "Validation/Human_ids/0000002.png", (pair > 0) * np.repeat(np.uint8([1, 2]), pair.shape[1] // 2))
    records = prepare(tmp_path, "cihp")
    assert_like(records["train", "0000001.jpg"], PERSON)
    for name in ("0000002.jpg", "0000003.jpg"):
        np.testing.assert_array_equal(records["validation", name].parse, pair)
        assert records["validation", name].body is None


def test_bare_photos(tmp_path, prepare):
    save(tmp_path / "photos/me.webp", PERSON.image, quality=98)
    save(tmp_path / "photos/vest.png", SHOT.image)
    records = prepare(tmp_path / "photos", "photos")
    assert_like(records["train", "me.webp"], PERSON)
    assert_like(records["train", "vest.png"], SHOT)


def test_real_viton_hd_files(tmp_path, prepare, shared_data):
    real = shared_data / "check" / "viton-hd" / "test"
    for path in (*real.glob("*/00017_00.*"), *real.glob("image*/00494_00.*")):
        (tmp_path / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, tmp_path / "test" / path.parent.name / path.name)
    records = prepare(tmp_path, "viton-hd")
    assert len(records) == 3
    person = records["test", "image/00017_00.jpg"]
    assert person.garments[0].category is records["test", "cloth/00017_00.jpg"].garments[0].category
    np.testing.assert_array_equal(person.parse, read_parse(real / "image-parse-v3/00017_00.png", (1024, 768)))
    # Two of the set's own models agree on where the head and the left arm are.
    assert np.isin(person.body[person.parse == Parse.FACE], (23, 24)).mean() > 0.9
    assert np.isin(person.body[person.parse == Parse.LEFT_ARM], (4, 15, 17, 19, 21)).mean() > 0.8


def test_splits_are_never_guessed_or_merged(tmp_path):
    for folder in ("a/train", "b/train", "b/extra"):
        save(tmp_path / folder / "image/1.png", BLANK)
    with pytest.raises(InputError, match="extra is not named"):
        list(entries(tmp_path / "b", "viton-hd"))
    shutil.rmtree(tmp_path / "b/extra")
    with pytest.raises(InputError, match="look like the train split"):
        list(entries(tmp_path, "viton-hd"))


@pytest.mark.parametrize("values", [[0.5] * 75, [900.0] * 75, [9.0] * 51, "text"])
def test_keypoints_of_another_scale_or_kind_are_named(tmp_path, values):
    with pytest.raises(InputError, match=r"a\.json"):
        read_pose(save_json(tmp_path / "a.json", {"people": [{"pose_keypoints_2d": values}]}), (512, 384))
