"""Trains the learned warp on people paired with the product images of their tops."""

import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from ovton_jax.data.garment_pairs import GarmentPair, sample_garment_view
from ovton_jax.data.sources import Source
from ovton_jax.data.views import cut_off_head, random_frame
from ovton_jax.geometry.frames import upper_body_box
from ovton_jax.image.filters import blur_gaussian, dilate_mask, filter_maximum, pool_average
from ovton_jax.image.overlays import colour_labels, to_picture
from ovton_jax.labels import ARMS, Parse, Picture, RenderClass, Tree
from ovton_jax.losses import flow as flow_losses
from ovton_jax.losses.flow import average_masked
from ovton_jax.losses.segmentation import cross_entropy, dice
from ovton_jax.metrics.segmentation import overlaps
from ovton_jax.models.backbone import compute_batch_features
from ovton_jax.models.garment_warp import (
    GRID_STRIDE,
    PART_GROUPS,
    PIECE_COUNT,
    GarmentWarp,
    WarpOutputs,
    select_flow,
    upsample_grid,
)
from ovton_jax.models.lpips import TRAINING_EPSILON, compare_features, extract_features
from ovton_jax.perception.classes import classify_parse, select_labels
from ovton_jax.tasks.base import GROUP, NetworkTask
from ovton_jax.training.task import Batch, Scores, Variables
from ovton_jax.warping.inputs import sample_warp_inputs
from ovton_jax.weights.dinov2 import load_dinov2
from ovton_jax.weights.lpips import load_lpips

_UPPER_ARM_CHANNELS = [PART_GROUPS.index((f"{side}_upper_arm",)) for side in ("left", "right")]
_HEADLESS_PROBABILITY = 0.1
_pool_batch = jax.vmap(pool_average, (0, None))
_blur_batch = jax.vmap(blur_gaussian, (0, None))


class WarpTask(NetworkTask):
    network_class = GarmentWarp
    selection_score = ("garment_iou", 1)
    needs = ("parse", "body")
    source_kind = "pairs"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.network = self.network.clone(dtype=config.compute.dtype)

    def records(self, source: Source, root: str) -> grain.MapDataset:
        return super().records(source, root).map(lambda pair: pair.shrink_to(max(self.config.size)))

    def example(self, photo: GarmentPair, rng: np.random.Generator) -> Tree:
        person, size = photo.person, self.config.size
        if rng.random() < _HEADLESS_PROBABILITY:
            person = cut_off_head(person, rng)
        box = upper_body_box(np.asarray(person.body), person.joints)
        # At inference, the frame reaches down to the hem of a long coat.
        box[3] += (box[3] - box[1]) * rng.uniform(0, 0.45) * (rng.random() < 0.15)
        frame = random_frame(box, size, rng)
        view = frame.photo(person)
        # The same change of colour on both sides, so that a garment's colour does not identify its wearer.
        colour_matrix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.75, 1.05, 3)
        return {
            "image": view.image,
            "parse": view.parse,
            "part_map": view.body,
            "in_bounds": frame.inside(person.image.shape),
            "garment": sample_garment_view(photo, size, rng, mirror=frame.mirrors),
            "colour_matrix": np.float32(colour_matrix),
        }

    def frozen(self) -> Tree:
        config = self.config
        return {
            "backbone": load_dinov2(config.backbone) if config.backbone else {},
            "lpips": load_lpips(config.loss.vgg)[: config.loss.vgg_stages] if config.loss.vgg_stages else [],
        }

    def preprocess(self, frozen: Tree, batch: Batch, key: jax.Array) -> Batch:
        def recolour_images(images: jax.Array) -> jax.Array:
            return jnp.clip(jnp.einsum("bhwi,bij->bhwj", images / 255, batch["colour_matrix"]), 0, 1)

        row_count, (input_key, dropout_key) = len(batch["parse"]), jax.random.split(key)
        inputs = jax.vmap(sample_warp_inputs)(
            batch["parse"],
            batch["part_map"],
            recolour_images(batch["garment"][..., :3]),
            batch["garment"][..., 3] / 255,
            jax.random.split(input_key, row_count),
        )
        features = None
        if frozen["backbone"]:
            features = compute_batch_features(frozen["backbone"], inputs.garment[..., :3], self.config.compute.dtype)
            features *= jax.random.bernoulli(dropout_key, 0.8, (row_count, 1, 1, features.shape[-1]))
        return {
            "rows": batch["rows"],
            "inputs": inputs,
            "features": features,
            "image": 2 * recolour_images(batch["image"]) - 1,
            "parse": batch["parse"],
            "in_bounds": batch["in_bounds"],
            "classes": jax.vmap(classify_parse)(batch["parse"], batch["in_bounds"]),
        }

    def inputs(self, batch: Batch) -> tuple:
        return batch["inputs"], batch["features"]

    def init(self, key: jax.Array, batch: Batch) -> Variables:
        return {GROUP: self.network.init(key, *self.inputs(batch))}

    def forward(self, variables: Variables, batch: Batch) -> Tree:
        return self.network.apply(variables[GROUP], *self.inputs(batch))

    def loss(
        self, variables: Variables, frozen: Tree, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, jax.Array], Variables]:
        outputs = self.forward(variables, batch)
        fractions = jax.nn.one_hot(batch["classes"], len(RenderClass)) * batch["in_bounds"][..., None]
        terms = {
            "cross_entropy": cross_entropy(outputs.logits, fractions),
            "dice": dice(outputs.logits, fractions),
            "visibility": _compute_visibility_loss(outputs, batch),
            **_compute_geometry_terms(outputs, batch),
            **self._compute_appearance_terms(outputs, frozen, batch),
        }
        return {name: self.config.loss[name] * term for name, term in terms.items()}, {}

    def _compute_appearance_terms(self, outputs: WarpOutputs, frozen: Tree, batch: Batch) -> dict[str, jax.Array]:
        """Compares the warped garment with the worn one at half resolution, apart from their mean colours."""
        mask = _pool_batch(batch["classes"] == RenderClass.UPPER, 2)[..., None]
        warped, target = _pool_batch(outputs.warped[..., :3], 2), _pool_batch(batch["image"], 2)
        offset = ((target - warped) * mask).sum((1, 2), keepdims=True) / (mask.sum((1, 2), keepdims=True) + 1)
        warped, target = (warped + jax.lax.stop_gradient(offset)) * mask, target * mask
        errors = [jnp.abs(_blur_batch(warped - target, sigma)).mean(-1) for sigma in (1.0, 4.0)]
        terms = {"pixels": average_masked(errors[0] + errors[1], mask[..., 0])}
        if vgg := frozen["lpips"]:
            maps = (extract_features(vgg, x, self.config.compute.dtype, TRAINING_EPSILON) for x in (warped, target))
            terms["perceptual"] = compare_features(vgg, *maps) / (mask.mean((1, 2, 3)) + 0.05)
        return terms

    def evaluate(self, variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
        outputs = self.forward(variables, batch)
        layout = jnp.where(batch["in_bounds"], outputs.logits.argmax(-1), int(RenderClass.OTHER))
        worn = batch["classes"] == RenderClass.UPPER
        error = jnp.abs(outputs.warped[..., :3] - batch["image"]).mean(-1) / 2
        scores = {
            "garment_iou": overlaps(layout, batch["classes"], {"top": (RenderClass.UPPER,)}),
            "skin_iou": overlaps(layout, batch["classes"], {"skin": (RenderClass.SKIN,)}),
            "coverage": ((outputs.warped[..., 3] * worn).sum((1, 2)), worn.sum((1, 2))),
            "l1": ((error * worn).sum((1, 2)), worn.sum((1, 2))),
        }
        return scores, {"warped": outputs.warped, "layout": layout}

    def preview(self, example: Tree, outputs: Tree) -> list[Picture]:
        def to_image(x: np.ndarray) -> Picture:
            return to_picture(x[..., :3])

        warped, layout = outputs["warped"], outputs["layout"].astype(np.uint8)
        visible = (warped[..., 4:] > 0) * warped
        dressed = np.where((layout == RenderClass.UPPER)[..., None], to_image(visible), colour_labels(layout))
        return [to_image(example["inputs"].garment), to_image(warped), dressed, to_image(example["image"])]


def _compute_visibility_loss(outputs: WarpOutputs, batch: Batch) -> jax.Array:
    """Garment pixels that land on the neck are the inside of its back. This also aligns the neckline."""
    worn, neck = batch["classes"] == RenderClass.UPPER, batch["parse"] == Parse.NECK
    near_neck = jax.vmap(dilate_mask, (0, None))(neck, neck.shape[1] // 32)
    weights = jax.lax.stop_gradient(outputs.warped[..., 3]) * (worn | neck) * jnp.where(near_neck, 1, 0.1)
    return average_masked(optax.sigmoid_binary_cross_entropy(outputs.warped[..., 4], worn), weights)


def _build_outside_weights(classes: jax.Array, parse: jax.Array, piece_map: jax.Array) -> jax.Array:
    """Where the warped garment should be absent.

    Gaps within a row of the worn top are exempt: in the product image, sleeves touch the torso and the back fills the
    neckline. The bottoms count for little, since a top may be tucked into them.
    """
    worn = classes == RenderClass.UPPER
    counts = jnp.cumsum(worn, 1)
    beside = dilate_mask(worn, len(worn) // 48) & ((counts == 0) | (counts == counts[:, -1:])) & ~worn
    bare = beside & select_labels(classes, (RenderClass.BACKGROUND, RenderClass.SKIN))
    bare |= select_labels(parse, ARMS) & (piece_map > 0)
    return 0.5 * bare + 0.03 * (beside & (classes == RenderClass.LOWER))


def _compute_geometry_terms(outputs: WarpOutputs, batch: Batch) -> dict[str, jax.Array]:
    """Both stages' outline losses, and the regularisers that keep lettering and stripes straight."""
    worn, piece_map = batch["classes"] == RenderClass.UPPER, outputs.piece_map
    costs = jax.vmap(flow_losses.build_outline_costs)(batch["inputs"].garment[..., 3] > 0.5)
    outside = jax.vmap(_build_outside_weights)(batch["classes"], batch["parse"], piece_map)
    coarse, refined = (
        flow_losses.compute_outline_loss(
            costs,
            select_flow(upsample_grid(grid), piece_map)[:, ::2, ::2],
            1.0 * worn[:, ::2, ::2],
            outside[:, ::2, ::2],
        )
        for grid in jnp.unstack(outputs.grids, axis=1)
    )
    pieces = _pool_batch(jax.nn.one_hot(piece_map, PIECE_COUNT) * worn[..., None], GRID_STRIDE)
    # Sleeves have to bend at the elbow.
    weights = jax.vmap(filter_maximum, (0, None))(pieces, 1) * np.array([1, 0.4, 0.4]) + 0.02

    parts = _blur_batch(_pool_batch(batch["inputs"].person, GRID_STRIDE), 0.7)
    junctions = jax.nn.relu(parts[..., _UPPER_ARM_CHANNELS] * parts[..., :1] - 0.02)
    shoulders = junctions * np.exp(-np.arange(parts.shape[1]) / 1.2)[:, None, None]
    grid = outputs.grids[:, -1]
    return {
        "outline": refined + coarse / 3,
        "bending": flow_losses.compute_bending_loss(grid, weights),
        "rigidity": flow_losses.compute_rigidity_loss(grid, weights),
        "seam": flow_losses.compute_seam_loss(grid, shoulders),
    }
