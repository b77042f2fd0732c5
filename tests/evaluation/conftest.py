import hashlib

import pytest
import torch

from ovton_jax.errors import WeightsError
from ovton_jax.evaluation.settings import Settings
from ovton_jax.weights import inception
from ovton_jax.weights.hub import find_file
from tests.evaluation.originals import hub_state, in_the_shape_of_2015


@pytest.fixture(scope="session")
def on_the_hub():
    def name_or_skip(name):
        try:
            find_file(name, "model.safetensors")
        except WeightsError:
            pytest.skip(f"{name} cannot be downloaded")
        return name

    return name_or_skip


@pytest.fixture(scope="session")
def lookalike(on_the_hub, tmp_path_factory):
    """Other weights in the 2015 file's format."""
    path = tmp_path_factory.mktemp("inception") / "weights.pth"
    state = in_the_shape_of_2015(hub_state(on_the_hub(Settings.inception)))
    torch.save(state, path, _use_new_zipfile_serialization=False)
    return path


@pytest.fixture
def file_of_2015(lookalike, monkeypatch):
    """The lookalike, taken for the real file."""
    monkeypatch.setattr(inception, "SHA256", hashlib.sha256(lookalike.read_bytes()).hexdigest())
    return lookalike
