"""Trains the renderer to restore labelled images that `conditioning.corruption` has damaged."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from ovton_jax.conditioning.corruption import RenderTarget, corrupt_image
from ovton_jax.conditioning.renderer_inputs import build_renderer_inputs
from ovton_jax.data.views import random_frame, vary_look
from ovton_jax.geometry.frames import box_of, grown_box, upper_body_box
from ovton_jax.image.filters import filter_maximum, resize_linear
from ovton_jax.labels import LabelledPhoto, Picture, RenderClass, Tree
from ovton_jax.losses.balancing import split_balanced
from ovton_jax.losses.flow import average_masked
from ovton_jax.losses.segmentation import cross_entropy
from ovton_jax.models.feature_discriminator import FeatureDiscriminator
from ovton_jax.models.layers import pooled
from ovton_jax.models.lpips import TRAINING_EPSILON, compare_features, extract_features
from ovton_jax.models.renderer import BLACK_LEVEL, GRID_STRIDE, Renderer, RenderOutputs
from ovton_jax.perception.classes import classify_parse
from ovton_jax.tasks.base import GROUP, NetworkTask
from ovton_jax.training.task import Batch, Scores, Variables
from ovton_jax.weights.lpips import load_lpips

_DISCRIMINATOR = "discriminator"
_FIRST_ADVERSARIAL_STAGE = 2  # of VGG; earlier stages are left to the discriminator on pixels
_PREVIEW_COLOURS = np.array([[0.8, 0.9, 1], [1, 0.6, 0.3], [0.4, 0.2, 0], [0.2, 0.7, 0.3], [0.2, 0.3, 0.8], [0.5] * 3])


class RendererTask(NetworkTask):
    """A discriminator is in checkpoints but not in exports, so `start_from` initialises it anew."""

    network_class = Renderer
    selection_score = ("l1", -1)
    exported_settings = ("scope",)
    needs = ("parse", "body", "person")

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.network = self.network.clone(dtype=config.compute.dtype)
        self.discriminator = None
        if _DISCRIMINATOR in config.optimizers:
            self.discriminator = FeatureDiscriminator(config.loss.discriminator_width, config.compute.dtype)

    def example(self, photo: LabelledPhoto, rng: np.random.Generator) -> Tree:
        figure_box = grown_box(box_of(np.asarray(photo.parse) > 0), 0.04)
        is_whole = self.config.scope.complete and rng.random() < 0.35
        box = figure_box if is_whole else upper_body_box(np.asarray(photo.body), photo.joints)
        frame = random_frame(box, self.config.size, rng)
        view = vary_look(frame.photo(photo), rng)
        in_bounds = frame.inside(photo.image.shape)
        return {"image": view.image, "parse": view.parse, "part_map": view.body, "in_bounds": in_bounds}

    def frozen(self) -> Tree:
        loss = self.config.loss
        return load_lpips(loss.vgg)[: loss.vgg_stages] if loss.vgg_stages else []

    def preprocess(self, frozen: Tree, batch: Batch, key: jax.Array) -> Batch:
        (scene_key, noise_key), (row_count, height, width) = jax.random.split(key), batch["parse"].shape
        classes = jax.vmap(classify_parse)(batch["parse"], batch["in_bounds"])
        scenes, target = jax.vmap(partial(corrupt_image, replaces_bottoms=self.config.scope.complete))(
            batch["image"] / 255,
            batch["parse"],
            batch["part_map"],
            batch["in_bounds"],
            jnp.roll(classes == RenderClass.UPPER, 1, 0),
            jax.random.split(scene_key, row_count),
        )
        noise = jax.random.normal(noise_key, (row_count, height // GRID_STRIDE, width // GRID_STRIDE))
        inputs = jax.vmap(build_renderer_inputs)(scenes, noise)
        return {"rows": batch["rows"], "inputs": inputs, "inpaint_mask": scenes.inpaint_mask, "target": target}

    def inputs(self, batch: Batch) -> tuple:
        return (batch["inputs"],)

    def init(self, key: jax.Array, batch: Batch) -> Variables:
        variables = {GROUP: self.network.init(key, batch["inputs"])}
        if self.discriminator:
            height, width = self.config.loss.crop_size
            maps = [jnp.zeros((1, height, width, 3))]
            for stage in range(_FIRST_ADVERSARIAL_STAGE, self.config.loss.vgg_stages):
                maps.append(jnp.zeros((1, height >> stage, width >> stage, min(64 << stage, 512))))
            variables[_DISCRIMINATOR] = self.discriminator.init(key, maps)
        return variables

    def with_pretrained(self, variables: Variables) -> Variables:
        return variables | super().with_pretrained({GROUP: variables[GROUP]})

    def forward(self, variables: Variables, batch: Batch) -> Tree:
        """The logits, the image drawn in the true classes, and the mask of the pixels that are drawn."""
        outputs: Tree = self.network.apply(variables[GROUP], batch["inputs"])
        return jax.vmap(_draw_true_classes)(outputs, batch["target"], batch["inpaint_mask"])

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        """The perceptual and adversarial terms see one random crop, since VGG costs more than the renderer."""
        weights, target, (logits, image, drawn) = self.config.loss, batch["target"], self.forward(variables, batch)
        fractions = jax.nn.one_hot(target.classes, len(RenderClass)) * batch["inpaint_mask"][..., None]
        pixel_weights = drawn * jnp.where(target.classes == RenderClass.SKIN, weights.skin_weight, 1.0)
        if self.discriminator:
            image, adversarial_image = split_balanced(image, weights.pixel_adversarial_ratio)
        error = image - target.image
        terms = {
            "l1": weights.l1 * average_masked(jnp.abs(error).mean(-1), pixel_weights),
            "gradients": weights.gradients * _compare_gradients(error.mean(-1), pixel_weights),
            "classes": weights.classes * cross_entropy(logits, fractions),
        }
        crop_batch = partial(_crop_batch, key=key, size=weights.crop_size)
        extract = partial(extract_features, frozen, dtype=self.config.compute.dtype, epsilon=TRAINING_EPSILON)
        pairs = [split_balanced(x, weights.feature_adversarial_ratio) for x in extract(2 * crop_batch(image) - 1)]
        target_features = extract(2 * crop_batch(target.image) - 1)
        if pairs:
            features = [pair[0] for pair in pairs]
            terms["perceptual"] = weights.perceptual * compare_features(frozen, features, target_features)
        if not self.discriminator:
            return terms, {}

        fake = [crop_batch(adversarial_image), *(pair[1] for pair in pairs[_FIRST_ADVERSARIAL_STAGE:])]
        real = [crop_batch(target.image), *target_features[_FIRST_ADVERSARIAL_STAGE:]]
        classify_maps = partial(_classify_maps, self.discriminator, crop_batch(1.0 * drawn[..., None]))
        discriminator = variables[_DISCRIMINATOR]
        terms["adversarial"], _ = classify_maps(jax.lax.stop_gradient(discriminator), fake, 1)
        fake_loss, _ = classify_maps(discriminator, jax.lax.stop_gradient(fake), -1)
        real_loss, changed = classify_maps(discriminator, real, 1)
        return terms | {"discriminator": fake_loss + real_loss}, {_DISCRIMINATOR: changed}

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        """`class_error` is of the network, and `layout_error` of its input, on the network's grid."""
        target, (logits, image, drawn) = batch["target"], self.forward(variables, batch)
        error, hole = jnp.abs(jnp.clip(image, 0, 1) - target.image).mean(-1), batch["inpaint_mask"]
        layout = jax.vmap(resize_linear, (0, None))(batch["inputs"].layout, hole.shape[1:])
        scores = {
            "l1": (error, drawn),
            "skin_l1": (error, drawn & (target.classes == RenderClass.SKIN)),
            "garment_l1": (error, drawn & target.garment_mask),
            "class_error": (logits.argmax(-1) != target.classes, hole),
            "layout_error": (layout.argmax(-1) != target.classes, hole),
        }
        sums = {name: ((values * mask).sum((1, 2)), mask.sum((1, 2))) for name, (values, mask) in scores.items()}
        return sums, (layout.argmax(-1), logits.argmax(-1), jnp.clip(image, 0, 1))

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        *class_maps, image = outputs
        target, hole = example["target"].image, example["inpaint_mask"][..., None]
        maps = [np.where(hole, _PREVIEW_COLOURS[classes], target) for classes in class_maps]
        return [(255 * panel).astype(np.uint8) for panel in (*maps, image, target)]


def _draw_true_classes(
    outputs: RenderOutputs, target: RenderTarget, inpaint_mask: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Pixels on a boundary mix two classes' colours, so they are not drawn."""
    logits, colours, shading = (resize_linear(output, target.classes.shape) for output in outputs)
    one_hot = target.classes[..., None] == np.arange(len(RenderClass))
    garment = shading[..., None] * (target.texture + BLACK_LEVEL) - BLACK_LEVEL
    image = jnp.where(target.garment_mask[..., None], garment, (one_hot[..., None] * colours).sum(-2))
    drawn = inpaint_mask & (filter_maximum(target.classes, 1) == -filter_maximum(-target.classes, 1))
    return logits, jnp.where(drawn[..., None], image, target.image), drawn


def _compare_gradients(error: jax.Array, weights: jax.Array) -> jax.Array:
    """The mean change of `error` over two pixels. It ignores a region's level, which the inputs often leave open."""
    down = average_masked(jnp.abs(error[:, 2:] - error[:, :-2]), jnp.minimum(weights[:, 2:], weights[:, :-2]))
    across = jnp.abs(error[:, :, 2:] - error[:, :, :-2])
    return down + average_masked(across, jnp.minimum(weights[:, :, 2:], weights[:, :, :-2]))


def _classify_maps(
    discriminator: FeatureDiscriminator, mask: jax.Array, parameters: Tree, maps: list[jax.Array], sign: int
) -> tuple[jax.Array, Tree]:
    """The mean non-saturating loss for the label `sign`, and the spectral norms' new vectors."""
    logits, changed = discriminator.apply(parameters, maps, update_stats=True, mutable=["batch_stats"])
    losses = [average_masked(jax.nn.softplus(-sign * x), pooled(mask, x.shape[1:])[..., 0]) for x in logits]
    return jnp.stack(losses).mean(0), changed


def _crop_batch(batch: jax.Array, key: jax.Array, size: tuple[int, int]) -> jax.Array:
    """The same window of every row. Offsets are clipped, so that the frame's borders are not starved."""
    slack = np.array(batch.shape[1:3]) - size
    top, left = (jnp.clip(jax.random.uniform(key, (2,), minval=-0.1, maxval=1.1), 0, 1) * slack).astype(int)
    return jax.lax.dynamic_slice(batch, (0, top, left, 0), (len(batch), *size, batch.shape[3]))
