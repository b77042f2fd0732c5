"""RetinaNet (Lin et al. 2017): finds garments and tells their DeepFashion2 category."""

import math
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.geometry.boxes import anchor_grid, decode_boxes, non_maximum_suppression
from ovton_jax.labels import CATEGORIES, Tree
from ovton_jax.models.convolution import LecunConv
from ovton_jax.models.layers import resize
from ovton_jax.models.trunk import Trunk

PRIOR = 0.01  # every score at the start, so that the background does not swamp the first steps (section 4.1)
_conv = partial(LecunConv, bias=True)


class AnchorOutputs(NamedTuple):
    logits: jax.Array  # (batch, anchors, categories)
    offsets: jax.Array  # (batch, anchors, 4)
    anchors: jax.Array  # (anchors, 4), in pixels


class Detections(NamedTuple):
    """Best first. Unused places have scores of 0."""

    boxes: jax.Array  # (batch, count, 4), in pixels
    scores: jax.Array  # (batch, count, categories), each in [0, 1]
    categories: jax.Array  # (batch, count): the best score's index in CATEGORIES


class FeaturePyramid(nn.Module):
    """P`first` to P`last` from a trunk's C2 to C5, where level n has stride 2**n."""

    width: int
    first: int
    last: int

    @nn.compact
    def __call__(self, maps: list[jax.Array]) -> list[jax.Array]:
        merged = [_conv(self.width, 1)(level) for level in maps[self.first - 2 :]]
        for index in reversed(range(len(merged) - 1)):
            merged[index] += resize(merged[index + 1], merged[index].shape[1:3])
        levels = [_conv(self.width)(level) for level in merged]
        for level in range(6, self.last + 1):
            levels.append(_conv(self.width, stride=2)(maps[-1] if level == 6 else nn.relu(levels[-1])))
        return levels


class Tower(nn.Module):
    """`outputs` values for each anchor of one level. All levels share one tower."""

    depth: int
    anchors: int
    outputs: int
    bias: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(self.depth):
            x = nn.relu(_conv(x.shape[-1])(x))
        kernel, bias = nn.initializers.normal(0.01), nn.initializers.constant(self.bias)
        x = _conv(self.anchors * self.outputs, kernel_init=kernel, bias_init=bias)(x)
        return x.reshape(len(x), -1, self.outputs)


class RetinaNet(nn.Module):
    """The defaults are the paper's."""

    trunk: str = "resnet50"
    trunk_width: int = 64
    width: int = 256
    tower_depth: int = 4
    first_level: int = 3
    last_level: int = 7
    anchor_sides: tuple[float, ...] = (4, 4 * 2 ** (1 / 3), 4 * 2 ** (2 / 3))  # in strides
    anchor_ratios: tuple[float, ...] = (0.5, 1, 2)

    @nn.compact
    def __call__(
        self, image: jax.Array, features: jax.Array | None = None, *, train: bool = False, rows: jax.Array | None = None
    ) -> AnchorOutputs:
        maps = Trunk(self.trunk, self.trunk_width)(image, features, train=train, rows=rows)
        levels = FeaturePyramid(self.width, self.first_level, self.last_level)(maps)
        per_cell = len(self.anchor_sides) * len(self.anchor_ratios)
        classify = Tower(self.tower_depth, per_cell, len(CATEGORIES), math.log(PRIOR / (1 - PRIOR)), name="classify")
        regress = Tower(self.tower_depth, per_cell, 4, name="regress")
        anchors = [
            anchor_grid(x.shape[1:3], 2**level, self.anchor_sides, self.anchor_ratios)
            for level, x in enumerate(levels, self.first_level)
        ]
        return AnchorOutputs(
            logits=jnp.concatenate([classify(x) for x in levels], 1),
            offsets=jnp.concatenate([regress(x) for x in levels], 1),
            anchors=jnp.concatenate(anchors),
        )


def best_detections(outputs: AnchorOutputs, count: int) -> Detections:
    """Suppression runs across categories: a garment is one detection, with a score for each thing it could be."""

    def one_picture(logits: jax.Array, offsets: jax.Array) -> Detections:
        boxes, scores = decode_boxes(offsets, outputs.anchors), nn.sigmoid(logits)
        kept, exists = non_maximum_suppression(boxes, scores.max(-1), count, max_overlap=0.5)
        return Detections(boxes[kept], scores[kept] * exists[:, None], scores[kept].argmax(-1))

    return jax.vmap(one_picture)(outputs.logits, outputs.offsets)


def detect_garments(
    network: RetinaNet, variables: Tree, image: jax.Array, features: jax.Array | None = None, count: int = 4
) -> Detections:
    """The `count` likeliest garments in each picture. To jit it, hold `network` and `count` static."""
    outputs: Tree = network.apply(variables, image, features)
    return best_detections(outputs, count)
