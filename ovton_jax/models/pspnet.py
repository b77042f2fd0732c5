"""PSPNet (Zhao et al., 2017), as the human parser and as the body-part network."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import BODY_PART_COUNT, JOINTS, Parse
from ovton_jax.models.layers import ConvBlock, resize
from ovton_jax.models.trunk import Trunk

_BINS = (1, 2, 3, 6)


def adaptive_average_pool(x: jax.Array, bins: int) -> jax.Array:
    """Means over a grid of `bins` by `bins` cells, cut as PyTorch cuts them."""

    def matrix(length: int) -> np.ndarray:
        cell, position = np.arange(bins)[:, None], np.arange(length)
        inside = (position >= cell * length // bins) & (position < -(-(cell + 1) * length // bins))
        return (inside / inside.sum(1, keepdims=True)).astype(np.float32)

    return jnp.einsum("Hh,Ww,bhwc->bHWc", matrix(x.shape[1]), matrix(x.shape[2]), x)


class _PyramidNetwork(nn.Module):
    """With `decoder`, which is our addition, the pooled context is joined with the trunk's finer maps."""

    trunk: str = "resnet50"
    trunk_width: int = 64
    width: int = 512
    dropout: float = 0.1
    decoder: bool = False

    def maps(
        self, image: jax.Array, features: jax.Array | None, train: bool, rows: jax.Array | None
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The trunk's third stage, the pooled context, and the map to classify."""
        *fine, third, last = Trunk(self.trunk, self.trunk_width, dilated=True)(image, features, train=train, rows=rows)
        branches = [
            ConvBlock(last.shape[-1] // len(_BINS), 1)(adaptive_average_pool(last, bins), train, rows) for bins in _BINS
        ]
        joined = jnp.concatenate([last, *(resize(branch, last.shape[1:3]) for branch in branches)], axis=-1)
        x = context = ConvBlock(self.width)(joined, train, rows)
        for skip in reversed(fine if self.decoder else ()):
            x = skip + resize(nn.Dense(skip.shape[-1])(x), skip.shape[1:3])
            x = ConvBlock(skip.shape[-1])(x, train, rows)
        return third, context, nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)(x)


class Parser(_PyramidNetwork):
    """ "logits" over the 20 parse classes at stride 8 (4 with `decoder`), and "auxiliary" ones for deep supervision.

    With `edge_width`, a layer of that width sees the pixels beside those logits, and doubles their resolution.
    """

    edge_width: int = 0

    @nn.compact
    def __call__(
        self, image: jax.Array, features: jax.Array | None = None, *, train: bool = False, rows: jax.Array | None = None
    ) -> dict[str, jax.Array]:
        third, _, x = self.maps(image, features, train, rows)
        auxiliary = ConvBlock(self.width // 2, 1 if self.decoder else 3)(third, train, rows)
        outputs = {"logits": nn.Dense(len(Parse))(x), "auxiliary": nn.Dense(len(Parse))(auxiliary)}
        if self.edge_width:
            size = 2 * x.shape[1], 2 * x.shape[2]
            stride = image.shape[1] // size[0]
            edges = ConvBlock(self.edge_width, 2 * stride, stride)(image, train, rows)
            edges = ConvBlock(self.edge_width)(edges + resize(nn.Dense(self.edge_width)(x), size), train, rows)
            outputs["logits"] = resize(outputs["logits"], size) + nn.Dense(len(Parse))(edges)
        return outputs


class BodyNetwork(_PyramidNetwork):
    """ "logits" over DensePose's parts, "uv" for each part if asked for, and the joints.

    Every cell votes for where each joint is, so a joint can lie outside the picture. "joints" are in the picture's
    pixels, "joint_votes" are the logits of the cells' weights, and "joint_confidence" is a logit too.
    """

    uv: bool = True

    @nn.compact
    def __call__(
        self, image: jax.Array, features: jax.Array | None = None, *, train: bool = False, rows: jax.Array | None = None
    ) -> dict[str, jax.Array]:
        _, context, x = self.maps(image, features, train, rows)
        outputs = {"logits": nn.Dense(BODY_PART_COUNT)(x)}
        if self.uv:
            outputs["uv"] = nn.sigmoid(nn.Dense(2 * BODY_PART_COUNT)(x)).reshape(*x.shape[:3], BODY_PART_COUNT, 2)

        height, width = context.shape[1:3]
        votes = nn.Dense(4 * len(JOINTS))(ConvBlock(self.width)(context, train, rows))
        votes = votes.reshape(-1, height, width, len(JOINTS), 4)
        weights = jax.nn.softmax(votes[..., 0], axis=(1, 2))
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None] + 0.5
        joints = jnp.einsum("bhwj,bhwjc->bjc", weights, cells + votes[..., 1:3], precision="highest")
        return outputs | {
            "joints": joints * (image.shape[1] / height),
            "joint_votes": votes[..., 0],
            "joint_confidence": jnp.sum(weights * votes[..., 3], axis=(1, 2)),
        }
