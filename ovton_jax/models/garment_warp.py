"""The learned warp: a dense flow for the torso and for each sleeve, and the dressed person's segmentation map."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer

from ovton_jax.geometry.sampling import pixel_centres, sample
from ovton_jax.image.filters import blur_gaussian, pool_average
from ovton_jax.labels import RenderClass
from ovton_jax.models.convolution import depth_to_space, space_to_depth
from ovton_jax.models.unet import SMALL_INIT, AttentionBlock, Decoder, Encoder, ResidualBlock, project_channels

GRID_STRIDE = 16
# The first channels of `WarpInputs.person`, as suffixes of the names in `labels.BODY_GROUPS`.
PART_GROUPS = (
    ("torso",),
    ("head",),
    ("thigh", "shin", "foot"),
    *((f"{side}_{part}",) for side in ("left", "right") for part in ("upper_arm", "forearm", "hand")),
)
PIECE_COUNT = 3  # the torso, the left sleeve and the right sleeve: three of PART_GROUPS each


class WarpInputs(NamedTuple):
    """What `warping.inputs.build_warp_inputs` returns."""

    person: Float[Array, "*batch height width 14"]
    garment: Float[Array, "*batch height width 4"]  # colour in [-1, 1] times the mask, then the mask


class WarpOutputs(NamedTuple):
    """Flows give, for a pixel of the person's frame, the (x, y) to sample in the garment's frame."""

    flow: Float[Array, "*batch height width 2"]
    warped: Float[Array, "*batch height width 5"]  # the garment's channels, then the logit that it shows when worn
    logits: Float[Array, "*batch height width classes"]
    piece_map: Integer[Array, "*batch height width"]
    grids: Float[Array, "*batch stages rows columns pieces 2"]  # each piece's flow, at GRID_STRIDE


def assign_pieces(person: Float[Array, "height width channels"]) -> Integer[Array, "height width"]:
    """The piece whose body parts are nearest. Sleeves win a tie, since they lie over the torso."""
    parts = (person[..., : len(PART_GROUPS)] > 0.5).reshape(*person.shape[:2], PIECE_COUNT, -1).any(-1)
    return (blur_gaussian(parts, len(person) / 96) * np.array([1, 2, 2])).argmax(-1)


def upsample_grid(
    grid: Float[Array, "batch rows columns pieces 2"],
) -> Float[Array, "batch height width pieces 2"]:
    """Cubic interpolation of the displacement from the identity."""
    size = GRID_STRIDE * grid.shape[1], GRID_STRIDE * grid.shape[2]
    displacement = grid - GRID_STRIDE * pixel_centres(grid.shape[1:3])[:, :, None]
    shape = (len(grid), *size, *grid.shape[3:])
    return jax.image.resize(displacement, shape, "cubic") + pixel_centres(size)[:, :, None]


def select_flow(
    flows: Float[Array, "batch height width pieces 2"], piece_map: Integer[Array, "batch height width"]
) -> Float[Array, "batch height width 2"]:
    return (flows * jax.nn.one_hot(piece_map, PIECE_COUNT)[..., None]).sum(-2)


def _warp_garment(garment: jax.Array, grid: jax.Array, piece_map: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The flow and the warped channels. The torso's piece shows wherever a sleeve's flow misses the garment."""
    flows = upsample_grid(grid)
    own = select_flow(flows, piece_map)
    flow = jnp.where(sample(garment[..., 3:4], own) > 0.5, own, flows[..., 0, :])
    return flow, sample(garment, flow)


def _estimate_similarity(person: jax.Array) -> Float[Array, "batch rows columns 2"]:
    """The flow that the network starts from: it maps the torso to where a framed garment usually has it."""
    height, width = person.shape[1:3]
    torso = person[..., :1]
    area = torso.sum((1, 2), keepdims=True) + 1
    centre = (torso * pixel_centres((height, width))).sum((1, 2), keepdims=True) / area
    scale = 0.5 * height / jnp.sqrt(jnp.maximum(area, 0.03 * height * width))
    cells = GRID_STRIDE * pixel_centres((height // GRID_STRIDE, width // GRID_STRIDE))
    return (cells - centre) * scale + np.array([0.5 * width, 0.55 * height], np.float32)


def _decode_displacement(
    outputs: Float[Array, "batch rows columns pieces 8"], person: jax.Array
) -> Float[Array, "batch rows columns pieces 2"]:
    """An affine map for each piece, averaged over its body parts, plus a smoothed local term.

    The bending loss resists a purely local output, which therefore learns large movements slowly.
    """
    parts = jax.vmap(pool_average, (0, None))(person[..., : len(PART_GROUPS)], GRID_STRIDE)
    weights = parts.reshape(*parts.shape[:3], PIECE_COUNT, -1).sum(-1, keepdims=True) + 1e-4
    weights /= weights.sum((1, 2), keepdims=True)
    cells = pixel_centres(outputs.shape[1:3])[:, :, None] * (4 / outputs.shape[1])
    x, y = jnp.split(cells - (cells * weights).sum((1, 2), keepdims=True), 2, -1)
    shift, along_x, along_y = jnp.split((outputs[..., 2:] * weights).sum((1, 2), keepdims=True), 3, -1)
    return shift + along_x * x + along_y * y + jax.vmap(blur_gaussian, (0, None))(outputs[..., :2], 0.8)


def _encode_positions(points: jax.Array, height: int) -> jax.Array:
    angles = (points[..., None] / height * np.pi * 2.0 ** np.arange(-1, 5)).reshape(*points.shape[:-1], -1)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


class GarmentWarp(nn.Module):
    """Attention over both frames regresses the flows. A second stage sees the warped garment and corrects them.

    `widths` are of the levels up to GRID_STRIDE. `features` is a frozen backbone's map of the garment.
    """

    widths: tuple[int, ...]
    attention_depth: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, inputs: WarpInputs, features: jax.Array | None = None) -> WarpOutputs:
        dtype, width, height = self.dtype, self.widths[-1], inputs.person.shape[1]
        piece_map, start = jax.vmap(assign_pieces)(inputs.person), _estimate_similarity(inputs.person)
        patch_size = GRID_STRIDE >> (len(self.widths) - 1)

        def split_patches(x: jax.Array) -> jax.Array:
            return space_to_depth(x.astype(dtype), patch_size)

        def encode_patches(depths: tuple[int, ...], *patches: jax.Array) -> list[jax.Array]:
            return Encoder(self.widths, depths[-len(self.widths) :], dtype)(jnp.concatenate(patches, -1))

        def decode_map(x: jax.Array, skips: list[jax.Array], channels: int) -> jax.Array:
            x = project_channels(
                Decoder((1,) * len(skips), dtype)(x, skips), patch_size**2 * channels, dtype, SMALL_INIT
            )
            return 4 * depth_to_space(x, patch_size).astype(jnp.float32)

        def predict_displacement(x: jax.Array, unit: float) -> jax.Array:
            x = project_channels(nn.RMSNorm()(x.astype(jnp.float32)), 8 * PIECE_COUNT, "float32", nn.initializers.zeros)
            return unit * height * _decode_displacement(x.reshape(*x.shape[:3], PIECE_COUNT, 8), inputs.person)

        person_patches = split_patches(inputs.person)
        *garment_skips, garment = encode_patches((0, 1, 1, 0), split_patches(inputs.garment))
        cells = GRID_STRIDE * pixel_centres(garment.shape[1:3])
        garment += project_channels(_encode_positions(cells, height), width, dtype)
        if features is not None:
            garment += project_channels(nn.RMSNorm(dtype=dtype)(features), width, dtype)
        person = encode_patches((0, 0, 1, 0), person_patches)[-1]
        person += project_channels(_encode_positions(start, height), width, dtype)
        tokens = jnp.concatenate([person, garment], 1)
        for _ in range(self.attention_depth):
            tokens = AttentionBlock(dtype, mlp_ratio=3)(tokens)
        person, garment = jnp.split(tokens, 2, 1)

        source = jnp.concatenate([inputs.garment, decode_map(garment, garment_skips, 1)], -1)
        person = ResidualBlock(dtype)(person)
        coarse = start[..., None, :] + predict_displacement(person, 0.03)

        def describe_warp(warped: jax.Array) -> jax.Array:
            visible = warped[..., 3:4] * jax.nn.sigmoid(warped[..., 4:])
            maps = [warped[..., :4], visible, jax.nn.one_hot(piece_map, PIECE_COUNT)]
            return split_patches(jax.lax.stop_gradient(jnp.concatenate(maps, -1)))

        coarse_patches = describe_warp(_warp_garment(jax.lax.stop_gradient(source), coarse, piece_map)[1])
        person += encode_patches((0, 0, 1, 0), person_patches, coarse_patches)[-1]
        person = ResidualBlock(dtype)(AttentionBlock(dtype, mlp_ratio=3)(person))
        refined = coarse + predict_displacement(person, 0.01)
        flow, warped = _warp_garment(source, refined, piece_map)

        *skips, layout = encode_patches((1, 1, 1, 0), person_patches, describe_warp(warped))
        logits = decode_map(AttentionBlock(dtype, mlp_ratio=3)(layout + person), skips, len(RenderClass))
        return WarpOutputs(flow, warped, logits, piece_map, jnp.stack([coarse, refined], 1))
