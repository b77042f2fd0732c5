import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.color import deltaE_cie76, rgb2lab

from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.data.sets.builder import write_records
from ovton_jax.errors import InputError
from ovton_jax.evaluate import main
from ovton_jax.evaluation import checks
from ovton_jax.evaluation.comparison import compare
from ovton_jax.evaluation.differences import estimate_differences
from ovton_jax.evaluation.settings import CheckOptions
from ovton_jax.evaluation.tables import format_markdown
from ovton_jax.evaluation.variants import VARIANTS
from ovton_jax.labels import Parse, body_parts
from ovton_jax.pipelines.tryon import TryOn
from tests.data.set_files import save

COLOURS = np.uint8([[200, 30, 30], [30, 30, 200]])


@pytest.fixture
def check(tmp_path):
    """Two people, each in a top and trousers of one colour."""
    halves = np.arange(2).repeat(64 * 64).reshape(128, 64)
    parse = np.uint8([Parse.TOP, Parse.TROUSERS])[halves]
    body = np.uint8([body_parts("torso")[0], body_parts("thigh")[0]])[halves]
    for number, colour in enumerate(COLOURS):
        for folder, pixels in {"image": np.tile(colour, (128, 64, 1)), "parse": parse, "body": body}.items():
            (tmp_path / "street" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / "street" / folder / f"{number}.png")
    return tmp_path


def tryon(person, *, top, bottom, method, refine):
    """auto is perfect, oviton does nothing, and refining refuses the first person."""
    if refine and (person == COLOURS[0]).all():
        raise InputError("Nobody is there.")
    return SimpleNamespace(
        quality=0.5, warnings={}, picture=top if method == "auto" else person, seconds_saved=100 * (method == "oviton")
    )


def test_a_refused_photo_scores_as_its_input(check):
    variants = list(VARIANTS.values())
    report = compare(check, {"": tryon}, variants, ["street"], sheets=check / "sheets")
    methods = report["street"]["methods"]
    assert methods["auto"]["colour_gap"] == 0
    assert methods["oviton"]["colour_gap"] == pytest.approx(deltaE_cie76(*rgb2lab(COLOURS)), abs=0.01)
    assert [methods[name]["refused"] for name in ("auto", "oviton+refine")] == [0, 1]
    assert methods["auto"]["seconds"] < 100 <= methods["oviton"]["seconds"]  # a shared analysis is charged to each
    table = format_markdown(report, list(VARIANTS))
    assert "| `kpvton` | n/a | n/a |" in table
    assert "street check: 2." in table
    assert f"| 0 | `oviton+refine` (refused) | {methods['oviton']['colour_gap']:.1f} | n/a |" in table
    assert (check / "sheets/street-01.png").exists()


def test_a_missing_folder_is_named(check):
    with pytest.raises(InputError, match="no viton-hd folder"):
        compare(check, {"": tryon}, [VARIANTS["auto"]])


@pytest.mark.parametrize("name", ["report.json", "sheets/street-01.png"])
def test_compare_replaces_only_its_own_files(check, monkeypatch, capsys, name):
    monkeypatch.setattr(TryOn, "load", lambda weights: tryon)
    outputs = [f"--sheets={check / 'sheets'}", f"--report={check / 'report.json'}"]
    arguments = ["compare", str(check), "--checks=street", "--methods=auto", *outputs]
    assert [main(arguments), main(arguments), main([*arguments, "--weights=other"])] == [0, 0, 1]
    (check / name).write_text("{}")
    assert main(arguments) == 1
    assert (check / name).read_text() == "{}" and name in capsys.readouterr().err
    assert main([*arguments, "--overwrite"]) == 0
    assert (check / name).read_bytes() != b"{}"


@pytest.fixture
def pairs_directory(tmp_path, monkeypatch):
    """Five people in a top and with one bare arm. Each product image is the person's own image."""
    parse = np.zeros((512, 384), np.uint8)
    parse[128:384, 128:256], parse[128:384, 64:128] = Parse.TOP, Parse.LEFT_ARM
    for index in range(5):
        image = np.full((512, 384, 3), 240, np.uint8)
        image[parse == Parse.TOP], image[parse == Parse.LEFT_ARM] = (200, 20 * index, 40), (190, 140, 110)
        image[128:384:64, 128:256] = 0
        for name, pixels in {"image": image, "cloth": image, "parse": parse}.items():
            save(tmp_path / "pairs" / name / f"{index}.png", pixels)
    monkeypatch.setattr(checks, "load_patch_features", lambda: lambda image: image[::16, ::16] - 127.5)
    return tmp_path / "pairs"


def test_the_repaint_check_reports_each_photo_and_the_worst_quarter(pairs_directory, monkeypatch):
    def dress(person, *, top, **options):
        result = top.copy()
        if top[130, 130, 1] == 40:  # person 2 loses half of the arm and a quarter of the top
            result[128:256, 64:128] = result[128:384, 224:256] = 240
        return SimpleNamespace(quality=0.5, warnings={}, picture=result, seconds_saved=0)

    monkeypatch.setattr(checks, "load_perceptual_distance", lambda vgg: lambda first, second: np.mean(first != second))
    options = CheckOptions(pairs_directory=pairs_directory, stride=2, vgg="vgg")
    report = compare(pairs_directory, {"": dress}, [VARIANTS["auto"]], ["repaint"], options=options)["repaint"]
    assert [row["photo"] for row in report["rows"]] == ["0", "2", "4"]
    assert [(row["arms_right"], row["body_lost"]) for row in report["rows"]] == [(1, 0), (0.5, 0.25), (1, 0)]
    assert [row["lpips"] > 0 for row in report["rows"]] == [False, True, False]
    assert (report["methods"]["auto"]["arms_right"], report["methods"]["auto"]["body_lost"]) == (0.5, 0.25)


def test_the_realism_ratio_is_one_for_no_change_and_higher_for_unreal_patches(pairs_directory, tmp_path):
    def dress(person, *, top, method, refine):
        assert (top != person).any()
        return SimpleNamespace(
            quality=0.5, warnings={}, picture=person if method == "auto" else np.roll(person, 1, -1), seconds_saved=0
        )

    variants = [VARIANTS["auto"], VARIANTS["oviton"]]
    options = CheckOptions(pairs_directory=pairs_directory, real_directory=pairs_directory)
    with pytest.raises(InputError, match="needs other images"):  # a person is never compared with their own image
        compare(pairs_directory, {"": dress}, variants, ["swap"], options=options)
    save(tmp_path / "real" / "0.png", np.uint8([[[200, 100, 40], [190, 140, 110], [240] * 3]]).repeat(16, 1))
    options = CheckOptions(pairs_directory=pairs_directory, real_directory=tmp_path / "real")
    report = compare(pairs_directory, {"": dress}, variants, ["swap"], limit=2, options=options)["swap"]
    assert [row["photo"] for row in report["rows"]] == ["0_1", "0_1", "1_2", "1_2"]
    assert report["methods"]["auto"]["realism_ratio"] == 1 and report["methods"]["oviton"]["realism_ratio"] > 2


def test_bootstrap_interval_matches_the_normal_one_of_the_paired_differences():
    rng = np.random.default_rng(0)
    baseline, gains = rng.normal(0, 10, 200), rng.normal(0.5, 1, 200)

    def summarize(scores):
        return {"high": np.mean(scores), "low": np.mean(scores), "constant": 1.0, "absent": None}

    signs = {"high": 1, "low": -1, "constant": 1, "absent": 1}
    found = estimate_differences(summarize, baseline, baseline + gains, signs)
    expected = gains.mean() + np.array([-1.96, 1.96]) * gains.std() / 200**0.5
    assert found["high"]["interval"] == pytest.approx(expected, abs=0.015)
    assert {name: each["verdict"] for name, each in found.items()} == {
        "high": "better",
        "low": "worse",
        "constant": "identical",
    }
    assert (
        estimate_differences(summarize, baseline, baseline + gains - gains.mean(), signs)["high"]["verdict"]
        == "unclear"
    )
    assert estimate_differences(summarize, baseline[:7], baseline[:7] + 1, signs)["high"]["interval"] is None


def test_several_weights_are_compared_on_a_record_set_with_a_page(tmp_path, monkeypatch, capsys):
    people = [(f"<b>{seed}", draw_person(seed, (96, 72))) for seed in range(9)]
    write_records(tmp_path / "set", {"train": people[:1], "test": people})

    def load_tryon(weights):
        def dress(person, *, top, **options):
            """The bundled weights leave the paint."""
            result = cv2.resize(top, (384, 512), interpolation=cv2.INTER_AREA) if weights else person
            return SimpleNamespace(quality=0.5, warnings={}, picture=result, seconds_saved=0)

        return dress

    monkeypatch.setattr(TryOn, "load", load_tryon)
    monkeypatch.setattr(checks, "load_patch_features", lambda: lambda image: image[::16, ::16] - 127.5)
    (tuned := tmp_path / "tuned").mkdir()
    provenance = {"terms": "unknown", "parent": None, "data": [{"name": "set", "split": "test"}]}
    (tuned / "parser.json").write_text(json.dumps({"provenance": provenance}))
    flags = ["--methods=auto", "--no-lpips", f"--page={tmp_path / 'page'}", f"--report={tmp_path / 'report.json'}"]
    assert main(["compare", *flags, "--weights", "bundled", str(tuned), str(tmp_path / "set")]) == 0
    output, errors = capsys.readouterr()
    difference = json.loads((tmp_path / "report.json").read_text())["repaint"]["differences"][f"auto @ {tuned}"]
    assert difference["baseline"] == "auto @ bundled" and difference["scores"]["colour_gap"]["interval"][1] < 0
    assert "| better |" in output and "| worse |" not in output
    assert errors.count("flatters") == 1 and f"{tuned} learnt from" in errors
    page = (tmp_path / "page/index.html").read_text()
    assert page.count("<img") == len(list(tmp_path.glob("page/repaint/*.jpg"))) == 9
    assert "&lt;b&gt;8" in page and "<b>" not in page
