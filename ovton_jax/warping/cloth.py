"""Stretches one panel over a body part, and joins such panels into a garment."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.image.fields import grown, outline_of
from ovton_jax.labels import Mask, Picture
from ovton_jax.warping.panels import SPREAD, Panel
from ovton_jax.warping.strips import SIDES, Coordinates, Strip, tidy_edges
from ovton_jax.warping.warped_garment import WarpedGarment, WarpedPiece

_FAR = np.float32(100)


@dataclass(frozen=True, kw_only=True)
class Laid:
    """A panel on the wearer's canvas."""

    cloth: Picture
    flow: np.ndarray  # where each pixel lies on the cloth
    sideways: np.ndarray  # -1 to 1 between the panel's edges
    mask: Mask
    depth: np.ndarray  # signed distance to the nearer of those edges
    share: np.ndarray | float = 1.0  # its opacity over the panels before it


def lay(panel: Panel, strip: Strip, place: Coordinates, body: np.ndarray, span: tuple[float, float]) -> Laid:
    """Stretches the panel over the stations of `span`. It keeps its width, unless the `body`'s edges are wider."""
    stretch = (panel.end - panel.first) / max(span[1] - span[0], 0.05)
    half = np.interp(panel.first + (strip.stations - span[0]) * stretch, panel.stations, panel.half_widths)
    if panel.flat:  # what is spread wider than the body hangs in folds
        half -= 0.55 * np.maximum(half - (body[1] - body[0]) / 2, 0)
    edges = SIDES * np.maximum(SIDES * body, SIDES * body.mean(0) + half)
    sideways, depth = strip.within(tidy_edges(edges, np.ones(len(half), bool), 0.2, 0.04), place)
    station = panel.first + (place.along - span[0]) * stretch
    shares = (sideways / SPREAD + 1) / 2, (station - panel.first) / (panel.last - panel.first)
    flow = cv2.merge(
        [
            (share * np.float64(side - 1)).astype(np.float32)
            for share, side in zip(shares, panel.cloth.shape[1::-1], strict=True)
        ]
    )
    above_hem = station < np.interp(sideways, np.linspace(-SPREAD, SPREAD, len(panel.hem)), panel.hem)
    mask = above_hem & (np.abs(sideways) < 1) & (place.along > span[0])
    return Laid(cloth=panel.cloth, flow=flow, sideways=sideways, mask=mask, depth=depth)


def join_panels(
    panels: Sequence[Laid], mask: Mask, creases: np.ndarray | float, *, zoom: float, is_flat: bool
) -> WarpedGarment:
    """`creases` is 1 where one panel meets another behind it. A garment that `is_flat` has no shading of its own."""
    pieces, turned_away = [], np.zeros(mask.shape, np.float32)
    for panel in panels:
        opacity = np.broadcast_to(panel.share, mask.shape).astype(np.float32)
        pieces.append(WarpedPiece(texture=panel.cloth, flow=np.stack(cv2.split(panel.flow)), opacity=opacity))
        turned_away += opacity * (panel.sideways**2 - turned_away)
    depth = np.max([np.where(grown(panel.mask, 3), panel.depth, -_FAR) for panel in panels], axis=0)
    shading = (1 - (0.22 if is_flat else 0.08) * turned_away.clip(0, 1) ** 1.5) * (1 - 0.25 * creases)
    return WarpedGarment(pieces=pieces, outline=outline_of(mask, depth), shading=shading, zoom=zoom)
