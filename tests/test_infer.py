"""The command and the batch runner, around a stand-in for the networks."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ovton_jax.io.images import read_image
from tests import infer_stand_in
from tests.infer_stand_in import SINGLE, files, report, run, run_manifest

calls = infer_stand_in.calls  # an autouse fixture


def test_one_try_on(calls):
    assert run(f"{SINGLE} --output new/me.v2.png --debug --weights mine --method kpvton") == 0
    assert calls == ["mine", "kpvton"]
    assert read_image("new/me.v2.png")[0][[0, -1], 0].tolist() == [[128, 128, 128], [255, 0, 0]]
    assert read_image("new/me.v2.debug.png")[0].shape == (8, 12, 3)
    assert b"private" not in Path("new/me.v2.png").read_bytes()


@pytest.mark.parametrize(
    ("command", "name"),
    [("", "example.png"), (SINGLE, "me_red.png"), (f"{SINGLE} --bottom blue.png --hat None", "me_red_blue_no-hat.png")],
)
def test_default_outputs(calls, command, name):
    assert run(command) == 0
    assert calls == [None, "auto"] and [path.name for path in Path("results").iterdir()] == [name]


@pytest.mark.parametrize(("person", "cause"), [("nobody.png", "Nobody"), ("gone.png", "gone.png: no such file")])
def test_a_failure_prints_one_line_and_writes_nothing(capsys, person, cause):
    assert run(f"--person {person} --top red.png --output new/out.png --debug") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("new").exists()


@pytest.mark.parametrize(
    "command",
    [
        "--person me.png",
        "--top red.png",
        "--manifest gone.csv",
        f"{SINGLE} --manifest jobs.csv",
        f"{SINGLE} --dataset .",
        f"{SINGLE} --pairs pairs.txt",
        "--dataset . --manifest jobs.csv",
        "--dataset gone",
        f"{SINGLE} --method magic",
        f"{SINGLE} --distributed",
        f"{SINGLE} --top blue.png",
        f"{SINGLE} --dress blue.png",
        f"{SINGLE} --bottom none",
        f"{SINGLE} --bottom blue.png --method kpvton",
        f"{SINGLE} --refine --method kpvton",
        f"{SINGLE} --hat blue.png --output blue.png",
        f"{SINGLE} --output out.pdf",
        f"{SINGLE} --output .",
        f"{SINGLE} --output me.png",
        f"{SINGLE} --output new/../red.png",
        "--person out.debug.png --top red.png --output out.png --debug",
        "--person out.debug.png --top red.png --output me.png",
    ],
)
def test_wrong_calls_stop_before_any_work(calls, command):
    Path("out.debug.png").symlink_to("me.png")
    before = files()
    assert run(command) == 2
    assert not calls and files() == before


@pytest.mark.parametrize(
    "command",
    ["--manifest gs://b/jobs.csv", "--manifest jobs.csv --output gs://b/out", f"{SINGLE} --output gs://b/out.png"],
)
def test_a_bucket_is_refused_in_one_sentence(calls, capsys, command):
    Path("jobs.csv").write_text("person,top\nme.png,red.png")
    assert run(command) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "gs://b/" in line and "gcsfuse" in line and not calls and not Path("gs:").exists()


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "ovton_jax.infer", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--person" in done.stdout and "jaxlib" not in done.stderr


def test_a_batch_loads_once_and_finds_photos_from_the_manifest(calls):
    Path("lists").mkdir()
    Path("lists/jobs.csv").write_text("person,top\n../me.png,../red.png\n../me.png,../blue.png")
    assert run("--manifest lists/jobs.csv --debug") == 0
    assert calls == [None, "auto", "auto"]
    assert [(row["id"], row["status"], row["error"]) for row in report("results")] == [
        (name, "ok", None) for name in "12"
    ]
    assert read_image("results/2.png")[0][-1, 0].tolist() == [0, 0, 255] and Path("results/2.debug.png").exists()


def test_bad_rows_are_reported_and_the_rest_go_on():
    rows = {
        "me.png,gone.png": "gone.png",
        "nobody.png,red.png": "Nobody",
        "odd.png,red.png": "ZeroDivisionError",
        "me.png": "no garment",
        "me.png,red.png,blue.png": "A dress replaces",
        "me.png,none": "Only a jacket or a hat",
    }
    assert run_manifest("\n".join(["person,top,dress,hat", *rows, "me.png,red.png"])) == 1
    *failed, last = report()
    for row, cause in zip(failed, rows.values(), strict=True):
        assert row["status"] == "error" and cause in row["error"]
    assert last["status"] == "ok" and [path.name for path in Path("out").glob("*.png")] == ["7.png"]


def test_a_refined_batch_reports_each_garment():
    assert (
        run_manifest(
            "person,top,bottom,jacket\nme.png,red.png,blue.png,\nme.png,,,None\ngone.png,red.png",
            "--output out --refine",
        )
        == 1
    )
    assert [[run["garment"] for run in row["refine"]] for row in report()] == [["top", "bottom"], [], []]
    assert [row["status"] for row in report()] == ["ok", "ok", "error"]
    assert "No jacket" in Path("out/index.html").read_text()


def test_a_batch_never_replaces_another_rows_input():
    before = files()
    assert run_manifest("id,person,top\nblue,me.png,red.png\nnew,me.png,blue.png", "--output .") == 1
    assert [row["status"] for row in report(".")] == ["error", "ok"]
    assert before.items() <= files().items()


def test_a_sheet_never_replaces_another_rows_result():
    assert run_manifest("id,person,top\na.debug,me.png,red.png\na,me.png,blue.png", "--output out --debug") == 1
    assert [row["status"] for row in report()] == ["ok", "error"]
    assert read_image("out/a.debug.png")[0].shape == (8, 6, 3)


def test_a_file_in_place_of_the_folder_is_one_sentence(capsys):
    assert run_manifest("person,top\nme.png,red.png", "--output blue.png") == 1
    assert capsys.readouterr().err.startswith("Cannot write to the directory blue.png")


TWO_ROWS = "id,person,top,hat\na,me.png,red.png,\nb,me.png,blue.png,"


@pytest.mark.parametrize(
    ("change", "flags", "redone"),
    [
        (lambda: None, "", ""),
        (lambda: Path("red.png").touch(), "", ""),
        (lambda: shutil.copytree("mine", "copy"), "--weights copy", ""),
        (lambda: shutil.copy("blue.png", "red.png"), "", "a"),
        (lambda: shutil.copy("blue.png", "me.png"), "", "ab"),
        (lambda: Path("jobs.csv").write_text(TWO_ROWS + "none"), "", "b"),
        (lambda: Path("jobs.csv").write_text(TWO_ROWS.replace("top,hat", "bottom,hat")), "", "ab"),
        (lambda: Path("out/b.png").unlink(), "", "b"),
        (lambda: shutil.copy("out/b.png", "out/a.png"), "", "a"),
        (lambda: [path.write_text("[1") for path in Path("out/.receipts").iterdir()], "", "ab"),
        (lambda: Path("mine/parser.safetensors").write_text("2"), "", "ab"),
        (lambda: Path("mine/parser.json").write_text("2"), "", "ab"),
        (lambda: None, "--method oviton", "ab"),
        (lambda: None, "--refine", "ab"),
        (lambda: None, "--debug", "ab"),
    ],
)
def test_a_rerun_redoes_only_what_has_changed(calls, change, flags, redone):
    Path("mine").mkdir()
    for suffix in ("safetensors", "json"):
        Path(f"mine/parser.{suffix}").write_text("1")
    assert run_manifest(TWO_ROWS, "--output out --weights mine") == 0
    change()
    calls.clear()
    assert run(f"--manifest jobs.csv --output out --weights mine {flags}") == 0
    assert len(calls) == 1 + len(redone)
    assert run(f"--manifest jobs.csv --output fresh --weights mine {flags}") == 0
    for path in Path("fresh").glob("[!.]*"):
        assert Path("out", path.name).read_bytes() == path.read_bytes()


def test_a_rerun_tries_failed_rows_again_and_keeps_the_others_notes_and_refinements(capsys):
    assert run_manifest("person,top\ncrowd.png,red.png\nme.png,late.png", "--output out --refine") == 1
    first = report()[0]
    assert first["notes"] == ["Several <people>."] and first["refine"][0]["steps"] == 3
    shutil.copy("red.png", "late.png")
    assert run("--manifest jobs.csv --output out --refine") == 0
    assert report()[0] == first and "Several &lt;people&gt;." in Path("out/index.html").read_text()
    printed = capsys.readouterr()
    assert "Dressed 2 of 2 (1 in an earlier run)" in printed.out
    assert "1/1 [00:00<00:00" in printed.err  # the time left counts only the rows that are to do


def test_one_try_on_prints_its_notes(capsys):
    assert run("--person crowd.png --top red.png") == 0
    assert capsys.readouterr().err == "Several <people>.\n"


@pytest.mark.parametrize("name", ["a", "../a", "/tmp/a"])
def test_ids_that_repeat_or_leave_the_folder_stop_the_batch_before_any_work(calls, name):
    assert run_manifest(f"id,person,top\na,me.png,red.png\n{name},me.png,blue.png") == 2
    assert not calls and not Path("out").exists()


def test_rerun_redoes_the_rows_when_the_backbone_changes(calls):
    for directory in ("mine", "backbone"):
        Path(directory).mkdir()
    Path("mine/parser.safetensors").write_text("1")
    Path("mine/parser.json").write_text(json.dumps({"backbone": "backbone"}))
    redone_counts = []
    for content in ("first", "first", "other"):
        Path("backbone/model.safetensors").write_text(content)
        calls.clear()
        assert run_manifest(TWO_ROWS, "--output out --weights mine") == 0
        redone_counts.append(calls.count("auto"))
    assert redone_counts == [2, 0, 2]
