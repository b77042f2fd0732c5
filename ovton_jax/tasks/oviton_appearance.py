"""Trains O-VITON's appearance stage (section 3.2.1) on single photos."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.data.regions import isolated
from ovton_jax.data.views import random_frame, vary_look
from ovton_jax.geometry.frames import box_of
from ovton_jax.geometry.stature import Stature
from ovton_jax.image.overlays import colour_labels, to_picture
from ovton_jax.labels import PAINTED, UNLABELLED, LabelledPhoto, Picture, Tree, mask_of
from ovton_jax.losses.pictures import feature_matching, l1
from ovton_jax.models.layers import to_signed
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import Perception
from ovton_jax.tasks.adversarial import AdversarialTask
from ovton_jax.training.task import Batch, Scores, Variables

_TORSO_PIXELS = (105, 190)  # the range that a torso's length has in the frames of inference


class AppearanceTask(AdversarialTask):
    network_class = AppearanceNetwork
    selection_score = ("l1", -1)
    network: AppearanceNetwork
    needs = ("parse", "body", "joints")
    exported_settings = ("perceptual", "online")

    def example(self, photo: LabelledPhoto, rng: np.random.Generator) -> Tree:
        assert photo.parse is not None
        box = self._crop_box(photo, rng) if self.config.crop else box_of(photo.parse > 0)
        view = vary_look(random_frame(box, self.config.crop or self.config.size, rng).photo(photo), rng)
        assert view.parse is not None
        layout = view.parse * (view.parse != UNLABELLED)
        picture = isolated(view.image, layout) if self.network.lite else view.image
        return {"picture": picture, "layout": layout, "body": view.body}

    def _crop_box(self, photo: LabelledPhoto, rng: np.random.Generator) -> np.ndarray:
        """Around a random pixel of a garment or limb, drawn towards the body's axis, and within the photo."""
        assert photo.parse is not None
        stature, pixels = Stature.of(photo), np.argwhere(mask_of(photo.parse, PAINTED))[:, ::-1]
        centre = rng.choice(pixels) if len(pixels) else stature.middle
        centre = centre + np.array([0.4 * (stature.middle[0] - centre[0]), 0])
        # Enlarging a photo much would teach blur.
        torso = min(rng.uniform(*_TORSO_PIXELS), max(1.1 * stature.torso, _TORSO_PIXELS[0]))
        half = np.array(self.config.crop[::-1]) / 2 * stature.torso / torso
        centre = np.minimum(centre, photo.parse.shape[::-1] - half)
        return np.concatenate([centre - half, centre + half])

    def inputs(self, batch: Batch) -> tuple[Any, ...]:
        return to_signed(batch["picture"]), batch["layout"], batch["body"]

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """Equation 3."""
        real, perception = to_signed(batch["picture"]), Perception(**self.config.perceptual.to_dict())
        fake: Tree = self.network.apply(self.whole(variables), *self.inputs(batch), key)
        ours, theirs = (perception.maps(frozen, picture) for picture in (fake, real))
        features = feature_matching(ours, theirs, perception.map_weights, power=perception.power)
        return {**self.adversarial_terms(variables, batch["layout"], real, fake), "features": features}, {}

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        fake = self.forward(variables, batch)
        return {"l1": (l1(fake, to_signed(batch["picture"])), jnp.ones(len(fake)))}, fake

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        return [colour_labels(example["layout"]), to_picture(outputs), example["picture"]]
