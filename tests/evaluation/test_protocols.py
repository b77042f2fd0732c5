import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from ovton_jax.data.manifest import read_manifest
from ovton_jax.errors import InputError
from ovton_jax.evaluate import main
from ovton_jax.evaluation.protocols import group_protocols, viton_hd_protocols
from ovton_jax.io.images import read_image
from ovton_jax.io.locking import lock_directory
from ovton_jax.labels import LabelledPhoto, Parse
from ovton_jax.pipelines.tryon import TryOn

WORN = {
    "a": {"top": Parse.TOP, "bottom": Parse.TROUSERS},
    "b": {"top": Parse.TOP, "bottom": Parse.SKIRT},
    "c": {"top": Parse.TOP, "jacket": Parse.COAT},
    "d": {"jacket": Parse.COAT, "dress": Parse.DRESS},
}


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)


@pytest.fixture
def dataset(tmp_path):
    """VITON-HD's layout, with the plain one in test/."""
    rng = np.random.default_rng(0)
    for name, worn in WORN.items():
        for folder in ("image", "cloth"):
            save(tmp_path / f"test/{folder}/{name}.png", rng.integers(256, size=(32, 24, 3)))
        for folder in ("parse", "image-parse-v3"):
            save(tmp_path / f"test/{folder}/{name}.png", np.repeat(list(worn.values()), 16 * 24).reshape(32, 24))
    (tmp_path / "test_pairs.txt").write_text("a.png  b.png\r\nb.png\tc.png\n\nc.png a.png")
    return tmp_path


@pytest.fixture
def calls(dataset, monkeypatch):
    """Of a try-on that changes nothing, and refuses the person c."""
    made = []

    def tryon(person, **options):
        made.append(options | {"person": person})
        labelled = isinstance(person, LabelledPhoto)
        if (person.image == read_image(dataset / "test/image/c.png")[0]).all() if labelled else person.stem == "c":
            raise InputError("Nobody is there.")
        return SimpleNamespace(
            quality=0.5,
            warnings={},
            pixels=person.image if labelled else read_image(person)[0],
            refinements=(),
            notes=[],
        )

    monkeypatch.setattr(TryOn, "load", lambda weights: tryon)
    return made


def list_outfits(protocol):
    return [job.photos for job in protocol.jobs]


def stems(protocol):
    return ["".join(path.stem for path in job.photos.values()) for job in protocol.jobs]


def test_paired_takes_the_own_top_and_unpaired_another(dataset):
    assert list(map(stems, viton_hd_protocols(dataset))) == [["aa", "bb", "cc"], ["ab", "bc", "ca"]]
    (dataset / "test_pairs.txt").write_text("b.png b.png\na.png a.png\n")
    assert list(map(stems, viton_hd_protocols(dataset))) == [["bb", "aa"], ["ba", "ab"]]


@pytest.mark.parametrize(("text", "message"), [("", "no pairs"), ("a.png", "Line 1"), ("a b\nx/a b", "Line 2")])
def test_a_bad_list_is_refused(dataset, text, message):
    (dataset / "test_pairs.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        viton_hd_protocols(dataset)


@pytest.mark.parametrize("seed", range(3))
def test_each_garment_of_a_group_comes_from_another_who_wears_it(dataset, seed):
    tops, one, two = groups = group_protocols(dataset / "test", seed)
    assert groups == group_protocols(dataset / "test", seed)
    assert {tuple(outfit) for outfit in list_outfits(tops)} == {("person", "top")}
    assert {len(outfit) for outfit in list_outfits(one)} == {2}
    assert {tuple(outfit)[1:] for outfit in list_outfits(two)} <= {("top", "bottom"), ("top", "jacket")}
    for group in groups:
        assert [outfit["person"].stem for outfit in list_outfits(group)] == list(WORN)
        for outfit in list_outfits(group):
            assert len(set(outfit.values())) == len(outfit)
            assert all(slot in WORN[path.stem] for slot, path in outfit.items() if slot != "person")


def test_results_meet_their_own_photos_and_failures_are_counted(dataset, calls, capsys):
    output = dataset / "out"
    arguments = ["pairs", str(dataset), f"--output={output}", "--method=oviton+refine", "--metrics=ssim"]
    assert main(arguments) == 1
    report = json.loads(capsys.readouterr().out)
    assert report == json.loads((output / "report.json").read_text())
    assert "VITON-HD's test photos" in report["notes"][0]
    assert report["paired"]["failed"] == {"c_c": "Nobody is there."}
    assert report["paired"]["figures"]["SSIM"]["value"] == pytest.approx(1)
    assert report["paired"]["figures"]["SSIM"]["samples"] == 2
    assert report["unpaired"]["figures"] == {}
    assert {(call["method"], call["refine"]) for call in calls} == {("oviton", True)}
    assert [job.photos["top"].stem for job in read_manifest(output / "unpaired/jobs.csv")] == list("bca")
    assert all((call["person"].parse == Parse.TOP).any() for call in calls)
    scoring = [f"--reference={dataset / 'test'}", "--metrics=ssim"]
    for name, sample_count in (("paired", 2), ("unpaired", None)):
        main([f"--results={output / name}", *scoring])
        assert json.loads(capsys.readouterr().out)["figures"].get("SSIM", {}).get("samples") == sample_count
    assert main(arguments) == 1
    assert "not an empty folder" in capsys.readouterr().err


def test_a_method_is_left_out_of_the_groups_that_it_cannot_dress(dataset, calls, capsys):
    flags = [f"--output={dataset / 'out'}", "--method=kpvton", "--metrics=ssim", "--limit=2"]
    assert main(["groups", str(dataset / "test"), *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["tops"]["dressed"] == len(calls) == 2
    assert report["two-garments"] == {"notes": ["kpvton cannot dress two-garments."]}


def test_a_wrong_network_is_reported_before_anyone_is_dressed(dataset, calls, capsys):
    assert main(["pairs", str(dataset), f"--output={dataset / 'out'}", "--metrics=lpips", f"--vgg={dataset}"]) == 1
    assert "has no model.safetensors" in capsys.readouterr().err
    assert not calls


def test_overwrite_reuses_a_directory_unless_it_is_locked(dataset, calls, capsys):
    arguments = ["pairs", str(dataset), f"--output={dataset / 'out'}", "--metrics=ssim", "--limit=1", "--overwrite"]
    with lock_directory(dataset / "out"):
        assert main(arguments) == 1
    assert not calls and "Another process" in capsys.readouterr().err
    save(dataset / "out/paired/a_a.png", np.zeros((32, 24, 3)))
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out)["paired"]["figures"]["SSIM"]["value"] == pytest.approx(1)
