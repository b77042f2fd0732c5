import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from ovton_jax.errors import WeightsError
from ovton_jax.inference.networks import Network
from ovton_jax.models.pspnet import Parser
from ovton_jax.weights import hub
from ovton_jax.weights.exported import BUNDLED, Exported, load_network, save_network, weights_stamp


@pytest.fixture
def folder(tmp_path):
    variables = {"params": {"a": {"kernel": np.arange(6.0).reshape(2, 3).T}}, "batch_stats": {"var": np.array([1e7])}}
    save_network(
        tmp_path, "net", Exported(fields={"widths": (1, 2)}, size=(4, 3), backbone=None, variables=variables), "float16"
    )
    return tmp_path


def test_round_trip(folder):
    loaded = load_network(str(folder), "net")
    assert (loaded.fields, loaded.size, loaded.backbone) == ({"widths": (1, 2)}, (4, 3), None)
    np.testing.assert_array_equal(loaded.variables["params"]["a"]["kernel"], np.arange(6.0).reshape(2, 3).T)
    assert loaded.variables["batch_stats"]["var"] == 1e7


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("net.safetensors", lambda content: content[:-5], "damaged"),
        ("net.safetensors", lambda content: b"version https://git-lfs", "damaged.*export it again"),
        ("net.safetensors", lambda content: content[:-2] + bytes(2), "damaged .it fails the sha256 in net.json"),
        ("net.json", lambda content: content[:-5], "damaged"),
        ("net.json", lambda content: json.dumps(json.loads(content) | {"fields": 3}).encode(), "export it again"),
        (
            "net.json",
            lambda content: json.dumps(json.loads(content) | {"format_version": 99}).encode(),
            "later release",
        ),
    ],
)
def test_unusable_files_are_named(folder, name, change, message):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(WeightsError, match=f"{name}.*{message}"):
        load_network(str(folder), "net")


@pytest.mark.parametrize("task", sorted(path.stem for path in Path(BUNDLED).glob("*.safetensors")))
@pytest.mark.parametrize(("has_checksum", "zeroed_fraction"), [(True, 0.001), (False, 0.9)])
def test_zeroed_bundled_weights_are_reported_as_damaged(tmp_path, task, has_checksum, zeroed_fraction):
    description = json.loads(Path(BUNDLED, f"{task}.json").read_text())
    if not has_checksum:
        del description["sha256"]
    (tmp_path / f"{task}.json").write_text(json.dumps(description))
    path = Path(shutil.copy(Path(BUNDLED, f"{task}.safetensors"), tmp_path))
    assert load_network(str(tmp_path), task).variables
    content = path.read_bytes()
    zeroed_count = int(len(content) * zeroed_fraction)
    path.write_bytes(content[:-zeroed_count] + bytes(zeroed_count))
    with pytest.raises(WeightsError, match=rf"{task}\.safetensors is damaged"):
        load_network(str(tmp_path), task)


def test_non_finite_weights_are_refused(tmp_path):
    save_network(tmp_path, "net", Exported(fields={}, size=(1, 1), backbone=None, variables={"a": np.array([np.nan])}))
    with pytest.raises(WeightsError, match="not finite"):
        load_network(str(tmp_path), "net")


def test_the_stamp_changes_with_the_backbone_and_its_revision(tmp_path, monkeypatch):
    export, backbone = tmp_path / "export", tmp_path / "backbone"
    backbone.mkdir()
    save_network(export, "net", Exported(fields={}, size=(1, 1), backbone=str(backbone), variables={"a": np.ones(1)}))
    directory_stamps, bundled_stamps = [], []
    for value in (1, 2, 1):
        save_file({"a": np.full(1, value)}, backbone / "model.safetensors")
        directory_stamps.append(weights_stamp(str(export)))
        monkeypatch.setitem(hub.PINNED_REVISIONS, "facebook/dinov2-small", str(value) * 40)
        bundled_stamps.append(weights_stamp(BUNDLED))
    for first, second, third in (directory_stamps, bundled_stamps):
        assert first == third != second


def test_a_missing_network_is_an_error(folder):
    with pytest.raises(WeightsError, match=r"has no parser\.json"):
        load_network(str(folder), "parser")


@pytest.mark.parametrize("fields", [{}, {"width": 64}, {"unknown": 1}], ids=["another network's", "wider", "unknown"])
def test_weights_that_do_not_fit_their_description_say_what_to_do(tmp_path, fields):
    description = json.loads(Path(BUNDLED, "parser.json").read_text())
    description["fields"] |= fields
    del description["sha256"]
    (tmp_path / "parser.json").write_text(json.dumps(description | {"backbone": None, "size": [28, 28]}))
    shutil.copy(Path(BUNDLED, f"{'parser' if fields else 'detector'}.safetensors"), tmp_path / "parser.safetensors")
    with pytest.raises(WeightsError, match=r"do not fit their parser\.json: export them again"):
        Network(str(tmp_path), "parser", Parser)(np.zeros((28, 28, 3), "f4"), np.zeros((2, 2, 384), "f4"))


def test_the_bundled_weights_stay_within_their_budget():
    assert 0 < sum(path.stat().st_size for path in Path(BUNDLED).iterdir()) < 40e6
