"""Losses for a garment's flow, which has no ground truth. Each returns a value for each row of the batch."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ovton_jax.geometry.sampling import sample
from ovton_jax.image.filters import estimate_signed_distance


def average_masked(values: Float[Array, "batch ..."], weights: Float[Array, "batch ..."]) -> Float[Array, " batch"]:
    axes = tuple(range(1, values.ndim))
    return (values * weights).sum(axes) / (weights.sum(axes) + 1)


def _compute_length(vectors: jax.Array, floor: float) -> jax.Array:
    """Charbonnier's smooth norm over the last axis."""
    return jnp.sqrt(jnp.square(vectors).sum(-1) + floor**2) - floor


def build_outline_costs(garment_mask: Bool[Array, "height width"]) -> Float[Array, "height width 2"]:
    """About how many pixels each point lies outside the garment, and inside it. The coarse term gives a long reach."""
    fine, coarse = (estimate_signed_distance(garment_mask, sigma)[..., None] * np.array([-1, 1]) for sigma in (1.5, 8))
    return jax.nn.softplus(2 * fine) / 2 + jax.nn.relu(coarse - 8) / 2


def compute_outline_loss(
    costs: Float[Array, "batch garment_height garment_width 2"],
    flow: Float[Array, "batch height width 2"],
    inside: Float[Array, "batch height width"],
    outside: Float[Array, "batch height width"],
) -> Float[Array, " batch"]:
    """Pixels weighted by `inside` should sample the garment, and those weighted by `outside` should not."""
    sampled = sample(costs, flow)
    overshoot = jnp.abs(flow - jnp.clip(flow, 0, np.array(costs.shape[2:0:-1]))).sum(-1)
    total = (sampled[..., 0] + overshoot / 2) * inside + sampled[..., 1] * outside
    return total.sum((1, 2)) / (inside.sum((1, 2)) + 100)


def compute_bending_loss(
    grid: Float[Array, "batch rows columns pieces 2"], weights: Float[Array, "batch rows columns pieces"]
) -> Float[Array, " batch"]:
    """The mean size of the second differences, which are 0 for an affine map."""
    centre = grid[:, 1:-1, 1:-1]
    along_y, along_x = grid[:, 2:, 1:-1] + grid[:, :-2, 1:-1], grid[:, 1:-1, 2:] + grid[:, 1:-1, :-2]
    mixed = (grid[:, 2:, 2:] + grid[:, :-2, :-2] - grid[:, 2:, :-2] - grid[:, :-2, 2:]) / 4
    differences = jnp.concatenate([along_y - 2 * centre, along_x - 2 * centre, 2**0.5 * mixed], -1)
    return average_masked(_compute_length(differences, 0.5), weights[:, 1:-1, 1:-1])


def compute_rigidity_loss(
    grid: Float[Array, "batch rows columns pieces 2"], weights: Float[Array, "batch rows columns pieces"]
) -> Float[Array, " batch"]:
    """How far each cell's Jacobian is from a rotation at the first piece's mean scale, relative to that scale."""
    along_x, along_y = jnp.diff(grid, axis=2)[:, :-1], jnp.diff(grid, axis=1)[:, :, :-1]
    turned = jnp.stack([along_y[..., 1], -along_y[..., 0]], -1)  # equals `along_x` for a similarity
    scale, weights = _compute_length((along_x + turned) / 2, 1e-3), weights[:, :-1, :-1]
    mean_scale = jax.lax.stop_gradient(average_masked(scale[..., 0], weights[..., 0]))[:, None, None, None] + 1e-3
    error = jnp.concatenate([(along_x - turned) / 2, (scale - mean_scale)[..., None]], -1) / mean_scale[..., None]
    return average_masked(_compute_length(error, 0.05), weights)


def compute_seam_loss(
    grid: Float[Array, "batch rows columns pieces 2"], seams: Float[Array, "batch rows columns others"]
) -> Float[Array, " batch"]:
    """The distance between the first piece's flow and each other's, where `seams` says that they are joined."""
    weights = seams / (seams.sum((1, 2), keepdims=True) + 1e-12)
    return (_compute_length(grid[..., 1:, :] - grid[..., :1, :], 2.0) * weights).sum((1, 2)).mean(-1)
