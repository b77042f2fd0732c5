"""VGG-16 and VGG-19, as far as a perceptual loss reads them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.weights import Layers, named_layers

_WIDTHS = (64, 128, 256, 512, 512)
_CONVOLUTIONS = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class Perception(nn.Module):
    """Takes a config's `perceptual` section. It gives the maps that have a weight: the picture, relu1_1 and so on."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.shrink, self.with_picture = config["shrink"], bool(config.get("pixels"))
        self.weights = [config["pixels"], *config["weights"]] if self.with_picture else list(config["weights"])
        self.slices, self.flax_names = nn.ModuleList(), []
        inputs, pending = 3, list[nn.Module]()
        for stage in range(len(config["weights"])):
            for index in range(_CONVOLUTIONS[config["depth"]][stage]):
                pending += [nn.Conv2d(inputs, _WIDTHS[stage], 3, padding=1), nn.ReLU(inplace=True)]
                inputs = _WIDTHS[stage]
                if index == 0:
                    self.slices.append(nn.Sequential(*pending))
                    pending = []
                self.flax_names.append(f"conv{stage + 1}_{index + 1}")
            pending.append(nn.MaxPool2d(2))
        del self.flax_names[self.flax_names.index(f"conv{len(self.slices)}_1") + 1 :]

    def flax_layers(self) -> Layers:
        return named_layers(self)

    def forward(self, picture: Tensor) -> list[Tensor]:
        x = picture
        if self.shrink > 1:
            x = functional.interpolate(x, scale_factor=1 / self.shrink, mode="bilinear")
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=x.device)[..., None, None]
        x, maps = ((x + 1) / 2 - mean) / deviation, [picture] if self.with_picture else []
        for layers in self.slices:
            x = layers(x)
            maps.append(x)
        return maps
