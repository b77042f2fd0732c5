"""Intersection over union of groups of labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovton_jax.labels import ARMS, BODY_GROUPS, LOWER_CLOTHES, UNLABELLED, UPPER_CLOTHES, Parse

PARSE_SCORE_GROUPS: Mapping[str, Sequence[int]] = {
    "hair": (Parse.HAIR,),
    "face": (Parse.FACE,),
    "top": UPPER_CLOTHES,
    "bottom": LOWER_CLOTHES,
    "arms": ARMS,
}
# The ten groups that a photo from the thighs up shows.
BODY_SCORE_GROUPS = {name: parts for name, parts in BODY_GROUPS.items() if not name.endswith(("shin", "foot"))}


def overlaps(
    predicted: jax.Array | np.ndarray, truth: jax.Array | np.ndarray, groups: Mapping[str, Sequence[int]]
) -> tuple[jax.Array, jax.Array]:
    """Intersection and union in pixels, (..., groups), of label maps (..., height, width). Sum both, then divide."""
    table = np.array([[label in group for group in groups.values()] for label in range(256)])
    # Under JAX, every new size of photo would be compiled for.
    arrays: Any = np if isinstance(predicted, np.ndarray) and isinstance(truth, np.ndarray) else jnp
    ours = arrays.asarray(table)[predicted] & (truth != UNLABELLED)[..., None]
    theirs = arrays.asarray(table)[truth]
    return (ours & theirs).sum((-3, -2)), (ours | theirs).sum((-3, -2))
