"""ResNet (He et al. 2016) without its classifier, laid out like timm's and torchvision's checkpoints."""

import flax.linen as nn
import jax

from ovton_jax.models.convolution import LecunConv
from ovton_jax.models.layers import imagenet_normalise, segment


def _conv_norm(x: jax.Array, name: str, width: int, kernel: int, stride: int = 1, dilation: int = 1) -> jax.Array:
    """The statistics stay frozen: fine-tuning batches are too small to estimate them."""
    x = LecunConv(width, kernel, stride, dilation=dilation, name=f"conv{name}")(x)
    return nn.BatchNorm(use_running_average=True, epsilon=1e-5, name=f"bn{name}")(x)


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions, or a bottleneck that puts out four times `width` channels."""

    width: int
    bottleneck: bool
    stride: int
    dilation: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.bottleneck:
            y = nn.relu(_conv_norm(x, "1", self.width, 1))
            y = nn.relu(_conv_norm(y, "2", self.width, 3, self.stride, self.dilation))
            y = _conv_norm(y, "3", 4 * self.width, 1)
        else:
            y = nn.relu(_conv_norm(x, "1", self.width, 3, self.stride, self.dilation))
            y = _conv_norm(y, "2", self.width, 3, 1, self.dilation)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = _conv_norm(x, "_shortcut", y.shape[-1], 1, self.stride)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Maps at strides 4, 8, 16 and 32, sizes rounded up. `dilated` keeps the last two at 8, as PSPNet does.

    ResNet-18 is `ResNet((2, 2, 2, 2), False)` and ResNet-50 is `ResNet((3, 4, 6, 3), True)`.
    """

    depths: tuple[int, ...]
    bottleneck: bool
    width: int = 64
    dilated: bool = False

    @nn.compact
    def __call__(self, image: jax.Array) -> list[jax.Array]:
        x = nn.relu(_conv_norm(imagenet_normalise(image), "1", self.width, 7, 2))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        maps = []
        for stage in range(len(self.depths)):
            maps.append(x := self._stage(x, stage))
        return maps

    @segment
    def _stage(self, x: jax.Array, stage: int) -> jax.Array:
        strides, dilations = ((1, 2, 1, 1), (1, 1, 2, 4)) if self.dilated else ((1, 2, 2, 2), (1, 1, 1, 1))
        for block in range(self.depths[stage]):
            x = ResidualBlock(
                self.width * 2**stage,
                self.bottleneck,
                strides[stage] if block == 0 else 1,
                dilations[stage],
                name=f"layer{stage + 1}_{block}",
            )(x)
        return x
