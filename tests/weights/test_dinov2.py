import jax
import numpy as np
import pytest
import torch
import transformers

from ovton_jax.errors import WeightsError
from ovton_jax.models.dinov2 import DinoV2
from ovton_jax.weights.dinov2 import load_dinov2
from ovton_jax.weights.hub import find_file

IMAGE = np.random.default_rng(0).uniform(-1, 1, (2, 98, 70, 3)).astype(np.float32)


def assert_parity(ours, theirs, source):
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    pixels = ((torch.tensor(IMAGE) * 0.5 + 0.5 - mean) / deviation).permute(0, 3, 1, 2)
    with torch.no_grad():
        hidden = theirs.eval()(pixels, output_hidden_states=True).hidden_states
        expected = torch.cat([theirs.layernorm(hidden[layer][:, 1:]) for layer in ours.layers], -1)
    np.testing.assert_allclose(
        jax.jit(ours.apply)(load_dinov2(source), IMAGE), expected.reshape(2, 7, 5, -1), atol=1e-3
    )


def test_random_weights_from_a_folder_match_transformers(tmp_path):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=3, num_attention_heads=2, image_size=56)
    theirs = transformers.Dinov2Model(config)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    theirs.save_pretrained(tmp_path)
    assert_parity(DinoV2(width=24, heads=2, layers=(2, 3), position_grid=4), theirs, tmp_path)


def test_the_pretrained_model_matches_transformers():
    name = "facebook/dinov2-small"
    try:
        find_file(name, "config.json")
        folder = find_file(name, "model.safetensors").parent
    except WeightsError:
        pytest.skip(f"{name} cannot be downloaded")
    assert_parity(DinoV2(), transformers.Dinov2Model.from_pretrained(folder), name)
