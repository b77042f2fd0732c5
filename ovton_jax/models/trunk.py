"""The feature pyramid under the parser, body, detector and landmark networks."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.models.layers import ConvBlock, resize
from ovton_jax.models.resnet import ResNet

RESNET_NAME = "resnet"  # where pretrained variables go
FROZEN = "frozen_features"
_RESNETS = {  # depths, bottleneck
    "resnet10": ((1, 1, 1, 1), False),
    "resnet18": ((2, 2, 2, 2), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
}


class Trunk(nn.Module):
    """Maps at strides 4, 8, 16 and 32 (rounded up), or 4, 8, 8 and 8 from a dilated ResNet.

    `kind` is "resnet10", "resnet18", "resnet50", "resnet101" or "frozen_features". The last adapts `features`, a
    frozen backbone's map at stride 16, and takes edges from a small stem on the picture. Its maps have 1, 2, 4 and 4
    times `width` channels, and it has no stride 32 when `dilated`.
    """

    kind: str
    width: int = 64
    dilated: bool = False

    @nn.compact
    def __call__(
        self, image: jax.Array, features: jax.Array | None = None, *, train: bool = False, rows: jax.Array | None = None
    ) -> list[jax.Array]:
        if self.kind != FROZEN:
            depths, bottleneck = _RESNETS[self.kind]
            return ResNet(depths, bottleneck, self.width, self.dilated, name=RESNET_NAME)(image)
        assert features is not None
        stride4 = ConvBlock(self.width, 6, 4)(image, train, rows)
        stride4 = ConvBlock(self.width)(stride4, train, rows)
        stride16 = ConvBlock(4 * self.width, 1)(features.astype(jnp.float32), train, rows)
        stride16 += ConvBlock(4 * self.width)(stride16, train, rows)
        stride8 = ConvBlock(2 * self.width, stride=2)(stride4, train, rows)
        stride8 += resize(nn.Dense(2 * self.width)(stride16), stride8.shape[1:3])
        last = stride16 if self.dilated else ConvBlock(4 * self.width, stride=2)(stride16, train, rows)
        return [stride4, stride8, stride16, last]
