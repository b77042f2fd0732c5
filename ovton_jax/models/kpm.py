"""KP-VTON's Keypoints Prediction Module (section 3.5): where a top's landmarks will lie on a person."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.labels import BODY_PART_COUNT, KPVTON_CATEGORIES
from ovton_jax.models.layers import ConvBlock

# Width as a multiple of the first layer's, kernel, stride. The paper leaves the last four widths open.
_LAYERS = ((1, 4, 2), (2, 4, 2), (4, 4, 2), (8, 4, 2), (8, 3, 1), (8, 3, 1), (8, 4, 2), (4, 4, 2), (2, 3, 1), (1, 3, 1))
_GUESS_CORRECTION = 0.05  # of the picture, for each unit of output


class KeypointPredictor(nn.Module):
    """`body` is a part map, `flat` the top's padded landmarks, and `kind` its index in KPVTON_CATEGORIES.

    Points in and out are in [-1, 1] across the picture. With `corrects_guess`, our addition, the network also reads
    `guess`, the landmarks draped by measurement, and predicts only how far each should move.
    """

    width: int = 64
    features: int = 256
    corrects_guess: bool = False

    @nn.compact
    def __call__(
        self,
        body: jax.Array,
        flat: jax.Array,
        kind: jax.Array,
        guess: jax.Array,
        *,
        train: bool = False,
        rows: jax.Array | None = None,
    ) -> jax.Array:
        x = body[..., None] / (BODY_PART_COUNT - 1) * 2 - 1
        for multiple, kernel, stride in _LAYERS:
            x = ConvBlock(multiple * self.width, kernel, stride)(x, train, rows)
        person = nn.Dense(self.features, bias_init=nn.initializers.ones)(x.reshape(len(x), -1))

        known = jnp.concatenate([flat, guess], axis=-1) if self.corrects_guess else flat
        last_init = nn.initializers.zeros if self.corrects_guess else nn.initializers.lecun_normal()
        predictions = []
        for category in KPVTON_CATEGORIES:
            count = len(category.landmarks)
            garment = nn.Dense(self.features)(known[:, :count].reshape(len(x), -1))
            points = nn.Dense(2 * count, kernel_init=last_init)(person * garment).reshape(-1, count, 2)
            predictions.append(jnp.pad(points, ((0, 0), (0, flat.shape[1] - count), (0, 0))))
        points = jnp.stack(predictions, axis=1)[jnp.arange(len(x)), kind]
        return guess + _GUESS_CORRECTION * points if self.corrects_guess else points
