"""KP-VTON's warp (section 3.6): a thin plate spline for the torso, and moving least squares for each sleeve.

The torso and the two sleeves are warped as separate pieces, so a sleeve that crosses the torso cannot smear it.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.geometry.mls import Kind, moving_least_squares
from ovton_jax.geometry.sampling import pixel_centres
from ovton_jax.geometry.tps import thin_plate_spline
from ovton_jax.labels import KPVTON_CATEGORIES, Points, Size

MAX_POINTS = max(len(category.landmarks) for category in KPVTON_CATEGORIES)
# The paper's control points, numbered from 1, for each of KPVTON_CATEGORIES.
TORSO_POINTS = ((*range(2, 8), *range(12, 21), 25), (*range(2, 8), *range(16, 25), 33), tuple(range(2, 16)))
SLEEVE_POINTS = ((range(8, 12), range(21, 25)), (range(8, 16), range(25, 33)), ((), ()))
_STEPS_PER_EDGE = 3


def sleeve_outline(kind: int, side: int) -> list[int]:
    """Indices around a sleeve. We add the torso's point at each end, so that the sleeve stays sewn on."""
    numbers = SLEEVE_POINTS[kind][side]
    return list(range(numbers[0] - 2, numbers[-1] + 1)) if numbers else []


def _control_table() -> np.ndarray:
    """(kind, piece, control point, landmark): each control point as a mix of landmarks. Padding is all zero."""
    table = np.zeros((len(KPVTON_CATEGORIES), 3, 10 * _STEPS_PER_EDGE, MAX_POINTS), np.float32)
    landmarks = np.eye(MAX_POINTS)
    # Points along a sleeve's edges keep it from bulging between landmarks.
    shares = np.arange(_STEPS_PER_EDGE)[:, None, None] / _STEPS_PER_EDGE
    for kind, torso in enumerate(TORSO_POINTS):
        table[kind, 0, : len(torso)] = landmarks[np.array(torso) - 1]
        for side in range(2):
            corners = landmarks[sleeve_outline(kind, side)]
            between = (corners + shares * (np.roll(corners, -1, axis=0) - corners)).reshape(-1, MAX_POINTS)
            table[kind, 1 + side, : len(between)] = between
    return table


_CONTROLS = _control_table()


def pad_points(points: Points) -> np.ndarray:
    """Every kind of top as MAX_POINTS landmarks, so that one compiled program serves them all."""
    return np.pad(points, ((0, MAX_POINTS - len(points)), (0, 0))).astype(np.float32)


@partial(jax.jit, static_argnames=("size", "sleeves"))
def piece_flows(
    flat: jax.Array, worn: jax.Array, kind: jax.Array, size: Size, *, smoothing: float = 0.0, sleeves: Kind = "affine"
) -> jax.Array:
    """Where each pixel of a picture of `size` lies on the flat top: (..., 3, height, width, 2).

    The pieces are the torso and the left and right sleeve. `flat` and `worn` are (..., MAX_POINTS, 2), each in its own
    picture's pixels, and `kind` (...) indexes KPVTON_CATEGORIES. A vest's sleeve flows mean nothing.
    """
    controls = jnp.asarray(_CONTROLS)[kind]
    valid = controls.any(-1)
    on_person, on_flat = (jnp.einsum("...pcl,...lx->...pcx", controls, xy, precision="highest") for xy in (worn, flat))
    queries = pixel_centres(size).reshape(-1, 2)
    torso_count = max(map(len, TORSO_POINTS))
    torso = thin_plate_spline(
        on_person[..., :1, :torso_count, :],
        on_flat[..., :1, :torso_count, :],
        queries,
        smoothing=smoothing,
        valid=valid[..., :1, :torso_count],
    )
    both_sleeves = moving_least_squares(
        on_person[..., 1:, :, :], on_flat[..., 1:, :, :], queries, kind=sleeves, alpha=1.5, valid=valid[..., 1:, :]
    )
    return jnp.concatenate([torso, both_sleeves], axis=-3).reshape(*valid.shape[:-1], *size, 2)
