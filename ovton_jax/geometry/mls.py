"""Moving least squares deformation (Schaefer, McPhail and Warren 2006)."""

from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ovton_jax.geometry.control_points import normalise, squared_distances

Kind = Literal["affine", "similarity", "rigid"]

_NEAR = 1e-8  # a squared distance, normalised: keeps a weight finite on its control point
_RIDGE = 1e-5  # a share of the weighted spread: decides what points on one line leave open


@partial(jax.jit, static_argnames="kind")
def moving_least_squares(
    source: ArrayLike,
    target: ArrayLike,
    queries: ArrayLike,
    *,
    kind: Kind,
    alpha: ArrayLike = 1.0,
    valid: ArrayLike | None = None,
) -> jax.Array:
    """The deformation that takes `source` (..., N, 2) to `target` (..., N, 2), at `queries` (..., Q, 2).

    Each query v moves by the map l of the given `kind` that minimises sum_i w_i |l(source_i) - target_i|^2, with
    w_i = 1 / |source_i - v|^(2 alpha): equation 1 of the paper. `valid` (..., N) is false for padding. Leading axes
    broadcast.

    Where source points on one line leave an affine map open, it is the similarity. A single point only translates.
    """
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {get_args(Kind)}, not {kind!r}")
    mask = jnp.ones(jnp.shape(source)[-2], bool) if valid is None else jnp.asarray(valid, bool)
    deform = jnp.vectorize(partial(_deform, kind), signature="(n,2),(n,2),(q,2),(n),()->(q,2)")
    return deform(source, target, queries, mask, alpha)


def _deform(
    kind: Kind, source: jax.Array, target: jax.Array, queries: jax.Array, valid: jax.Array, alpha: jax.Array
) -> jax.Array:
    """Points are complex numbers here: a similarity is z -> a z, and an affine map z -> a z + b conj(z)."""
    points = normalise(source, target, queries, valid)
    distances = squared_distances(points.queries, points.source) + _NEAR
    weights = jax.nn.softmax(jnp.where(valid, -alpha * jnp.log(distances), -1e9))

    def mean(values: jax.Array) -> jax.Array:
        return (weights * values).sum(-1, keepdims=True)

    p, q, v = (xy[:, 0] + 1j * xy[:, 1] for xy in (points.source, points.target, points.queries))
    p_star, q_star = mean(p), mean(q)
    p_hat, q_hat, offset = p - p_star, q - q_star, v[:, None] - p_star
    # The same small term above and below leaves the identity when the points have no spread.
    spread = mean(_squared_norm(p_hat)) + 1e-11
    similarity = (mean(q_hat * p_hat.conj()) + 1e-11) / spread
    if kind == "rigid":
        collapsed = _squared_norm(similarity) < 1e-12
        rotation = jnp.where(collapsed, 1, similarity)
        moved = rotation / jnp.abs(rotation) * offset
    else:
        moved = similarity * offset
    if kind == "affine":
        # Fit what the similarity leaves to the part of conj(z) that z does not explain.
        overlap = mean(p_hat * p_hat).conj() / spread
        basis = p_hat.conj() - overlap * p_hat
        shear = mean((q_hat - similarity * p_hat) * basis.conj()) / (mean(_squared_norm(basis)) + _RIDGE * spread)
        moved += shear * (offset.conj() - overlap * offset)
    moved += q_star
    return points.to_target(jnp.concatenate([moved.real, moved.imag], axis=-1))


def _squared_norm(z: jax.Array) -> jax.Array:
    return jnp.square(z.real) + jnp.square(z.imag)
