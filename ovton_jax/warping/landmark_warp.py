"""Warps a top onto a person piece by piece, and decides which piece shows where."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import cv2
import jax
import numpy as np

from ovton_jax.geometry.frames import Frame, resample
from ovton_jax.geometry.warp import pad_points, piece_flows
from ovton_jax.image.fields import coverage, grown, signed_distance
from ovton_jax.inference.programs import traced_once
from ovton_jax.labels import (
    KPVTON_CATEGORIES,
    VEST,
    Garment,
    Mask,
    Picture,
    Size,
)
from ovton_jax.landmarks.pieces import cut_pieces, piece_outlines
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.matte_gaps import find_armpit_gaps, find_strap_gaps
from ovton_jax.warping.occlusion import (
    ArmMasks,
    below_armpit,
    contact_shadow,
    depth_outside,
    sleeves_on_top,
    visible_pieces,
)
from ovton_jax.warping.product_pieces import PIECE_REACH, SPLINE_SMOOTHING
from ovton_jax.warping.textures import build_piece, build_texture, find_inward_offsets, sample_map
from ovton_jax.warping.warped_garment import OVERSAMPLING, WarpedGarment

_CUTTING_SIZE = (640, 640)
_FLOW_STRIDE = 6  # the flows are smooth, so they are solved on a coarse grid
_SEAM_WIDTH = 1.5  # pixels over which a sleeve is blended in


@dataclass(frozen=True, kw_only=True)
class TopPieces:
    """A top in pieces, ready for any person. The maps are in the `cutting` frame of its `picture`."""

    picture: Picture
    garment: Garment
    laid_flat: bool
    cutting: Frame
    matte: np.ndarray
    shapes: list[np.ndarray]  # signed distance to each piece
    into_pieces: list[np.ndarray]  # offsets, so that the cloth carries on past each outline


def cut_top(garment: GarmentAnalysis) -> TopPieces:
    top = garment.get_top_cutout()
    cutting = Frame.around(top.garment.box, _CUTTING_SIZE, margin=0.1)
    flat, matte = top.garment.moved(cutting.matrix), resample(top.matte, cutting.matrix, cutting.size)
    mask, count = matte > 0.5, 1 if flat.category is VEST else 3
    image = cutting.picture(top.picture)
    mask &= ~find_strap_gaps(image, mask, flat)
    shares = cut_pieces(flat, np.ones_like(mask))[:count]
    pieces = shares & mask
    # Hair and arms hide parts of a worn top, which its outline restores.
    whole = np.asarray(pieces.any(0) | (piece_outlines(flat, cutting.size).any(0) & top.garment.worn))
    pieces &= ~find_armpit_gaps(image, mask, flat)
    return TopPieces(
        picture=top.picture,
        garment=top.garment,
        laid_flat=top.laid_flat,
        cutting=cutting,
        matte=matte,
        # They overlap, so that seams do not open.
        shapes=[signed_distance(grown(shape, 6) & whole) for shape in shares & whole],
        into_pieces=[find_inward_offsets(piece if piece.any() else mask) for piece in pieces],
    )


@cache
def _flows_on(grid: Size) -> Callable:
    return jax.jit(traced_once(partial(piece_flows, size=grid, smoothing=SPLINE_SMOOTHING), "piece flows", grid))


def warp_top(
    top: TopPieces, worn: Garment, person: PersonAnalysis, arms: ArmMasks, behind: Mask | None = None
) -> WarpedGarment:
    """`worn` holds the landmarks that the top is to have on `person`. Its torso goes `behind` that mask."""
    size, flat, count = person.image.shape[:2], top.garment.moved(top.cutting.matrix), len(top.shapes)
    grid = size[0] // _FLOW_STRIDE, size[1] // _FLOW_STRIDE
    kind = KPVTON_CATEGORIES.index(flat.category)
    flows = _flows_on(grid)(pad_points(flat.points), pad_points(worn.points / _FLOW_STRIDE), np.int32(kind))
    flows = [cv2.resize(flow, size[::-1]) for flow in np.asarray(flows)[:count]]
    enlargement = float(np.ptp(worn.points[:, 1]) / max(np.ptp(flat.points[:, 1]), 1))

    distances = []
    for index, (shape, flow, polygon) in enumerate(zip(top.shapes, flows, piece_outlines(worn, size), strict=False)):
        warped = sample_map(shape, flow) * np.float32(enlargement)
        # Far from its landmarks a flow can fold back onto the piece, and inside a bent sleeve it can miss it.
        near = signed_distance(polygon)
        if index:
            warped = cv2.GaussianBlur(np.clip(warped, near, near + 0.015 * size[0]), (0, 0), 2)
        distances.append(np.minimum(warped, near + PIECE_REACH * size[0]))
    torso, *sleeves = visible_pieces(distances, worn, arms)
    if behind is not None:
        torso = np.minimum(torso, depth_outside(behind))
    outline = np.max([torso, *sleeves], axis=0)
    below_armpits = [below_armpit(worn, side, size) for side in "lr"[: len(sleeves)]]
    over = sleeves_on_top(torso, sleeves, below_armpits)

    zoom = 1 / person.frame.scale
    texture = build_texture(top.picture, top.cutting, OVERSAMPLING * zoom * enlargement)
    opacities = [np.ones(size, np.float32), *(coverage(sleeve, _SEAM_WIDTH / min(zoom, 1)) for sleeve in over)]
    pieces = [build_piece(texture, *maps) for maps in zip(flows, top.into_pieces, opacities, strict=True)]
    return WarpedGarment(pieces=pieces, outline=outline, shading=contact_shadow(over, below_armpits, size), zoom=zoom)
