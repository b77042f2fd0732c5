"""The hub's client, against a server of the test's own."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from ovton_jax.errors import WeightsError
from ovton_jax.weights import tensor_files
from ovton_jax.weights.convert import load_vgg
from ovton_jax.weights.exported import weights_stamp
from ovton_jax.weights.hub import PINNED_REVISIONS, find_file, load_tensors

MAIN_COMMIT = "c" * 40
WEIGHTS = save({"a": np.arange(1.0, 9.0)})
VGG16_TENSORS = {
    f"features.{position}.{leaf}": np.random.default_rng(position).random(shape, np.float32)
    for position in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
    for leaf, shape in (("weight", (4, 2, 3, 3)), ("bias", 4))
} | {"head.fc.weight": np.ones(250_000, np.float32)}
DAMAGE = {"truncated": lambda content: content[:-5], "zeroed": lambda content: content[:-5] + bytes(5)}


class Hub(BaseHTTPRequestHandler):
    """Serves `server.files`, by repository, commit and file name."""

    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        if "/unreachable/" in self.path:  # the connection just closes
            return
        repository, revision, filename = self.path[1:].rsplit("/", 2)
        commit = MAIN_COMMIT if revision == "main" else revision
        if (content := self.server.files.get((repository, commit, filename))) is None:
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound" if "/unknown/" in self.path else "EntryNotFound")
            self.end_headers()
            return
        git_object = b"blob %d\0%b" % (len(content), content)
        etag = (hashlib.sha1(git_object) if filename.endswith(".json") else hashlib.sha256(content)).hexdigest()
        span = self.server.supports_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        content = content[int(span[1]) : int(span[2]) + 1] if span else self.server.corrupt(content)
        self.send_response(206 if span else 200)
        for name, value in {"X-Repo-Commit": commit, "ETag": etag, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent_bytes += len(content)
            self.wfile.write(content)

    do_GET = do_HEAD


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.sent_bytes, server.supports_ranges, server.corrupt = {}, 0, True, bytes
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)  # overflows epoll unless it is clamped
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("unreachable/model", "check the connection.*copy the hub's cache"),
        ("unknown/model", "check the name"),
        ("empty/model", "check the name"),
        ("./my run/export", "check the folder's path"),
    ],
)
def test_a_failed_download_says_what_to_do(name, advice):
    with pytest.raises(WeightsError, match=advice):
        find_file(name, "parser.json")


def test_a_cached_model_needs_no_hub_and_is_stamped_by_its_revision(tmp_path):
    model = tmp_path / "models--unreachable--model"
    (model / "refs").mkdir(parents=True)
    for revision in ("a" * 40, "b" * 40):
        (model / "snapshots" / revision).mkdir(parents=True)
        (model / "snapshots" / revision / "parser.json").write_text("{}")
        (model / "refs/main").write_text(revision)
        assert weights_stamp("unreachable/model") == revision


def test_a_default_model_stays_at_its_pinned_revision_when_main_moves(hub):
    name = "facebook/dinov2-small"
    hub.files[name, PINNED_REVISIONS[name], "model.safetensors"] = WEIGHTS
    hub.files[name, MAIN_COMMIT, "model.safetensors"] = save({"newer": np.ones(1)})
    assert list(load_tensors(name)) == ["a"]
    assert list(load_tensors(f"{name}@main")) == ["newer"]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("filename", "content"), [("model.safetensors", WEIGHTS), ("parser.json", b'{"size": 1}')])
def test_a_damaged_download_is_downloaded_again(hub, filename, content, damage):
    hub.files["owner/model", MAIN_COMMIT, filename] = content
    find_file("owner/model", filename).write_bytes(DAMAGE[damage](content))
    for _ in range(2):
        assert find_file("owner/model", filename).read_bytes() == content
    assert hub.sent_bytes == 2 * len(content)


def test_a_truncated_download_in_a_cache_without_links_is_downloaded_again(hub):
    hub.files["owner/model", MAIN_COMMIT, "model.safetensors"] = WEIGHTS
    path = find_file("owner/model", "model.safetensors")
    path.unlink()
    path.write_bytes(WEIGHTS[:-5])
    assert load_tensors("owner/model")["a"][-1] == 8


def test_a_download_that_cannot_be_repaired_names_the_cause(hub, monkeypatch):
    hub.files["owner/model", MAIN_COMMIT, "model.safetensors"], hub.corrupt = WEIGHTS, DAMAGE["zeroed"]
    with pytest.raises(WeightsError, match="fails its checksum"):
        load_tensors("owner/model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(WeightsError, match="is damaged, and could not be downloaded again: check the connection"):
        load_tensors("owner/model")


def assert_loads_two_vgg_stages():
    parameters = load_vgg("owner/vgg", 16, stages=2)["params"]
    assert list(parameters) == ["conv1_1", "conv1_2", "conv2_1"]
    for layer, position in zip(parameters.values(), (0, 2, 5), strict=True):
        expected_kernel = VGG16_TENSORS[f"features.{position}.weight"].transpose(2, 3, 1, 0)
        np.testing.assert_array_equal(layer["kernel"], expected_kernel)
        np.testing.assert_array_equal(layer["bias"], VGG16_TENSORS[f"features.{position}.bias"])


@pytest.mark.parametrize("damage", DAMAGE)
def test_only_the_used_vgg_layers_are_downloaded_and_cached(hub, tmp_path, monkeypatch, damage):
    hub.files["owner/vgg", MAIN_COMMIT, "model.safetensors"] = save(VGG16_TENSORS)
    assert_loads_two_vgg_stages()
    assert hub.sent_bytes < 4000
    [path] = tmp_path.rglob("*.safetensors")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert_loads_two_vgg_stages()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_loads_two_vgg_stages()
    with pytest.raises(WeightsError, match="VGG-19"):
        load_vgg("owner/vgg", 19, stages=2)


def test_a_hub_without_range_requests_sends_the_whole_vgg_once(hub, monkeypatch):
    hub.files["owner/vgg", MAIN_COMMIT, "model.safetensors"], hub.supports_ranges = save(VGG16_TENSORS), False
    assert_loads_two_vgg_stages()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_loads_two_vgg_stages()


def test_bfloat16_tensors_load_from_a_bucket(tmp_path, monkeypatch):
    """A local directory stands in for the bucket."""
    (tmp_path / "model.safetensors").write_bytes(save({"a": np.array([1.5], jnp.bfloat16)}))
    monkeypatch.setattr(tensor_files, "in_bucket", lambda path: True)
    assert load_tensors(str(tmp_path))["a"].tolist() == [1.5]
