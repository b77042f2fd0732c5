import hashlib
import io
import pickle
import threading
from fractions import Fraction
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from ovton_jax.errors import WeightsError
from ovton_jax.evaluation.features import Inception
from ovton_jax.evaluation.scorer import Scorer
from ovton_jax.evaluation.settings import Settings
from ovton_jax.weights import inception
from ovton_jax.weights.pytorch_file import tensors_if_known


def read_back(state):
    torch.save(state, stream := io.BytesIO(), _use_new_zipfile_serialization=False)
    return tensors_if_known(stream.getvalue(), hashlib.sha256(stream.getvalue()).hexdigest())


def test_tensors_are_read_as_pytorch_wrote_them():
    state, shared = torch.nn.BatchNorm2d(3).state_dict(), torch.arange(24.0).reshape(2, 3, 4)
    state["num_batches_tracked"] += 7
    state.update(whole=shared, turned=shared.permute(2, 0, 1), part=shared[1, :, 1::2])
    ours = read_back(state)
    assert list(ours) == list(state)
    for name, tensor in state.items():
        np.testing.assert_array_equal(ours[name], tensor.numpy(), strict=True)


def test_even_a_known_file_can_hold_only_tensors():
    with pytest.raises(pickle.UnpicklingError, match="Fraction"):
        read_back({"half": Fraction(1, 2)})


def test_any_other_pytorch_file_is_refused(lookalike):
    with pytest.raises(WeightsError, match="is not pytorch-fid's"):
        inception.load_inception(str(lookalike))


def test_having_1008_classes_does_not_make_weights_those_of_2015(lookalike, tmp_path):
    save_file(torch.load(lookalike, weights_only=False), tmp_path / "other.safetensors")
    assert inception.load_inception(str(tmp_path / "other.safetensors"))[1] is False


def test_a_missing_file_and_another_network_are_named(tmp_path):
    with pytest.raises(WeightsError, match="does not exist"):
        inception.load_inception(str(tmp_path / "absent.pth"))
    save_file({"fc.weight": torch.zeros(2, 2), "fc.bias": torch.zeros(2)}, tmp_path / "model.safetensors")
    with pytest.raises(WeightsError, match="does not hold an Inception-v3"):
        Inception(str(tmp_path))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Where to put the file that a loopback server offers in place of the official address."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setattr(inception, "ADDRESS", f"http://127.0.0.1:{server.server_port}/weights.pth")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path / "weights.pth"
        server.shutdown()


def test_the_weights_are_downloaded_once(served, file_of_2015):
    served.symlink_to(file_of_2015)
    assert Scorer(Settings(metrics=["inception"], inception="2015")).notes == []
    served.unlink()
    assert inception.fetch_2015().read_bytes() == file_of_2015.read_bytes()


def test_a_damaged_download_is_downloaded_again(served, monkeypatch):
    served.write_bytes(b"weights")
    monkeypatch.setattr(inception, "SHA256", hashlib.sha256(b"weights").hexdigest())
    inception.fetch_2015().write_bytes(b"wei")
    assert inception.fetch_2015().read_bytes() == b"weights"


def test_a_wrong_download_is_not_kept(served):
    served.write_text("<html>Sign in to this network</html>")
    with pytest.raises(WeightsError, match="another file"):
        inception.fetch_2015()
    assert not any(path.is_file() for path in (served.parent / "cache").rglob("*"))


def test_a_failed_download_costs_only_its_own_scores(served):
    [note] = Scorer(Settings(metrics=["ssim", "inception"], inception="2015")).notes
    assert note.startswith("There is no IS, FID or KID.") and "404" in note
