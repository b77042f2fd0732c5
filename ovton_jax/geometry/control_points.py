"""What the warps share: control points in well-conditioned coordinates, and float32 products on every device."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

# TPUs and GPUs otherwise multiply in reduced precision, which moves points by whole pixels.
matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@dataclass(frozen=True, kw_only=True)
class Normalised:
    """One warp's inputs, in units of the source points' root mean square distance from their centre."""

    source: jax.Array  # (N, 2), centred; zero where padded
    target: jax.Array  # (N, 2), centred on its own mean; zero where padded
    queries: jax.Array  # (Q, 2), moved like `source`
    unit: jax.Array
    target_centre: jax.Array

    def to_target(self, points: jax.Array) -> jax.Array:
        """Normalised points in the target's own coordinates."""
        return points * self.unit + self.target_centre


def normalise(source: jax.Array, target: jax.Array, queries: jax.Array, valid: jax.Array) -> Normalised:
    """Points that are not `valid` may hold anything, NaN included."""
    count = jnp.maximum(valid.sum(), 1)

    def centred(points: jax.Array) -> tuple[jax.Array, jax.Array]:
        centre = jnp.where(valid[:, None], points, 0).sum(0) / count
        return jnp.where(valid[:, None], points - centre, 0), centre

    (source, source_centre), (target, target_centre) = centred(source), centred(target)
    variance = jnp.square(source).sum() / count
    # Points that all coincide have no size of their own, only rounding error.
    unit = jnp.sqrt(jnp.where(variance > 1e-12 * (1 + jnp.square(source_centre).sum()), variance, 1))
    return Normalised(
        source=source / unit,
        target=target / unit,
        queries=(queries - source_centre) / unit,
        unit=unit,
        target_centre=target_centre,
    )


def squared_distances(queries: jax.Array, points: jax.Array) -> jax.Array:
    """(Q, N). From differences, since expanding the square cancels badly near a control point."""
    return jnp.square(queries[:, :1] - points[:, 0]) + jnp.square(queries[:, 1:] - points[:, 1])
