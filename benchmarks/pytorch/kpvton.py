"""KP-VTON's keypoint module, warp and try-on module."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.weights import Layers, named_layers, nested

LANDMARK_COUNTS = (25, 33, 15)  # of a short-sleeved top, a long-sleeved one and a vest


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, mode: str = "reflect") -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False, padding_mode=mode)  # type: ignore[arg-type]
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _blocks(inputs: int, outputs: int, count: int) -> nn.Sequential:
    return nn.Sequential(_block(inputs, outputs), *(_block(outputs, outputs) for _ in range(count - 1)))


def _block_layers(blocks: nn.Module) -> Layers:
    count = sum(isinstance(layer, nn.Conv2d) for layer in blocks.modules())
    return named_layers(blocks, (f"ConvBlock_{at}/{kind}_0" for at in range(count) for kind in ("Conv", "BatchNorm")))


def _parts(body: Tensor) -> Tensor:
    return body[:, None] / 12 - 1


class KeypointModule(nn.Module):
    def __init__(self, size: Sequence[int], width: int = 64, features: int = 256) -> None:
        super().__init__()
        widths = pairwise([1, *(width * multiple for multiple in (1, 2, 4, 8, 8, 8, 8, 4, 2, 1))])
        strides = (2, 2, 2, 2, 1, 1, 2, 2, 1, 1)
        self.blocks = nn.Sequential(
            *(_block(*pair, 2 + stride, stride, "zeros") for pair, stride in zip(widths, strides, strict=True))
        )
        self.person = nn.Linear(width * (size[0] // 64) * (size[1] // 64), features)
        self.garments = nn.ModuleList(nn.Linear(2 * count, features) for count in LANDMARK_COUNTS)
        self.heads = nn.ModuleList(nn.Linear(features, 2 * count) for count in LANDMARK_COUNTS)

    def flax_layers(self) -> Layers:
        dense = [self.person, *(layer for pair in zip(self.garments, self.heads, strict=True) for layer in pair)]
        return _block_layers(self.blocks) | {f"Dense_{index}": layer for index, layer in enumerate(dense)}

    def forward(self, body: Tensor, flat: Tensor, kind: int) -> Tensor:
        """Landmarks of one kind of top, in [-1, 1]."""
        person = self.person(self.blocks(_parts(body)).permute(0, 2, 3, 1).flatten(1))
        garment = self.garments[kind](flat[:, : LANDMARK_COUNTS[kind]].flatten(1))
        return self.heads[kind](person * garment).unflatten(1, (-1, 2))


def tps_warp(picture: Tensor, on_picture: Tensor, wanted: Tensor, smoothing: float) -> Tensor:
    """Moves the points `on_picture` to `wanted`, both in pixels. `smoothing` is in units of the latter's radius."""
    height, width = picture.shape[2:]
    across, down = (torch.arange(side, device=picture.device) + 0.5 for side in (width, height))
    pixels = torch.stack(torch.meshgrid(across, down, indexing="xy"), -1).flatten(0, 1)
    centre = wanted.mean(1, keepdim=True)
    radius = (wanted - centre).square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt()
    controls, pixels = (wanted - centre) / radius, (pixels - centre) / radius

    def basis(points: Tensor) -> Tensor:
        squared = (points[..., :1] - controls[:, None, :, 0]).square() + (
            points[..., 1:] - controls[:, None, :, 1]
        ) ** 2
        bending = 0.5 * squared * squared.clamp(min=1e-12).log()
        return torch.cat([bending, points, torch.ones_like(points[..., :1])], 2)

    count = controls.shape[1]
    upper = basis(controls) + smoothing * torch.eye(count, count + 3, device=picture.device)
    system = torch.cat([upper, functional.pad(upper[..., count:].mT, (0, 3))], 1)
    solution = torch.linalg.solve(system, functional.pad(on_picture, (0, 0, 0, 3)))
    grid = basis(pixels) @ (solution * solution.new_tensor([2 / width, 2 / height])) - 1
    return functional.grid_sample(picture, grid.unflatten(1, (height, width)), "bilinear", "border", False)


class AttentionGate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.skip, self.gate, self.logit = (
            nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
            for inputs, outputs in ((width, width // 2), (width, width // 2), (width // 2, 1))
        )
        self.flax_names = [f"{kind}_{at}" for at in range(3) for kind in ("Dense", "BatchNorm")]

    def forward(self, skip: Tensor, gate: Tensor) -> Tensor:
        return skip * self.logit((self.skip(skip) + self.gate(gate)).relu_()).sigmoid()


class TryOnModule(nn.Module):
    """An Attention U-Net. As in ours, each level on the way up narrows before it enlarges."""

    def __init__(self, widths: Sequence[int] = (64, 128, 256, 512, 1024), depth: int = 2) -> None:
        super().__init__()
        rising = list(pairwise(widths[::-1]))
        self.down = nn.ModuleList(_blocks(*pair, depth) for pair in pairwise([7, *widths]))
        self.narrow = nn.ModuleList(_block(*pair) for pair in rising)
        self.gates = nn.ModuleList(AttentionGate(width) for _, width in rising)
        self.up = nn.ModuleList(_blocks(2 * width, width, depth) for _, width in rising)
        self.last = nn.Conv2d(widths[0], 4, 1)

    def flax_layers(self) -> Layers:
        blocks = nn.ModuleList(
            [*self.down, *(part for pair in zip(self.narrow, self.up, strict=True) for part in pair)]
        )
        gates = nested({f"AttentionGate_{at}": named_layers(gate) for at, gate in enumerate(self.gates)})
        return nested({"AttentionUNet_0": _block_layers(blocks) | gates}) | {"Dense_0": self.last}

    def forward(self, body: Tensor, reserved: Tensor, garment: Tensor, outline: Tensor) -> tuple[Tensor, ...]:
        """The composed picture, the rendered one, and the mask between that and the garment."""
        skips = [self.down[0](torch.cat([_parts(body), reserved, garment * outline[:, None]], 1))]
        for blocks in self.down[1:]:
            skips.append(blocks(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for narrow, gate, blocks in zip(self.narrow, self.gates, self.up, strict=True):
            x = functional.interpolate(narrow(x), scale_factor=2, mode="bilinear")
            x = blocks(torch.cat([gate(skips.pop(), x), x], 1))
        x = self.last(x)
        rendered, mask = x[:, :3].tanh(), x[:, 3:].clamp(0, 1)
        return torch.lerp(rendered.float(), garment, mask.float()), rendered, mask[:, 0]
