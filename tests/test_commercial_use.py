"""The route to weights that a shop may use, and the terms that sets and exports inherit."""

import json
import shlex
import shutil

import numpy as np
import pytest

from ovton_jax import TryOn, prepare, train
from ovton_jax.configs import kpvton_keypoints
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.set_terms import SetTerms
from ovton_jax.inference import networks
from ovton_jax.labels import KPVTON_CATEGORIES
from ovton_jax.training.provenance import record_provenance
from ovton_jax.weights.exported import BUNDLED, NETWORK_NAMES, copy_network, find_renderer, read_provenance, read_terms
from tests.data import set_files
from tests.data.set_files import save, save_json
from tests.manual.pages import BLOCKS


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(4):
        category, root = KPVTON_CATEGORIES[seed % 3], tmp_path / "shop/train"
        person, product = (
            draw_person(seed, (192, 144), category=category, full_length=True),
            draw_flat(seed, (192, 144), category=category),
        )
        images = {"image": person.image, "image-parse-v3": person.parse, "image-densepose": person.body}
        for name, array in (
            images | {"cloth": product.image, "cloth-mask": (product.parse > 0) * np.uint8(255)}
        ).items():
            save(root / name / f"{seed}.png", array)
        person.joints[:, 2] = 1
        pose = set_files.keypoints(person.joints, set_files.BODY_25).ravel().tolist()
        save_json(root / f"openpose_json/{seed}_keypoints.json", {"people": [{"pose_keypoints_2d": pose}]})
    return tmp_path / "shop/train"


def prepare_shop(*flags, output="set"):
    return prepare.main(["--dataset=shop", "--layout=viton-hd", f"--output={output}", *flags])


def test_own_data_loads_no_network_and_skips_a_photo_that_needs_one(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(networks, "load_network")
    (shop / "image-parse-v3/0.png").unlink()
    assert prepare_shop("--own-data") == 1
    output = capsys.readouterr()
    assert "0.png lacks labels" in output.err and "Wrote 7 of 8" in output.out
    assert SetTerms.read_directory(tmp_path / "set").combine_parts() == "unrestricted"


def test_labels_of_the_bundled_networks_stay_non_commercial(shop, tmp_path):
    save(tmp_path / "photos/a.png", draw_person(100_000).image)
    assert prepare.main(["--photos=photos", "--output=labelled"]) == 0
    assert prepare.main(["--photos=labelled", "--keep-labels", "--own-data", "--output=copy"]) == 0
    assert SetTerms.read_directory(tmp_path / "copy") == SetTerms("unrestricted", "non-commercial")


@pytest.mark.parametrize(
    ("data_terms", "parent", "expected"),
    [
        ("unrestricted", "", "unrestricted"),
        ("unknown", "", "unknown"),
        ("unrestricted", BUNDLED, "non-commercial"),
        ("non-commercial", "", "non-commercial"),
    ],
)
def test_run_inherits_terms_and_keeps_them_when_resumed_on_other_settings(tmp_path, data_terms, parent, expected):
    config = kpvton_keypoints.get_config("paper")
    for name, terms in (("first", data_terms), ("second", "unrestricted")):
        save_json(tmp_path / name / "ovton_terms.json", {"images": terms})
    config.data.root, config.start_from = str(tmp_path / "first"), parent
    assert record_provenance(config, tmp_path / "run", is_resumed=False)["terms"] == expected
    config.data.root, config.start_from = str(tmp_path / "second"), ""
    resumed = record_provenance(config, tmp_path / "run", is_resumed=True)
    assert resumed["terms"] == expected and str(tmp_path) not in json.dumps(resumed)
    assert record_provenance(config, tmp_path / "earlier run", is_resumed=True)["terms"] == "unknown"


def test_one_bundled_network_makes_an_export_non_commercial(train_tiny, tmp_path):
    export = shutil.copytree(train_tiny("kpvton_keypoints").parent / "export", tmp_path / "export")
    provenance = read_provenance(str(export), "kpvton_keypoints")
    assert (provenance["parent"], provenance["step"], read_terms(str(export))) == (None, 30, "unrestricted")
    copy_network(BUNDLED, "parser", export)
    assert read_terms(str(export)) == "non-commercial"


@pytest.mark.parametrize(
    ("terms", "renderer", "expected"), [("unknown", BUNDLED, "non-commercial"), ("unrestricted", None, "unrestricted")]
)
def test_only_restricted_weights_borrow_the_bundled_renderer(tmp_path, terms, renderer, expected):
    export = shutil.copytree(BUNDLED, tmp_path / "export", ignore=shutil.ignore_patterns("renderer.*", "quality.*"))
    for path in export.glob("*.json"):
        save_json(path, json.loads(path.read_text()) | {"provenance": {"terms": terms}})
    assert (find_renderer(str(export)), TryOn.load(export).terms) == (renderer, expected)


@pytest.mark.slow
def test_documented_route_gives_unrestricted_weights():
    (recipe,) = (block.text for block in BLOCKS if "--own-data" in block.text)
    for line in recipe.replace(":lite", ":tiny").splitlines():
        _, _, module, *arguments = shlex.split(line)
        is_training = module == "ovton_jax.train"
        assert (train.main([*arguments, "--config.steps=1"]) if is_training else prepare.main(arguments)) == 0
    for task in NETWORK_NAMES:
        assert read_provenance("shop_weights", task)["data"] == [
            {"name": "shop", "split": "train", "terms": "unrestricted"}
        ]
    assert TryOn.load("shop_weights").terms == "unrestricted"
