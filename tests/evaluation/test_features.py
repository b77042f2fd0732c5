import json
from importlib import metadata

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file

from ovton_jax.evaluation.features import ClassToken, Inception, load_perceptual_distance
from ovton_jax.evaluation.settings import Settings
from ovton_jax.weights import lpips
from tests.evaluation.originals import EVERY, PAIR, PICTURE, RECORD, as_tensor, hub_state

ORIGINALS = json.loads(RECORD.read_text())


def test_inception_matches_torchvision(on_the_hub):
    network = Inception(on_the_hub(Settings.inception))
    assert not network.is_of_2015
    np.testing.assert_allclose(network(PICTURE)[1][::EVERY], ORIGINALS["torchvision"], atol=1e-3)


def test_the_inception_of_2015_matches_pytorch_fid_and_has_no_bias_in_its_logits(file_of_2015):
    network = Inception(str(file_of_2015))
    features, logits = network(PICTURE)
    assert network.is_of_2015
    np.testing.assert_allclose(features[::EVERY], ORIGINALS["pytorch-fid"], atol=2e-4)
    np.testing.assert_allclose(logits[:1000], hub_state(Settings.inception)["fc.weight"].numpy() @ features, atol=1e-4)


def test_lpips_matches_its_authors_package(on_the_hub):
    distance = load_perceptual_distance(on_the_hub(Settings.vgg))
    assert distance(*PAIR) == pytest.approx(ORIGINALS["lpips"][0], abs=1e-5)
    assert distance(PAIR[0], PAIR[0]) == pytest.approx(0, abs=1e-9)


def test_the_bundled_channel_weights_are_those_that_torchmetrics_ships():
    path = metadata.distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
    theirs = torch.load(path, map_location="cpu", weights_only=False)  # True refuses the format from before 1.6
    ours = load_file(lpips._CHANNEL_WEIGHTS / "model.safetensors")
    for (_, our_stage), their_stage in zip(sorted(ours.items()), theirs.values(), strict=True):
        np.testing.assert_array_equal(our_stage, their_stage.flatten())


def test_the_class_token_matches_transformers(tmp_path):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    theirs = transformers.Dinov2Model(config).eval()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    theirs.save_pretrained(tmp_path)
    pixels = as_tensor(np.array(Image.fromarray(PICTURE).resize((224, 224), Image.Resampling.BICUBIC)))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = theirs((pixels - mean) / deviation).pooler_output[0].detach()
    np.testing.assert_allclose(ClassToken(str(tmp_path))(PICTURE), expected, atol=1e-4)
