"""`infer` replaces only the files that the same job wrote."""

import shutil
import tarfile
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from ovton_jax import infer
from ovton_jax.io.images import read_image
from ovton_jax.io.locking import lock_directory
from tests import infer_stand_in
from tests.infer_stand_in import SINGLE, files, report, run, run_manifest

calls = infer_stand_in.calls  # an autouse fixture

RED, BLUE = [255, 0, 0], [0, 0, 255]
RED_ROW, BLUE_ROW = "person,top\nme.png,red.png", "person,top\nme.png,blue.png"
BATCH = "--manifest jobs.csv --output out"
# Inputs, jobs.csv and the out/ that release 0.4.0 wrote with --debug. Row 3 failed, and row 4's person is a TIFF.
STORED_BATCH = Path(__file__).parent / "stored" / "batch_0.4.0.tar.xz"


def get_garment_colour(path):
    return read_image(path)[0][-1, 0].tolist()


def get_statuses():
    return [row["status"] for row in report()]


def retouch_image(path):
    """Changes a pixel and keeps the metadata, as image editors do."""
    with Image.open(path) as image:
        (chunks := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", image.info["xmp"].decode())
        image.putpixel((0, 0), (1, 2, 3))
        image.save(path, pnginfo=chunks)


@pytest.mark.parametrize("name", ["out.png", "out.debug.png"])
def test_single_try_on_needs_overwrite_for_a_users_file(calls, capsys, name):
    shutil.copy("blue.png", name)
    before = files()
    assert run(f"{SINGLE} --output out.png --debug") == 2
    assert not calls and files() == before and "--overwrite" in capsys.readouterr().err
    assert run(f"{SINGLE} --output out.png --debug --overwrite") == 0
    assert get_garment_colour(name) == RED


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_single_try_on_replaces_its_own_result_but_not_that_of_other_inputs(suffix):
    assert run(f"{SINGLE} --output out.{suffix}") == 0
    assert run(f"{SINGLE} --output out.{suffix} --method oviton") == 0
    assert run(f"--person me.png --top blue.png --output out.{suffix}") == 2
    shutil.copy("red.png", "copy.png")
    assert run(f"--person me.png --top copy.png --output out.{suffix}") == 0
    shutil.copy("blue.png", "copy.png")
    assert run(f"--person me.png --top copy.png --output out.{suffix}") == 0
    assert get_garment_colour(f"out.{suffix}")[2] > 200


def test_single_try_on_keeps_a_retouched_result_and_its_inputs():
    assert run(f"{SINGLE} --output out.png") == 0
    retouch_image("out.png")
    before = files()
    assert run(f"{SINGLE} --output out.png") == 2
    assert run(f"{SINGLE} --output me.png --overwrite") == 2
    assert files() == before


def test_file_that_appears_during_the_try_on_is_kept(monkeypatch):
    load = infer._load_dresser
    monkeypatch.setattr(infer, "_load_dresser", lambda *flags: Path("out.png").write_text("mine") and load(*flags))
    assert run(f"{SINGLE} --output out.png") == 2
    assert Path("out.png").read_text() == "mine"


def test_inputs_with_equal_names_get_different_default_outputs(capsys):
    for colour in ("red", "blue"):
        Path(colour).mkdir()
        shutil.copy(f"{colour}.png", f"{colour}/front.png")
    for colour in ("red", "blue", "blue", "red"):
        assert run(f"--person me.png --top {colour}/front.png") == 0
    colours = {path.name: get_garment_colour(path) for path in Path("results").iterdir()}
    assert colours == {"me_front.png": RED, "me_front-2.png": BLUE}
    assert capsys.readouterr().out.count("Wrote results/me_front-2.png") == 2


@pytest.mark.parametrize("name", ["index.html", "results.jsonl"])
@pytest.mark.parametrize("has_run", [False, True])
def test_batch_needs_overwrite_for_a_users_page_or_report(calls, capsys, name, has_run):
    Path("out").mkdir()
    if has_run:
        run_manifest(RED_ROW)
    Path("out", name).write_text("mine")
    calls.clear()
    assert run_manifest(BLUE_ROW) == 2
    assert Path("out", name).read_text() == "mine" and "auto" not in calls and name in capsys.readouterr().err
    assert run(f"{BATCH} --overwrite") == 0
    assert run(BATCH) == 0


@pytest.mark.parametrize("person", ["me.png", "nobody.png"])
def test_users_image_fails_only_its_row(person):
    Path("out").mkdir()
    shutil.copy("blue.png", "out/1.png")
    assert run_manifest(f"person,top\n{person},red.png\nme.png,red.png") == 1
    assert get_statuses() == ["error", "ok"] and "--overwrite" in report()[0]["error"]
    assert Path("out/1.png").read_bytes() == Path("blue.png").read_bytes()


def test_batch_keeps_a_retouched_result_and_redoes_a_truncated_one():
    assert run_manifest(f"{RED_ROW}\nme.png,blue.png") == 0
    retouch_image("out/1.png")
    retouched = Path("out/1.png").read_bytes()
    Path("out/2.png").write_bytes(Path("out/2.png").read_bytes()[:50])
    assert run(BATCH) == 1
    assert Path("out/1.png").read_bytes() == retouched and get_garment_colour("out/2.png") == BLUE
    assert run(f"{BATCH} --overwrite") == 0
    assert Path("out/1.png").read_bytes() != retouched


def test_second_manifest_needs_overwrite(capsys):
    assert run_manifest(f"{RED_ROW}\nme.png,red.png") == 0
    Path("other.csv").write_text(BLUE_ROW)
    before = files()
    assert run("--manifest other.csv --output out") == 2
    assert files() == before and "another manifest" in capsys.readouterr().err
    assert run("--manifest other.csv --output out --overwrite") == 0
    Path("other.csv").write_text(f"{BLUE_ROW}\nme.png,blue.png")
    assert run("--manifest other.csv --output out") == 1
    assert [get_garment_colour(f"out/{index}.png") for index in (1, 2)] == [BLUE, RED]


def test_equal_manifest_text_with_other_images_is_another_batch():
    assert run_manifest(RED_ROW) == 0
    Path("other").mkdir()
    for source, name in (("jobs.csv", "jobs.csv"), ("me.png", "me.png"), ("blue.png", "red.png")):
        shutil.copy(source, Path("other", name))
    assert run("--manifest other/jobs.csv --output out") == 2


@pytest.mark.parametrize(
    ("moved", "manifest", "output"),
    [
        (["out"], "jobs.csv", "moved/out"),
        (["out", "jobs.csv", "*.png"], "moved/jobs.csv", "moved/out"),
        (["jobs.csv", "*.png"], "moved/jobs.csv", "out"),
    ],
)
def test_moved_batch_resumes_and_accepts_edits(calls, moved, manifest, output):
    assert run_manifest(RED_ROW) == 0
    Path("moved").mkdir()
    for path in [path for pattern in moved for path in Path().glob(pattern)]:
        shutil.move(path, "moved")
    assert run(f"--manifest {manifest} --output {output}") == 0
    assert calls.count("auto") == 1
    Path(manifest).write_text(BLUE_ROW)
    assert run(f"--manifest {manifest} --output {output}") == 0
    assert get_garment_colour(f"{output}/1.png") == BLUE


def test_deleting_the_records_redoes_every_row(calls):
    assert run_manifest(RED_ROW) == 0
    shutil.rmtree("out/.receipts")
    assert run(BATCH) == 0 and calls.count("auto") == 2


def test_replaced_files_keep_their_mode():
    assert run_manifest(RED_ROW) == 0
    modes = {Path("out/1.png"): 0o600, Path("out/index.html"): 0o640, Path("out/results.jsonl"): 0o664}
    for path, mode in modes.items():
        path.chmod(mode)
    assert run_manifest(BLUE_ROW) == 0
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


@pytest.mark.parametrize("row", ["me.png,missing.png", "nobody.png,red.png", "me.png"])
def test_failed_row_leaves_no_image_under_its_name_and_gets_it_back(calls, row):
    assert run_manifest(RED_ROW, "--output out --debug") == 0
    assert run_manifest(f"person,top\n{row}") == 1
    assert not list(Path("out").glob("*.png")) and get_garment_colour("out/.stale/1.png") == RED
    calls.clear()
    assert run_manifest(RED_ROW, "--output out --debug") == 0
    assert "auto" not in calls and get_garment_colour("out/1.png") == RED


def test_redone_row_leaves_no_outdated_sheet():
    assert run_manifest(RED_ROW, "--output out --debug") == 0
    assert run_manifest(BLUE_ROW) == 0
    assert not Path("out/1.debug.png").exists()


def test_locked_directory_is_refused_even_with_overwrite(calls, capsys):
    with lock_directory("out"):
        assert run_manifest(RED_ROW, "--output out --overwrite") == 1
    assert "auto" not in calls and capsys.readouterr().err.startswith("Another process is writing to out")
    assert run(BATCH) == 0


@pytest.fixture
def stored_batch():
    with tarfile.open(STORED_BATCH) as archive:
        archive.extractall(filter="data")


def test_directory_of_0_4_0_resumes(stored_batch, calls):
    shutil.copy("red.png", "late.png")
    Path("blue.png").unlink()
    assert run(f"{BATCH} --debug") == 1
    assert get_statuses() == ["ok", "error", "ok", "ok"] and not Path("out/2.png").exists()
    assert "../" not in Path("out/index.html").read_text()
    Path("jobs.csv").write_text(Path("jobs.csv").read_text().replace("blue", "red"))
    calls.clear()
    assert run(f"{BATCH} --debug") == 0 and calls.count("auto") == 1


def test_directory_of_0_4_0_is_protected_from_another_manifest(stored_batch):
    Path("other.csv").write_text(Path("jobs.csv").read_text().replace("blue", "red"))
    before = files()
    assert run("--manifest other.csv --output out") == 2
    assert before.items() <= files().items()


def test_retouched_result_of_0_4_0_is_kept(stored_batch):
    retouch_image("out/1.png")
    assert run(BATCH) == 1
    assert get_statuses() == ["error", "ok", "error", "ok"]
