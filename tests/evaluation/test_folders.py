"""`python -m ovton_jax.evaluate --results DIR --reference DIR`."""

import json
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
from PIL import Image
from skimage.metrics import structural_similarity

from ovton_jax.evaluate import main
from ovton_jax.evaluation.settings import Settings
from tests.evaluation.originals import PAIR

FOLDERS = ["--results=results", "--reference=real"]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, picture, suffix in zip(("results", "real"), PAIR, ("png", "bmp"), strict=True):
        (tmp_path / folder).mkdir()
        Image.fromarray(picture).save(f"{folder}/a.{suffix}")
        Image.fromarray(picture[::-1]).save(f"{folder}/b.{suffix}")


@pytest.fixture
def report(capsys):
    def run(*flags, status=0):
        assert main([*FOLDERS, *flags]) == status
        return json.loads(capsys.readouterr().out)

    return run


def test_by_default_nothing_is_called_fid(report, on_the_hub):
    vgg, inception, dinov2 = map(on_the_hub, (Settings.vgg, Settings.inception, Settings.dinov2))
    scores = report()
    assert {name: figure["network"] for name, figure in scores["figures"].items()} == {
        "SSIM": None,
        "LPIPS (VGG)": vgg,
        f"Classifier score ({inception})": inception,
        f"Frechet distance ({inception})": inception,
        f"Kernel distance ({inception})": inception,
        f"Frechet distance ({dinov2})": dinov2,
    }
    assert all(figure["protocol"] and figure["samples"] for figure in scores["figures"].values())
    assert scores["figures"][f"Frechet distance ({dinov2})"]["value"] > 0
    assert "--inception 2015" in scores["notes"][0]


def test_the_2015_file_gives_the_papers_names(report, file_of_2015):
    figures = report("--unpaired", "--metrics", "ssim", "inception", f"--inception={file_of_2015}")["figures"]
    assert list(figures) == ["IS", "FID", "KID"]
    assert figures["FID"]["samples"] == {"results": 2, "reference": 2}
    assert figures["IS"]["value"] is None and "at least 20" in figures["IS"]["note"]


def test_without_the_hub_ssim_is_still_given(report, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", offline)
    scores = report()
    assert list(scores["figures"]) == ["SSIM"]
    assert ["could not be downloaded" in note for note in scores["notes"]] == [True] * 3
    assert report("--unpaired", status=1)["figures"] == {}


def test_pairs_are_found_by_name(report):
    for name in ("0.png", "a.debug.png"):
        Image.fromarray(PAIR[0] // 2).save(f"results/{name}")
    scores = report("--metrics=ssim")
    expected = structural_similarity(*PAIR, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert scores["figures"]["SSIM"]["value"] == pytest.approx(expected)
    assert scores["figures"]["SSIM"]["samples"] == 2
    assert scores["unmatched"] == {"results": ["0"], "reference": []}


def test_pictures_are_resized_only_when_asked(report, capsys):
    Image.fromarray(PAIR[0].repeat(2, 0).repeat(2, 1)).save("results/a.png")
    assert main([*FOLDERS, "--metrics=ssim"]) == 1
    assert "is 96x128 but real/a.bmp is 48x64: pass --size" in capsys.readouterr().err
    assert report("--metrics=ssim", "--size=24x32")["resized_first"].startswith("24x32")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: Image.fromarray(np.rot90(PAIR[0])).save(folder / "a.png"), "no pair"),
        (lambda folder: Image.fromarray(PAIR[0]).save(folder / "a.jpg"), "share a name"),
        (lambda folder: (folder / "a.png").write_text("not a picture"), "a.png"),
        (lambda folder: [path.unlink() for path in folder.iterdir()], "holds no pictures"),
    ],
)
def test_bad_input_gets_one_sentence(tmp_path, capsys, spoil, message):
    spoil(tmp_path / "results")
    assert main([*FOLDERS, "--metrics=ssim"]) == 1
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1


@pytest.mark.parametrize(
    "arguments", [[], ["--results=absent", "--reference=real"], [*FOLDERS, "--size=3"], ["labels"], ["tally"]]
)
def test_a_wrong_call_exits_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_help_does_not_wait_for_jax():
    command = [sys.executable, "-X", "importtime", "-m", "ovton_jax.evaluate", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tally" in run.stdout and "jaxlib" not in run.stderr
