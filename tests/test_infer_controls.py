"""Controls, maps, formats and directories, from flags and manifest columns to the try-on's arguments."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ovton_jax.data import catalogue
from tests import infer_stand_in
from tests.infer_stand_in import SINGLE, files, report, run, run_manifest
from tests.test_infer_page import parse_rows

calls = infer_stand_in.calls  # an autouse fixture


def test_flags_reach_the_try_on(calls):
    assert run(f"{SINGLE} --tuck YES --top-type long-sleeve --jacket keep --mask blue.png --parse odd.png") == 0
    expected = {"tuck": "yes", "top_type": "long_sleeve", "jacket": "keep"}
    assert calls.arguments[0].items() >= (expected | {"mask": Path("blue.png"), "parse": Path("odd.png")}).items()
    assert Path("results/me_red.png").exists()


def test_columns_replace_the_flags_row_by_row(calls):
    rows = ["me.png,red.png,,,,,", "me.png,red.png,,TRUE,Sleeveless,,blue.png", "me.png,red.png,oviton,auto,,fast,"]
    assert (
        run_manifest("\n".join(["person,top,Method,tuck,top type,refine,mask", *rows]), "--output out --tuck no") == 0
    )
    names = ("method", "tuck", "top_type", "refine", "mask")
    assert {tuple(map(arguments.get, names)) for arguments in calls.arguments} == {
        ("auto", "no", "auto", "no", None),
        ("auto", "yes", "sleeveless", "no", Path("blue.png")),
        ("oviton", "auto", "auto", "fast", None),
    }
    assert ["refine" in row for row in report()] == [False, False, True]


@pytest.mark.parametrize("name", ["tuck", "method", "refine", "top_type", "bottom_type", "dress_type"])
def test_bad_value_gets_one_sentence_from_a_flag_and_from_a_column(name, calls, capsys):
    assert run(f"{SINGLE} --{name} maybe") == 2 and not calls
    (message,) = capsys.readouterr().err.splitlines()
    assert run_manifest(f"person,top,{name}\nme.png,red.png,maybe\nme.png,red.png,") == 1
    bad, good = report()
    assert bad["error"] in message and f"The {name} must be" in bad["error"] and bad["code"] == "invalid_option"
    assert good["status"] == "ok"


@pytest.mark.parametrize(
    "flags", ["--tuck yes --method oviton", "--jacket keep --method kpvton", "--format webp --output a.png"]
)
def test_control_that_cannot_apply_is_refused(flags, calls):
    assert run(f"{SINGLE} {flags}") == 2 and not calls


def test_misspelt_control_is_refused_only_if_it_holds_that_controls_values(capsys):
    assert run_manifest("person,top,top_style\nme.png,red.png,casual") == 0
    assert run_manifest("person,top,tucks\nme.png,red.png,yes") == 2
    assert "misspelling of 'tuck'" in capsys.readouterr().err


def test_changed_control_or_mask_redoes_only_its_row(calls):
    shutil.copy("blue.png", "mask.png")
    manifest = "person,top,tuck,mask\nme.png,red.png,{},\nme.png,blue.png,,mask.png\nme.png,blue.png,,"
    run_manifest(manifest.format("yes"))
    shutil.copy("red.png", "mask.png")
    calls.arguments.clear()
    run_manifest(manifest.format("no"))
    assert {(arguments["tuck"], "mask" in arguments) for arguments in calls.arguments} == {
        ("no", False),
        ("auto", True),
    }


@pytest.mark.parametrize("is_batch", [False, True])
def test_saved_mask_can_be_edited_in_place_and_given_back(calls, is_batch):
    def run_once(mask):
        if is_batch:
            return run_manifest(f"id,person,top,mask\na,me.png,red.png,{mask}", "--output out --save-maps")
        return run(f"{SINGLE} --output out/a.png --save-maps {mask and '--mask'} {mask}")

    assert run_once("") == 0
    assert Image.open("out/a.parse.png").mode == "P" and np.all(np.asarray(Image.open("out/a.parse.png")) == 5)
    Image.new("L", (6, 8), 200).save("out/a.mask.png")
    edited = Path("out/a.mask.png").read_bytes()
    assert run_once("") != 0 and run_once("out/a.mask.png") == 0
    assert Path("out/a.mask.png").read_bytes() == edited and calls.arguments[-1]["mask"] == Path("out/a.mask.png")


def test_report_has_scores_and_codes_and_the_page_is_worst_first():
    run_manifest("id,person,top\ngood,me.png,red.png\npoor,crowd.png,blue.png\nnone,nobody.png,red.png")
    good, poor, refused = report()
    assert (good["output"], good["quality"], good["warnings"]) == ("good.png", 0.85, {})
    assert poor["warnings"] == {"several_people": "Several <people>."}
    assert (refused["code"], refused["slot"], refused["output"], refused["quality"]) == (
        "no_person",
        "person",
        None,
        None,
    )
    rows = [(row[0].text, row.get("class")) for row in parse_rows("out")]
    assert rows == [("none", "row has-refused"), ("poor", "row has-several_people"), ("good", "row")]


def create_directory(name, images):
    Path(name).mkdir()
    for target, source in images.items():
        shutil.copy(source, Path(name, target))


@pytest.mark.parametrize(("image_format", "suffix"), [("jpeg", ".jpg"), ("webp", ".webp")])
def test_directories_give_every_pairing(calls, image_format, suffix):
    create_directory("people", {"ana.png": "me.png", "Ana.JPG": "me.png", "._ana.png": "odd.png", "a.txt": "odd.png"})
    create_directory("tops", {"red.png": "red.png", "blue.png": "blue.png"})
    command = f"--person people --top tops --hat none --output out --format {image_format}"
    assert run(command) == 0
    names = [f"{name}{suffix}" for name in ("Ana_blue", "Ana_red", "ana_blue-2", "ana_red-2")]
    assert [row["output"] for row in report()] == names
    for name in names:
        with Image.open(Path("out", name)) as image:
            assert image.format == image_format.upper() and np.argmax(image.getpixel((0, 7))) == 2 * ("blue" in name)
    shutil.copy("red.png", "tops/new.png")
    assert run(command) == 0 and len(report()) == 6 and len(calls.arguments) == 6
    assert all(arguments["hat"] == "none" for arguments in calls.arguments)


@pytest.mark.parametrize(
    "flags", ["--top empty", "--top tops --output tops", "--top tops --output a.png", "--top tops --hat tops"]
)
def test_unusable_directories_are_refused_before_any_work(flags, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_PAIRINGS", 3)
    create_directory("empty", {})
    create_directory("tops", {"red.png": "red.png", "blue.png": "blue.png"})
    before = files()
    assert run(f"--person me.png {flags}") == 2 and files() == before
