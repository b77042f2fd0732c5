"""O-VITON's appearance stage (section 3.1.3): from a layout and an appearance code for each class to a picture."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import BODY_PART_COUNT, PAINTED, Parse
from ovton_jax.models.channels import ClassChannels, broadcast, one_hot_cells
from ovton_jax.models.convolution import depth_to_space, space_to_depth
from ovton_jax.models.pix2pixhd import Discriminator, Generator, without_checks

_IS_PAINTED = np.isin(np.arange(len(Parse)), PAINTED).astype(np.float32)[:, None]


def pool_regions(features: jax.Array, regions: jax.Array) -> jax.Array:
    """The mean of the features under each class, as (batch, classes, depth). An absent class gets zeros."""
    return jnp.einsum("nhwc,nhwd->ncd", regions, features) / jnp.maximum(regions.sum((1, 2)), 1e-3)[..., None]


class AppearanceNetwork(nn.Module):
    """E_app, G_app and D_app. The defaults are the paper's. Layouts and bodies are label maps.

    With `lite`, a code starts with its region's mean colour, and the generator paints only the departures from it, of
    garments and limbs. That generator also sees the body's parts, and works on squares of `cell` pixels.
    """

    code_depth: int = 30
    encoder_widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    widths: tuple[int, ...] = (64, 128, 256, 512, 1024)
    blocks: int = 9
    discriminator_widths: tuple[int, ...] = (64, 128, 256, 512)
    cell: int = 1
    noise: int = 0
    lite: bool = False

    def setup(self) -> None:
        self.encoder = Generator(self.code_depth - 3 * self.lite, self.encoder_widths, lite=self.lite)
        self.generator = Generator(3 * self.cell**2, self.widths, self.blocks, self.lite, self.noise)
        self.discriminator = Discriminator(self.discriminator_widths)

    def encode(self, image: jax.Array, layout: jax.Array) -> jax.Array:
        """A code for each class, as (batch, classes, depth)."""
        regions = one_hot_cells(layout, len(Parse), self.cell)
        features = self.encoder(space_to_depth(image, self.cell), ClassChannels(layout, len(Parse), self.cell))
        codes = pool_regions(jnp.tanh(features), regions)
        if self.lite:
            return jnp.concatenate([pool_regions(image, jax.nn.one_hot(layout, len(Parse))), codes], -1)
        return codes

    def activations(
        self, layout: jax.Array, codes: jax.Array, body: jax.Array, key: jax.Array | None = None
    ) -> jax.Array:
        """The generator's last map, at the picture's size."""
        inputs = [ClassChannels(layout, len(Parse), self.cell, codes)]
        if self.lite:
            inputs.append(ClassChannels(body, BODY_PART_COUNT, self.cell))
        return depth_to_space(self.generator(*inputs, key=key), self.cell)

    @nn.nowrap
    def picture(self, activations: jax.Array, layout: jax.Array, codes: jax.Array) -> jax.Array:
        if not self.lite:
            return jnp.tanh(activations)
        painted, regions = without_checks(activations), jax.nn.one_hot(layout, len(Parse))
        offsets = codes[..., :3] - _IS_PAINTED * pool_regions(painted, regions)
        return broadcast(offsets, regions) + regions @ _IS_PAINTED * painted

    def generate(self, layout: jax.Array, codes: jax.Array, body: jax.Array, key: jax.Array | None = None) -> jax.Array:
        return self.picture(self.activations(layout, codes, body, key), layout, codes)

    def judge(self, layout: jax.Array, image: jax.Array) -> list[jax.Array]:
        return self.discriminator(jnp.concatenate([jax.nn.one_hot(layout, len(Parse)), image], -1))

    def __call__(
        self, image: jax.Array, layout: jax.Array, body: jax.Array, key: jax.Array | None = None, train: bool = False
    ) -> jax.Array:
        """The picture, repainted from its own codes."""
        if self.is_initializing():
            self.judge(layout, image)
        return self.generate(layout, self.encode(image, layout), body, key)
