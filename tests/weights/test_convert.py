import re

import jax
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from ovton_jax.errors import WeightsError
from ovton_jax.models.resnet import ResNet
from ovton_jax.models.vgg import VGG
from ovton_jax.weights.convert import load_resnet, load_vgg
from ovton_jax.weights.hub import load_tensors

IMAGE = np.random.default_rng(0).uniform(-1, 1, (2, 48, 36, 3)).astype(np.float32)
RESNETS = {"timm/resnet18.a1_in1k": ((2, 2, 2, 2), False), "timm/resnet50.a1_in1k": ((3, 4, 6, 3), True)}
VGG_LAYERS = {
    16: "64 64 M 128 128 M 256 256 256 M 512 512 512 M 512 512 512",
    19: "64 64 M 128 128 M 256 256 256 256 M 512 512 512 512 M 512 512 512 512",
}
TIMM_TO_TRANSFORMERS = [
    (r"^conv1", "embedder.embedder.convolution"),
    (r"^bn1", "embedder.embedder.normalization"),
    (r"^layer(\d)", lambda match: f"encoder.stages.{int(match[1]) - 1}.layers"),
    (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
    (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
    (r"downsample.0", "shortcut.convolution"),
    (r"downsample.1", "shortcut.normalization"),
]


def hub_tensors(name):
    try:
        return {key: torch.tensor(value) for key, value in load_tensors(name).items() if "fc" not in key}
    except WeightsError:
        pytest.skip(f"{name} cannot be downloaded")


def torch_input():
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.tensor(IMAGE) * 0.5 + 0.5 - mean) / deviation).permute(0, 3, 1, 2)


def assert_same_maps(ours, theirs):
    for our_map, their_map in zip(ours, theirs, strict=True):
        expected = their_map.detach().permute(0, 2, 3, 1).numpy()
        np.testing.assert_allclose(our_map, expected, atol=1e-4 * np.abs(expected).max())


def torch_resnet(name):
    depths, bottleneck = RESNETS[name]
    config = transformers.ResNetConfig(
        depths=depths,
        layer_type="bottleneck" if bottleneck else "basic",
        hidden_sizes=[(256 if bottleneck else 64) * 2**stage for stage in range(4)],
    )
    state = hub_tensors(name)
    for pattern, replacement in TIMM_TO_TRANSFORMERS:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    network = transformers.ResNetModel(config).eval()
    network.load_state_dict(state)
    return network


def torch_vgg(depth):
    layers, channels = [], 3
    for layer in VGG_LAYERS[depth].split():
        if layer == "M":
            layers.append(torch.nn.MaxPool2d(2))
        else:
            layers += [torch.nn.Conv2d(channels, channels := int(layer), 3, padding=1), torch.nn.ReLU()]
            torch.nn.init.kaiming_normal_(layers[-2].weight)
    return torch.nn.ModuleDict({"features": torch.nn.Sequential(*layers)})


@pytest.fixture(scope="module")
def random_vgg19(tmp_path_factory):
    torch.manual_seed(0)
    network, folder = torch_vgg(19), tmp_path_factory.mktemp("vgg19")
    save_file(network.state_dict(), folder / "model.safetensors")
    return network, folder


@pytest.mark.parametrize("name", RESNETS)
def test_resnet_matches_pytorch(name):
    theirs = torch_resnet(name)(torch_input(), output_hidden_states=True).hidden_states[1:]
    assert_same_maps(jax.jit(ResNet(*RESNETS[name]).apply)(load_resnet(name), IMAGE), theirs)


def test_dilated_resnet_matches_pytorch_after_pspnets_surgery():
    name = "timm/resnet18.a1_in1k"
    network = torch_resnet(name)
    for stage, dilation in zip(network.encoder.stages[2:], (2, 4), strict=True):
        for conv in (module for module in stage.modules() if isinstance(module, torch.nn.Conv2d)):
            conv.stride = (1, 1)
            if conv.kernel_size == (3, 3):
                conv.dilation = conv.padding = (dilation, dilation)
    ours = jax.jit(ResNet(*RESNETS[name], dilated=True).apply)(load_resnet(name), IMAGE)
    assert [level.shape[1:3] for level in ours] == [(12, 9), (6, 5), (6, 5), (6, 5)]
    assert_same_maps(ours, network(torch_input(), output_hidden_states=True).hidden_states[1:])


def test_pretrained_vgg16_matches_pytorch():
    name, network = "timm/vgg16.tv_in1k", torch_vgg(16)
    network.load_state_dict(hub_tensors(name))
    theirs = [network.features[: relu + 1](torch_input()) for relu in (1, 6, 11, 18, 25)]
    assert_same_maps(jax.jit(VGG(16).apply)(load_vgg(name, 16), IMAGE), theirs)


def test_vgg19_from_a_folder_matches_pytorch(random_vgg19):
    network, folder = random_vgg19
    theirs = [network.features[: relu + 1](torch_input()) for relu in (1, 6, 11, 20, 29)]
    assert_same_maps(jax.jit(VGG(19).apply)(load_vgg(folder, 19), IMAGE), theirs)


def test_a_shortened_vgg_holds_no_layer_after_its_last_map(random_vgg19):
    expected = jax.eval_shape(VGG(19, 3).init, jax.random.key(0), IMAGE)
    assert list(expected["params"]) == ["conv1_1", "conv1_2", "conv2_1", "conv2_2", "conv3_1"]
    assert jax.tree.map(np.shape, load_vgg(random_vgg19[1], 19, 3)) == jax.tree.map(np.shape, expected)


def test_another_network_is_no_substitute(random_vgg19):
    folder = random_vgg19[1]
    with pytest.raises(WeightsError, match="VGG-16"):
        load_vgg(folder, 16, stages=1)
    with pytest.raises(WeightsError, match="ResNet"):
        load_resnet(folder)


def test_vgg16_is_no_substitute_for_vgg19(tmp_path):
    save_file(torch_vgg(16).state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(WeightsError, match="VGG-19"):
        load_vgg(tmp_path, 19)


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(WeightsError):
        load_resnet(tmp_path)
