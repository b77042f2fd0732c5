"""O-VITON's shape stage (section 3.1.2): from a body and a shape code for each class to a layout."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import BODY_PART_COUNT, Parse
from ovton_jax.models.channels import ClassChannels, CoarseChannels
from ovton_jax.models.layers import bilinear_matrix, pooled
from ovton_jax.models.pix2pixhd import Discriminator, Generator

CODE_GRID = (8, 4)


def _nearest_matrix(before: int, after: int) -> np.ndarray:
    return np.eye(before, dtype=np.float32).repeat(after // before, axis=0)


def _codes(encoder: Callable, masks: jax.Array) -> jax.Array:
    return pooled(jnp.tanh(encoder(masks[..., None] / 255)), CODE_GRID)


def _skipping_empty(encode: Callable, masks: jax.Array, empty: jax.Array) -> jax.Array:
    """Encodes one mask of every row at a time, with the empty ones last, and skips the turns that have only those."""
    order = jnp.argsort(~masks.any((2, 3)), axis=1)

    @jax.checkpoint  # the activations of every mask would take several times the generator's memory
    def turn(masks: jax.Array) -> jax.Array:
        return jax.lax.cond(masks.any(), encode, lambda masks: empty.repeat(len(masks), 0), masks)

    take = jax.vmap(lambda row, indices: row[indices])
    codes = jax.lax.map(turn, take(masks, order).swapaxes(0, 1)).swapaxes(0, 1)
    return take(codes, jnp.argsort(order, axis=1))


class ShapeNetwork(nn.Module):
    """E_shape, G_shape and D_shape. The defaults are the paper's.

    `classes` are those with a slice in the shape code. The generator works on squares of `cell` pixels.
    """

    classes: tuple[int, ...] = tuple(range(len(Parse)))
    code_depth: int = 10
    uv: bool = True
    encoder_widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    widths: tuple[int, ...] = (64, 128, 256, 512, 1024)
    blocks: int = 9
    discriminator_widths: tuple[int, ...] = (64, 128, 256, 512)
    cell: int = 1
    mask_cell: int = 1  # the encoder's masks are this many times smaller than the frame
    lite: bool = False

    def setup(self) -> None:
        self.encoder = Generator(self.code_depth, self.encoder_widths, lite=self.lite)
        self.generator = Generator(len(Parse), self.widths, self.blocks, self.lite)
        self.discriminator = Discriminator(self.discriminator_widths)

    def _body(self, body: jax.Array, uv: jax.Array | None) -> tuple[ClassChannels, list[jax.Array]]:
        parts = ClassChannels(body, BODY_PART_COUNT, self.cell)
        if not self.uv:
            return parts, []
        assert uv is not None
        return parts, [pooled(uv, tuple(side // self.cell for side in body.shape[1:]))]

    def body_model(self, body: jax.Array, uv: jax.Array | None = None) -> jax.Array:
        """b: 25 one-hot parts, then U and V if the network takes them."""
        parts, surface = self._body(body, uv)
        return jnp.concatenate([parts.dense(), *surface], -1)

    def encode(self, masks: jax.Array) -> jax.Array:
        """uint8 (batch, slices, height, width) masks to (batch, slices, 8, 4, depth) codes."""
        if self.lite:  # its masks are small
            return _codes(self.encoder, masks.reshape(-1, *masks.shape[2:])).reshape(*masks.shape[:2], *CODE_GRID, -1)
        # No layer before the last has a bias, so an empty mask has one flat code, whatever its size.
        side = max(2 ** len(self.encoder_widths), *CODE_GRID)
        empty = _codes(self.encoder, jnp.zeros((1, side, side), jnp.uint8))
        encoder = partial(self.encoder.clone(parent=None).apply, self.encoder.variables)
        return _skipping_empty(partial(_codes, encoder), masks, empty)

    def generate(self, body: jax.Array, uv: jax.Array | None, codes: jax.Array) -> jax.Array:
        """The layout's logits."""
        stacked = jnp.moveaxis(codes, 1, 3).reshape(len(codes), *CODE_GRID, -1)
        enlarge = bilinear_matrix if self.lite else _nearest_matrix
        (parts, surface), size = self._body(body, uv), (side // self.cell for side in body.shape[1:])
        return self.generator(parts, *surface, CoarseChannels(stacked, *map(enlarge, CODE_GRID, size)))

    def judge(self, body_model: jax.Array, layout: jax.Array) -> list[jax.Array]:
        """`layout` holds each class's share of a pixel, never logits."""
        return self.discriminator(jnp.concatenate([body_model, layout], -1))

    def __call__(
        self, masks: jax.Array, body: jax.Array, uv: jax.Array | None = None, train: bool = False
    ) -> jax.Array:
        logits = self.generate(body, uv, self.encode(masks))
        if self.is_initializing():
            self.judge(self.body_model(body, uv), logits)
        return logits
