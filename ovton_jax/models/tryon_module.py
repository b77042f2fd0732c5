"""KP-VTON's Try-On Module (section 3.7), and the layered form of it that the bundled weights use."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.labels import BODY_PART_COUNT, body_parts
from ovton_jax.models.attention_unet import AttentionUNet
from ovton_jax.models.convolution import space_to_depth
from ovton_jax.models.layers import resize, to_signed

_PART_GROUPS = ("torso", "head", "upper_arm", "forearm", "hand", "thigh")


class TryOnModule(nn.Module):
    """Takes a batch of `data.person.tryon_inputs`, and gives "rendered" in [-1, 1] and the composition "mask".

    The paper's module paints the whole person. With `layered` it paints only skin, as a multiple of the person's own
    tone, and adds "skin_logit" (where that skin shows), "mask_logit" and "shading" (a gain on the garment). It sees the
    garment's outline but not its colours. The layers can then be put together at any resolution.
    """

    widths: tuple[int, ...] = (64, 128, 256, 512, 1024)
    depth: int = 2
    layered: bool = False

    @nn.compact
    def __call__(
        self, inputs: Mapping[str, jax.Array], *, train: bool = False, rows: jax.Array | None = None
    ) -> dict[str, jax.Array]:
        unet = AttentionUNet(self.widths, self.depth, mirrored_borders=not self.layered)
        picture, outline = to_signed(inputs["picture"]), inputs["outline"][..., None]
        if not self.layered:
            parts = inputs["body"][..., None] / (BODY_PART_COUNT - 1) * 2 - 1
            reserved = picture * (inputs["head"] | inputs["bottoms"])[..., None]
            x = jnp.concatenate([parts, reserved, to_signed(inputs["garment"]) * outline], axis=-1)
            x = nn.Dense(4, bias_init=nn.initializers.constant(jnp.array([0, 0, 0, 0.5])))(unet(x, train, rows))
            return {"rendered": jnp.tanh(x[..., :3]), "mask": jnp.clip(x[..., 3], 0, 1)}

        tone = (inputs["tone"][:, None, None] + 1) / 128  # as `picture + 1`, but never 0
        relative = jnp.clip((picture + 1) / tone - 1, -1, 1) * (inputs["head"] | inputs["skin"])[..., None]
        groups = [jnp.isin(inputs["body"], jnp.array(body_parts(group))) for group in _PART_GROUPS]
        masks = jnp.stack([*groups, inputs["head"], inputs["skin"], inputs["hips"]], axis=-1)
        x = jnp.concatenate(
            [relative, masks, outline, jnp.broadcast_to(tone.mean(-1, keepdims=True) - 1, outline.shape)], -1
        )
        # The U-Net works at half size on 2x2 blocks; one thin layer brings the full size back.
        deep = unet(nn.Dense(self.widths[0])(space_to_depth(x, 2)), train, rows)
        fine = nn.relu(resize(nn.Dense(16)(deep), x.shape[1:3]) + nn.Dense(16)(x))
        x = nn.Dense(6, kernel_init=nn.initializers.zeros)(fine)
        mask_logit = 3 * x[..., 3] + 2 * (2 * outline[..., 0] - 1)
        return {
            "rendered": tone * (1 + jnp.tanh(x[..., :3] / 2)) - 1,
            "mask": nn.sigmoid(mask_logit),
            "mask_logit": mask_logit,
            "skin_logit": 3 * x[..., 4],
            "shading": 1 + 0.6 * jnp.tanh(x[..., 5] / 2),
        }
