"""O-VITON's networks, as the paper and pix2pixHD give them. A bias in front of a norm would cancel, and is left out."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.weights import Layers, named_layers, nested

CLASSES, BODY_PARTS, CODE_GRID = 20, 25, (8, 4)
ENCODER_WIDTHS, WIDTHS, DISCRIMINATOR_WIDTHS = (16, 32, 64, 128, 256), (64, 128, 256, 512, 1024), (64, 128, 256, 512)


def one_hot(labels: Tensor, count: int = CLASSES) -> Tensor:
    return functional.one_hot(labels.long(), count).permute(0, 3, 1, 2).float()


def region_means(features: Tensor, regions: Tensor) -> Tensor:
    return regions.flatten(2) @ features.flatten(2).mT / regions.sum((2, 3)).clamp(min=1)[..., None]


def spread(codes: Tensor, regions: Tensor) -> Tensor:
    """Each pixel's code."""
    return (regions.flatten(2).mT @ codes).mT.unflatten(2, regions.shape[2:])


def _reflected(inputs: int, outputs: int, kernel: int, bias: bool = False) -> list[nn.Module]:
    return [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel, bias=bias)]


def _norm_relu(width: int) -> list[nn.Module]:
    return [nn.InstanceNorm2d(width), nn.ReLU(inplace=True)]


def enlarging(inputs: int, outputs: int, *, bias: bool) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 3, stride=2, padding=1, output_padding=1, bias=bias)


def generator_names(levels: int, blocks: int) -> list[str]:
    return [
        "first",
        *(f"down{level}" for level in range(levels)),
        *(f"block{block}{part}" for block in range(blocks) for part in "ab"),
        *(f"up{level}" for level in reversed(range(levels))),
        "last",
    ]


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_reflected(width, width, 3), *_norm_relu(width), *_reflected(width, width, 3), nn.InstanceNorm2d(width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class GlobalGenerator(nn.Sequential):
    """pix2pixHD's, without its last activation. With no blocks, it is that paper's encoder."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: int) -> None:
        layers = [*_reflected(inputs, widths[0], 7), *_norm_relu(widths[0])]
        for narrow, wide in pairwise(widths):
            layers += [nn.Conv2d(narrow, wide, 3, stride=2, padding=1, bias=False), *_norm_relu(wide)]
        layers += [ResidualBlock(widths[-1]) for _ in range(blocks)]
        for wide, narrow in pairwise(widths[::-1]):
            layers += [enlarging(wide, narrow, bias=False), *_norm_relu(narrow)]
        super().__init__(*layers, *_reflected(widths[0], outputs, 7, bias=True))
        self.flax_names = generator_names(len(widths) - 1, blocks)


class PatchGAN(nn.Sequential):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        layers = [nn.Conv2d(inputs, widths[0], 4, stride=2, padding=2), nn.LeakyReLU(0.2, inplace=True)]
        strides = [2] * (len(widths) - 2) + [1]
        for (narrow, wide), stride in zip(pairwise(widths), strides, strict=True):
            convolution = nn.Conv2d(narrow, wide, 4, stride, 2, bias=False)
            layers += [convolution, nn.InstanceNorm2d(wide), nn.LeakyReLU(0.2, inplace=True)]
        super().__init__(*layers, nn.Conv2d(widths[-1], 1, 4, padding=2))


class MultiScaleDiscriminator(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int], scales: int = 2) -> None:
        super().__init__()
        self.scales = nn.ModuleList(PatchGAN(inputs, widths) for _ in range(scales))
        self.halve = nn.AvgPool2d(3, stride=2, padding=1, count_include_pad=False)
        self.flax_names = [f"scale{at}_{layer}" for at in range(scales) for layer in (*range(len(widths)), "score")]

    def forward(self, x: Tensor) -> list[Tensor]:
        """Finest first."""
        scores = [self.scales[0](x)]
        for patch_gan in self.scales[1:]:
            x = self.halve(x)
            scores.append(patch_gan(x))
        return scores


class Stage(nn.Module):
    def flax_layers(self) -> Layers:
        return nested({name: named_layers(part) for name, part in self.named_children()})


def sizes(fields: dict) -> dict:
    """Those of a Flax network's fields that a stage here takes."""
    return {name: fields[name] for name in ("encoder_widths", "widths", "discriminator_widths", "blocks")}


class ShapeStage(Stage):
    def __init__(
        self,
        encoder_widths: Sequence[int] = ENCODER_WIDTHS,
        widths: Sequence[int] = WIDTHS,
        discriminator_widths: Sequence[int] = DISCRIMINATOR_WIDTHS,
        blocks: int = 9,
    ) -> None:
        super().__init__()
        body, depth = BODY_PARTS + 2, 10
        self.encoder = GlobalGenerator(1, depth, encoder_widths, blocks=0)
        self.generator = GlobalGenerator(body + CLASSES * depth, CLASSES, widths, blocks)
        self.discriminator = MultiScaleDiscriminator(body + CLASSES, discriminator_widths)

    def body_model(self, body: Tensor, uv: Tensor) -> Tensor:
        return torch.cat([one_hot(body, BODY_PARTS), uv], 1)

    def encode(self, masks: Tensor) -> Tensor:
        """(batch, classes, height, width) masks in [0, 1] to (batch, classes, depth, 8, 4) codes."""
        features = self.encoder(masks.flatten(0, 1)[:, None]).tanh()
        return functional.adaptive_avg_pool2d(features, CODE_GRID).unflatten(0, masks.shape[:2])

    def generate(self, body_model: Tensor, codes: Tensor) -> Tensor:
        """The layout's logits."""
        enlarged = functional.interpolate(codes.flatten(1, 2), body_model.shape[2:], mode="nearest")
        return self.generator(torch.cat([body_model, enlarged], 1))

    def judge(self, body_model: Tensor, layout: Tensor) -> list[Tensor]:
        return self.discriminator(torch.cat([body_model, layout], 1))


class AppearanceStage(Stage):
    def __init__(
        self,
        encoder_widths: Sequence[int] = ENCODER_WIDTHS,
        widths: Sequence[int] = WIDTHS,
        discriminator_widths: Sequence[int] = DISCRIMINATOR_WIDTHS,
        blocks: int = 9,
    ) -> None:
        super().__init__()
        depth = 30
        self.encoder = GlobalGenerator(3 + CLASSES, depth, encoder_widths, blocks=0)
        self.generator = GlobalGenerator(CLASSES + depth, 3, widths, blocks)
        self.discriminator = MultiScaleDiscriminator(CLASSES + 3, discriminator_widths)

    def encode(self, image: Tensor, layout: Tensor) -> Tensor:
        """The mean feature of each region, as (batch, classes, depth). An absent class gets zeros."""
        regions = one_hot(layout)
        return region_means(self.encoder(torch.cat([image, regions], 1)).tanh(), regions)

    def generate(self, layout: Tensor, codes: Tensor) -> Tensor:
        regions = one_hot(layout)
        return self.generator(torch.cat([regions, spread(codes, regions)], 1)).tanh()

    def judge(self, layout: Tensor, image: Tensor) -> list[Tensor]:
        return self.discriminator(torch.cat([one_hot(layout), image], 1))
