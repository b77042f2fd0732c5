"""VGG-16 and VGG-19 (Simonyan and Zisserman 2015) as feature extractors for perceptual losses."""

from dataclasses import dataclass
from typing import cast

import flax.linen as nn
import jax

from ovton_jax.labels import Tree
from ovton_jax.models.convolution import Conv
from ovton_jax.models.layers import imagenet_normalise, max_pool, resize, segment

_WIDTHS = (64, 128, 256, 512, 512)
_CONVS_PER_STAGE = {16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(nn.Module):
    """relu1_1 to relu{stages}_1, at strides 1, 2, 4, 8 and 16. No layer after the last of them exists."""

    depth: int
    stages: int = 5

    @nn.compact
    @segment
    def __call__(self, image: jax.Array) -> list[jax.Array]:
        def layer(x: jax.Array, stage: int, index: int) -> jax.Array:
            conv = Conv(
                _WIDTHS[stage], bias=True, kernel_init=nn.initializers.he_normal(), name=f"conv{stage + 1}_{index + 1}"
            )
            return nn.relu(conv(x))

        maps = [layer(imagenet_normalise(image), 0, 0)]
        for stage in range(1, self.stages):
            x = maps[-1]
            for index in range(1, _CONVS_PER_STAGE[self.depth][stage - 1]):
                x = layer(x, stage - 1, index)
            maps.append(layer(max_pool(x), stage, 0))
        return maps


@dataclass(frozen=True, kw_only=True)
class Perception:
    """A config's `perceptual` section: which of VGG's maps a loss compares, and their weights."""

    model: str
    depth: int
    weights: tuple[float, ...]  # of relu1_1, relu2_1 and so on
    shrink: int  # of the picture, before VGG sees it
    pixels: float = 0.0  # the weight of the picture itself, as one more map
    power: float = 1.0  # to which O-VITON's feature loss is raised

    @property
    def map_weights(self) -> tuple[float, ...]:
        return (self.pixels, *self.weights)

    def maps(self, variables: Tree, image: jax.Array) -> list[jax.Array]:
        """The picture, then VGG's maps."""
        if not self.weights:
            return [image]
        small = resize(image, tuple(side // self.shrink for side in image.shape[1:3]))
        return [image, *cast(list, VGG(self.depth, len(self.weights)).apply(variables, small))]
