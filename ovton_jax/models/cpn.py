"""The Cascaded Pyramid Network (Chen et al. 2018): a heatmap for each landmark of a garment of known category."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.geometry.heatmaps import heatmap_peaks
from ovton_jax.labels import CATEGORIES, LANDMARK_COUNT, MAX_LANDMARKS, Tree
from ovton_jax.models.layers import ConvBlock, resize
from ovton_jax.models.trunk import Trunk

CROP_MARGIN = 0.12  # around a garment's box, as `Frame.around` takes it
_TRUNK_STRIDES = (4, 8, 16, 32)
# Each category's channels among the 294. Padding repeats its last one.
_CHANNELS = np.array(
    [category.offset + np.minimum(np.arange(MAX_LANDMARKS), len(category.landmarks) - 1) for category in CATEGORIES]
)
# One id for the channels that mean the same place, such as the left end of the hem on each of the four tops.
_NAMESAKES = np.unique(
    [f"{category.parse.name} {name}" for category in CATEGORIES for name in category.landmarks], return_inverse=True
)[1]


class Heatmaps(NamedTuple):
    """Each is (batch, MAX_LANDMARKS, rows, columns). Channels past the category's count only pad."""

    levels: dict[int, jax.Array]  # GlobalNet's, by stride
    refined: jax.Array  # RefineNet's, at the finest of those strides


class LandmarkHead(nn.Module):
    """A 1x1 convolution to all 294 landmarks, of which only each row's category is computed.

    A channel's kernel is its own plus one that it shares with its namesakes, so rare categories learn from common ones.
    """

    @nn.compact
    def __call__(self, x: jax.Array, category: jax.Array) -> jax.Array:
        own = self.param("own", nn.initializers.zeros, (LANDMARK_COUNT, x.shape[-1]))
        shared = self.param("shared", nn.initializers.normal(0.01), (_NAMESAKES.max() + 1, x.shape[-1]))
        kernels = (own + jnp.take(shared, _NAMESAKES, 0))[_CHANNELS][category]
        return jnp.einsum("bkc,bhwc->bkhw", kernels, x)


class Bottleneck(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, rows: jax.Array | None) -> jax.Array:
        y = ConvBlock(self.width // 2, 1)(x, train, rows)
        y = ConvBlock(self.width // 2)(y, train, rows)
        y = ConvBlock(self.width, 1, relu=False)(y, train, rows)
        return nn.relu(y + (x if x.shape[-1] == self.width else ConvBlock(self.width, 1, relu=False)(x, train, rows)))


class GlobalNet(nn.Module):
    """A feature pyramid with a 1x1 convolution before each sum (section 3.1). Maps go from fine to coarse."""

    width: int

    @nn.compact
    def __call__(self, maps: list[jax.Array], train: bool, rows: jax.Array | None) -> list[jax.Array]:
        levels = [ConvBlock(self.width, 1)(x, train, rows) for x in maps]
        for index in reversed(range(len(levels) - 1)):
            coarser = ConvBlock(self.width, 1, relu=False)(levels[index + 1], train, rows)
            levels[index] += resize(coarser, levels[index].shape[1:3])
        return levels


class RefineNet(nn.Module):
    """Joins all levels at the finest, with one more bottleneck for each coarser level (section 3.2)."""

    width: int

    @nn.compact
    def __call__(self, levels: list[jax.Array], train: bool, rows: jax.Array | None) -> jax.Array:
        refined = []
        for depth, x in enumerate(levels):
            for _ in range(depth):
                x = Bottleneck(self.width)(x, train, rows)
            refined.append(resize(x, levels[0].shape[1:3]))
        return Bottleneck(self.width)(jnp.concatenate(refined, -1), train, rows)


class CPN(nn.Module):
    """The defaults are the paper's. `category` holds an index in CATEGORIES for each row."""

    trunk: str = "resnet50"
    trunk_width: int = 64
    width: int = 256
    stride: int = 4  # of the finest heatmaps
    softmax: bool = False  # whether heatmaps are logits over their cells, rather than bells of height 1

    @nn.compact
    def __call__(
        self,
        image: jax.Array,
        features: jax.Array | None,
        category: jax.Array,
        *,
        train: bool = False,
        rows: jax.Array | None = None,
    ) -> Heatmaps:
        finest = _TRUNK_STRIDES.index(self.stride)
        maps = Trunk(self.trunk, self.trunk_width)(image, features, train=train, rows=rows)
        levels = GlobalNet(self.width)(maps[finest:], train, rows)
        return Heatmaps(
            levels={
                stride: LandmarkHead()(ConvBlock(self.width, 1)(x, train, rows), category)
                for stride, x in zip(_TRUNK_STRIDES[finest:], levels, strict=True)
            },
            refined=LandmarkHead()(RefineNet(self.width)(levels, train, rows), category),
        )

    def peaks(self, heatmaps: Heatmaps) -> tuple[jax.Array, jax.Array]:
        """The refined heatmaps' points, and their confidences."""
        heat = nn.softmax(heatmaps.refined, (-2, -1)) if self.softmax else nn.relu(heatmaps.refined)
        return heatmap_peaks(heat, self.stride)


def locate_landmarks(
    network: CPN, variables: Tree, image: jax.Array, features: jax.Array | None, category: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Points (batch, MAX_LANDMARKS, 2) in the picture's pixels, and a confidence in [0, 1] for each.

    A category's own landmarks come first. To jit it, hold `network` static.
    """
    heatmaps: Tree = network.apply(variables, image, features, category)
    return network.peaks(heatmaps)
