"""`infer --dataset`, on drawn files in each set's layout, around a stand-in for the networks."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.infer import main
from ovton_jax.labels import LONG_SLEEVE_TOP, SLOTS, VEST, Parse
from tests.data.set_files import BODY_25, COCO_18, LIP_COLOURS, PASCAL_COLOURS, TO_ATR, keypoints, save, save_json

PERSON = draw_person(100_000, category=LONG_SLEEVE_TOP, full_length=False)
SHOT = draw_flat(100_000, category=VEST)
MASK = (SHOT.parse > 0) * np.uint8(255)


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []

    def dress(person, *, method, refine, **outfit):
        calls.append((person, {slot: outfit[slot] for slot in outfit if slot in SLOTS}))
        return SimpleNamespace(quality=0.5, warnings={}, pixels=person.image, refinements=[], notes=[])

    tryon = SimpleNamespace(load=lambda weights: dress)
    monkeypatch.setitem(sys.modules, "ovton_jax.pipelines.tryon", SimpleNamespace(TryOn=tryon))
    return calls


def run(flags=""):
    status = main(f"--dataset set --output out {flags}".split())
    return status, [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]


def test_viton_hd(calls):
    test = Path("set/test")
    save(Path("set/train/image/01_00.jpg"), SHOT.image)  # a namesake in the other split
    for name in ("01_00", "02_00"):
        save(test / f"image/{name}.jpg", PERSON.image)
        save(test / f"cloth/{name}.jpg", SHOT.image)
    parse = save(test / "image-parse-v3/01_00.png", PERSON.parse, LIP_COLOURS)
    save(test / "image-densepose/01_00.png", PERSON.body)
    pose = {"pose_keypoints_2d": keypoints(PERSON.joints, BODY_25).ravel().tolist()}
    save_json(test / "openpose_json/01_00_keypoints.json", {"people": [pose]})
    save(test / "cloth-mask/02_00.jpg", MASK)
    Path("set/test_pairs.txt").write_text("01_00.jpg 02_00.jpg\r\n02_00.jpg 09_00.jpg\r\n\r\n02_00.jpg   01_00.jpg")

    status, rows = run("--pairs test_pairs.txt")
    assert status == 1 and [row["id"] for row in rows] == ["01_00_02_00", "02_00_09_00", "02_00_01_00"]
    assert [row["error"] for row in rows] == [None, "set has no photo of a garment called 09_00.jpg.", None]
    (labelled, masked), (bare, plain) = sorted(calls, key=lambda call: call[0].parse is None)
    np.testing.assert_array_equal(labelled.parse, PERSON.parse)
    np.testing.assert_array_equal(labelled.body, PERSON.body)
    np.testing.assert_allclose(labelled.joints[:3], PERSON.joints[:3], atol=1e-3)
    assert np.mean(masked["top"][..., 3] == MASK) > 0.999
    assert bare.parse is None and plain == {"top": (test / "cloth/01_00.jpg").absolute()}

    calls.clear()
    save(parse, np.where(PERSON.parse == Parse.TOP, np.uint8(Parse.COAT), PERSON.parse), LIP_COLOURS)
    run()
    assert [(person.parse == Parse.COAT).any() for person, _ in calls] == [True]


def test_viton(calls):
    test = Path("set/test")
    save(test / "image/01_0.jpg", PERSON.image)
    save(test / "cloth/02_1.jpg", SHOT.image)
    save(test / "image-parse-new/01_0.png", np.where(PERSON.parse == Parse.NECK, np.uint8(20), PERSON.parse))
    pose = {"pose_keypoints": keypoints(PERSON.joints, COCO_18).ravel().tolist()}
    save_json(test / "pose/01_0_keypoints.json", {"people": [pose]})
    Path("mine.txt").write_text("01_0.jpg 02_1.jpg")
    assert run("--pairs mine.txt")[0] == 0
    ((person, outfit),) = calls
    np.testing.assert_array_equal(person.parse, PERSON.parse)
    np.testing.assert_allclose(person.joints[:3], PERSON.joints[:3], atol=1e-3)
    assert list(outfit) == ["top"] and Path("out/01_0_02_1.png").exists()


@pytest.mark.parametrize(
    ("pairs", "slots"),
    [("test_pairs_paired.txt", ["bottom", "dress", "top"]), ("lower_body/test_pairs_unpaired.txt", ["bottom"])],
)
def test_dresscode(calls, pairs, slots):
    for number, category in enumerate(("upper_body", "lower_body", "dresses")):
        save(Path("set", category, f"images/{number}_0.jpg"), PERSON.image)
        save(Path("set", category, f"images/{number}_1.jpg"), SHOT.image)
        save(Path("set", category, f"label_maps/{number}_4.png"), TO_ATR[PERSON.parse], PASCAL_COLOURS)
    Path("set/test_pairs_paired.txt").write_text("".join(f"{n}_0.jpg\t{n}_1.jpg\t{n}\n" for n in range(3)))
    Path("set/lower_body/test_pairs_unpaired.txt").write_text("1_0.jpg 1_1.jpg")
    assert run(f"--pairs {pairs}")[0] == 0
    assert sorted(slot for _, outfit in calls for slot in outfit) == slots
    folders = {"top": "upper_body", "bottom": "lower_body", "dress": "dresses"}
    for person, outfit in calls:
        assert all(path.parts[-3] == folders[slot] for slot, path in outfit.items())
        np.testing.assert_array_equal(person.parse == Parse.TOP, PERSON.parse == Parse.TOP)


@pytest.mark.parametrize(
    ("photo", "lines", "cause"),
    [("test/cloth/b.jpg", "a.jpg b.jpg\n" * 2, "line 2 repeats"), ("b.jpg", "a.jpg b.jpg", "no photos in the layout")],
)
def test_an_unusable_set_is_a_wrong_call(capsys, photo, lines, cause):
    save(Path("set", photo), SHOT.image)
    Path("set/test_pairs.txt").write_text(lines)
    assert main(["--dataset", "set"]) == 2
    assert cause in capsys.readouterr().err
