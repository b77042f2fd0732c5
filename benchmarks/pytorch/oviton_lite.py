"""The bundled appearance generator, with its discriminator."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.oviton import (
    BODY_PARTS,
    CLASSES,
    MultiScaleDiscriminator,
    Stage,
    enlarging,
    generator_names,
    one_hot,
    region_means,
    spread,
)


def _norm(x: Tensor) -> Tensor:
    return x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def _blurred(x: Tensor) -> Tensor:
    taps = x.new_tensor([0.25, 0.5, 0.25])
    return functional.conv2d(x, taps.outer(taps).repeat(x.shape[1], 1, 1, 1), padding=1, groups=x.shape[1])


def _reflected(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


class LiteGenerator(nn.Module):
    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: int, noise: int) -> None:
        super().__init__()
        self.first = _reflected(inputs, widths[0])
        self.down = nn.ModuleList(nn.Conv2d(*pair, 3, stride=2, padding=1) for pair in pairwise(widths))
        self.blocks = nn.ModuleList(_reflected(widths[-1], widths[-1]) for _ in range(2 * blocks))
        self.up = nn.ModuleList(enlarging(wide + noise, narrow, bias=True) for wide, narrow in pairwise(widths[::-1]))
        self.last = _reflected(widths[0], outputs)
        self.flax_names = generator_names(len(widths) - 1, blocks)

    def forward(self, x: Tensor, noises: Sequence[Tensor]) -> Tensor:
        """`noises` join the enlargements, coarsest first."""
        skips = [_norm(self.first(x)).relu_()]
        for down in self.down:
            skips.append(_norm(down(skips[-1])).relu_())
        x = skips.pop()
        for at in range(0, len(self.blocks), 2):
            x = x + _norm(self.blocks[at + 1](_norm(self.blocks[at](x)).relu_()))
        for up, noise in zip(self.up, noises, strict=True):
            x = up(torch.cat([x, noise.expand(len(x), -1, -1, -1)], 1))
            x = (_norm(_blurred(x)) + skips.pop()).relu_()
        return self.last(x)


class LiteStage(Stage):
    """Takes the Flax network's fields. The generator paints only departures from the mean colour of some classes."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__()
        self.cell, inputs = fields["cell"], CLASSES + fields["code_depth"] + BODY_PARTS
        self.generator = LiteGenerator(inputs, 3 * self.cell**2, fields["widths"], fields["blocks"], fields["noise"])
        self.discriminator = MultiScaleDiscriminator(CLASSES + 3, fields["discriminator_widths"])

    def generator_input(self, layout: Tensor, codes: Tensor, body: Tensor) -> Tensor:
        regions, parts = (functional.avg_pool2d(x, self.cell) for x in (one_hot(layout), one_hot(body, BODY_PARTS)))
        return torch.cat([regions, spread(codes, regions), parts], 1)

    def paint(self, x: Tensor, noises: Sequence[Tensor], regions: Tensor, codes: Tensor, painted: Tensor) -> Tensor:
        """`painted` is 1 for each class that the generator paints."""
        cells = self.generator(x, noises).unflatten(1, (-1, 3)).transpose(1, 2).flatten(1, 2)
        departures = _blurred(functional.pixel_shuffle(cells, self.cell))
        offsets = codes[..., :3] - painted[:, None] * region_means(departures, regions)
        return spread(offsets, regions) + spread(painted[:, None], regions) * departures
