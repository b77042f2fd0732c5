"""The thin plate spline (Bookstein 1989): the map through given points that bends least."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ovton_jax.geometry.control_points import matmul, normalise, squared_distances

# These keep the system solvable in float32.
_RIDGE = 1e-5  # on the affine part, for points on one line
_CROWDED = 1e-4  # a squared distance, normalised: points this near one another get this much smoothing


@jax.jit
def thin_plate_spline(
    source: ArrayLike,
    target: ArrayLike,
    queries: ArrayLike,
    *,
    smoothing: ArrayLike = 0.0,
    valid: ArrayLike | None = None,
) -> jax.Array:
    """The spline that takes `source` (..., N, 2) to `target` (..., N, 2), at `queries` (..., Q, 2).

    f(x) = A x + b + sum_i w_i U(|x - source_i|), with U(r) = r^2 log r. `smoothing` is added to the kernel's diagonal,
    with lengths in units of the source points' RMS radius: 0 passes through the points, and large values approach the
    best affine map. `valid` (..., N) is false for padding. Leading axes broadcast.

    Source points within about 1% of that radius of one another go towards the mean of their targets. If all lie on one
    line, lengths across it stay as they are.

    To warp a picture, map the output's pixel centres back onto it, and sample there.
    """
    valid = jnp.ones(jnp.shape(source)[-2], bool) if valid is None else jnp.asarray(valid, bool)
    return _spline(source, target, queries, valid, smoothing)


@partial(jnp.vectorize, signature="(n,2),(n,2),(q,2),(n),()->(q,2)")
def _spline(
    source: jax.Array, target: jax.Array, queries: jax.Array, valid: jax.Array, smoothing: jax.Array
) -> jax.Array:
    points = normalise(source, target, queries, valid)
    pairs = valid & valid[:, None] & ~jnp.eye(len(valid), dtype=bool)
    squared = squared_distances(points.source, points.source)
    neighbours = jnp.sum(jnp.exp(-squared / _CROWDED), axis=1, where=pairs)
    # A padded point's row says only that its weight is zero.
    kernel = _radial_basis(squared) * pairs + jnp.diag(jnp.where(valid, smoothing + _CROWDED * neighbours, 1))
    affine = jnp.column_stack([points.source, valid])
    system = jnp.block([[kernel, affine], [affine.T, -_RIDGE * jnp.eye(3)]])
    # Fitting displacements makes the ridge pull towards no change, instead of towards collapse.
    solution = jnp.linalg.solve(system, jnp.pad(points.target - points.source, [(0, 3), (0, 0)]))
    weights, linear, shift = solution[:-3], solution[-3:-1], solution[-1]
    bending = matmul(_radial_basis(squared_distances(points.queries, points.source)), weights)
    return points.to_target(points.queries + bending + matmul(points.queries, linear) + shift)


def _radial_basis(squared: jax.Array) -> jax.Array:
    return 0.5 * squared * jnp.log(jnp.maximum(squared, 1e-12))
