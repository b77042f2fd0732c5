"""Adjusts a top's predicted landmarks for `auto`, so that it is worn as the old one was."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ovton_jax.conditioning.agnostic_person import AgnosticPerson
from ovton_jax.conditioning.tucking import Tuck
from ovton_jax.conditioning.undress import OLD_TOP
from ovton_jax.image.fields import grown
from ovton_jax.image.silhouettes import reach, unit
from ovton_jax.labels import VEST, Category, Garment, Mask, mask_of
from ovton_jax.landmarks.drape import sleeve_edges
from ovton_jax.warping.landmark_warp import TopPieces

# In torsos: how far a side may move in and out to meet the old silhouette, and how far cloth stands off bare skin.
_GIVE_IN, _GIVE_OUT, _EASE = 0.14, 0.08, 0.022


def prepare_flat_landmarks(top: TopPieces) -> Garment:
    return _rounded(top.garment) if top.laid_flat else top.garment


def fit_landmarks(worn: Garment, agnostic: AgnosticPerson, tuck_mode: str) -> tuple[Garment, Tuck | None]:
    torso = agnostic.person.stature.torso
    worn = _on_the_old_silhouette(worn, agnostic, torso)
    tuck = Tuck.of(agnostic, worn, tuck_mode)
    return tuck.gathered(worn) if tuck else worn, tuck


def _rounded(flat: Garment) -> Garment:
    """Around a body, a top is narrower than on a bed. Its width gives its scale, so it would come out too short."""
    middle, half = (flat["chest_l"] + flat["chest_r"]) / 2, (flat["chest_r"] - flat["chest_l"]) / 2
    shift = np.interp((flat.points - middle) @ half / max(half @ half, 1), (-1, -0.4, 0.4, 1), (0.22, 0, 0, -0.22))
    return replace(flat, points=flat.points + shift[:, None] * half)


def _on_the_old_silhouette(top: Garment, agnostic: AgnosticPerson, torso: float) -> Garment:
    """The old silhouette shows the body's shape, so the sides of the trunk and sleeves move to it if it is near.

    Moving landmarks takes the cloth along. Moving the outline would cut trims off, or run past the cloth's edge.
    """
    points, old, figure = top.points.copy(), agnostic.undressed.old, _silhouette(agnostic, torso)

    def gap(name: str, opposite: str) -> float:
        """From a landmark outwards to the silhouette, fading to 0 at the give."""
        half = (top[name] - top[opposite]) / 2
        radius = float(np.linalg.norm(half))
        if (edge := reach(figure, top[name] - half, unit(half), radius + 1)) is not None:
            found, give = edge - radius, _GIVE_IN * torso
        else:
            found, give = reach(old, top[name], unit(half), _GIVE_OUT * torso) or 0, _GIVE_OUT * torso
        return found * np.clip(3 - 3 * abs(found) / give, 0, 1)

    for edge in _edges(top.category):
        gaps = np.array([gap(*pair) for pair in edge])
        # A side moves out only as a whole, or it would bulge where an old sleeve flared.
        gaps = np.minimum(gaps, np.median(gaps.clip(0)))
        for (name, opposite), move in zip(edge, gaps, strict=True):
            points[top.category.indices(name)] += move * unit(top[name] - top[opposite])
    return top.at(points)


def _edges(category: Category) -> Iterator[list[tuple[str, str]]]:
    """The landmarks down each side of the trunk and of the sleeves, each with the one across from it."""
    for side, other in ("lr", "rl"):
        yield [(f"{name}_{side}", f"{name}_{other}") for name in ("chest", "waist", "hem")]
        if category is not VEST:
            outer, inner = ([f"{name}_{side}" for name in edge] for edge in sleeve_edges(category))
            yield list(zip(outer, inner, strict=True))
            yield list(zip(inner[1:], outer[1:], strict=True))


def _silhouette(agnostic: AgnosticPerson, torso: float) -> Mask:
    parse = agnostic.person.parse
    return agnostic.undressed.old | grown((parse > 0) & ~mask_of(parse, OLD_TOP), _EASE * torso)
