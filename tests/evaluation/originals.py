"""What torchvision, pytorch-fid and lpips make of two pictures, for `test_features.py`.

They need a torchvision built for the installed PyTorch, which the `dev` extra leaves out. With them installed,
`python -m tests.evaluation.originals` records their outputs anew.
"""

import json
from pathlib import Path
from unittest import mock

import skimage.data
import torch
from safetensors.torch import load_file

from ovton_jax.evaluation.settings import Settings
from ovton_jax.weights.hub import find_file

RECORD = Path(__file__).with_suffix(".json")
EVERY = 32  # of the features and logits, so that the record stays small
PICTURE = skimage.data.astronaut()[:, 64:448]
PAIR = PICTURE[:384:6, ::8], PICTURE[3:387:6, 3::8]


def hub_state(name):
    return load_file(find_file(name, "model.safetensors"))


def in_the_shape_of_2015(state):
    """Later weights with the 2015 file's tensor names and 1,008 classes."""
    state = {name: tensor for name, tensor in state.items() if not name.startswith("AuxLogits")}
    return state | {name: torch.cat([state[name], state[name][:8]]) for name in ("fc.weight", "fc.bias")}


def as_tensor(picture):
    return torch.tensor(picture).permute(2, 0, 1)[None] / 255


@torch.no_grad()
def record():
    import lpips
    import torchvision
    from pytorch_fid import inception

    state = hub_state(Settings.inception)
    state_of_2015 = in_the_shape_of_2015(state)
    with mock.patch.object(inception, "load_state_dict_from_url", return_value=state_of_2015):
        [features] = inception.InceptionV3().eval()(as_tensor(PICTURE))
    classifier = torchvision.models.inception_v3(init_weights=False).eval()
    classifier.load_state_dict(state, strict=False)  # the hub's file has no auxiliary head
    logits = classifier(torch.nn.functional.interpolate(as_tensor(PICTURE), 299, mode="bilinear") * 2 - 1)

    vgg = torchvision.models.vgg16()
    vgg.load_state_dict(hub_state(Settings.vgg), strict=False)  # timm names its classifier differently
    with mock.patch.object(torchvision.models, "vgg16", return_value=vgg):
        distance = lpips.LPIPS(net="vgg")(*map(as_tensor, PAIR), normalize=True)
    outputs = {"pytorch-fid": features, "torchvision": logits, "lpips": distance}
    lines = (
        f'"{name}": {json.dumps(each.flatten()[::EVERY].double().round(decimals=6).tolist())}'
        for name, each in outputs.items()
    )
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
