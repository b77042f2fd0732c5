"""Runs the learned warp on a top."""

from dataclasses import dataclass

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int16

from ovton_jax.data.garment_pairs import GARMENT_MARGIN
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.fields import coverage, grown, signed_distance
from ovton_jax.inference.networks import Network
from ovton_jax.labels import LOWER_CLOTHES, LabelMap, Mask, Parse, Picture, RenderClass, Size, Tree, mask_of
from ovton_jax.landmarks.pieces import neck_opening
from ovton_jax.models.garment_warp import PIECE_COUNT, GarmentWarp, upsample_grid
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import WORKING_SIZE, PersonAnalysis
from ovton_jax.warping.inputs import build_warp_inputs
from ovton_jax.warping.matte_gaps import find_armpit_gaps, find_strap_gaps
from ovton_jax.warping.textures import build_piece, build_texture, find_inward_offsets, sample_map
from ovton_jax.warping.warped_garment import OVERSAMPLING, WarpedGarment

_TUCK_INPUTS = {"auto": 0.0, "yes": 1.0, "no": -1.0}
_CHEST_HEIGHT, _NECKLINE_MARGIN = 0.45, 0.01  # in torso lengths below the shoulders, and of the frame's height
_MAX_CORRECTION = 0.04  # of the warped outline by the segmentation map, as a fraction of the height
_LOGIT_BLUR = 0.7  # in the network's pixels; its patches leave a faint grid


@dataclass(frozen=True, kw_only=True)
class EncodedGarment:
    """One top, ready for any person. The maps are in `frame`, and the network's inputs in a smaller copy of it."""

    source_image: Picture
    frame: Frame
    shape: Float[np.ndarray, "height width"]  # signed distance to what shows when it is worn
    opening: Float[np.ndarray, "height width"]  # signed distance to the neck opening
    inward_offsets: Int16[np.ndarray, "height width 2"]
    small_image: Picture
    small_matte: Float[np.ndarray, "rows columns"]
    features: Float[np.ndarray, "feature_rows feature_columns channels"] | None  # None if the warp has no backbone


class LearnedWarp:
    def __init__(self, weights: str) -> None:
        self._network = Network(weights, "warp", GarmentWarp, _predict_warp)

    def encode_garment(self, garment: GarmentAnalysis) -> EncodedGarment:
        top = garment.get_top_cutout()
        frame = Frame.around(box_of(top.matte > 0.5), WORKING_SIZE, margin=GARMENT_MARGIN)
        small = frame.resized(self._network.size)
        image, matte = small.picture(top.picture), resample(top.matte, small.matrix, small.size)
        on_grey = (127.5 + (image - np.float32(127.5)) * matte[..., None]).round().astype(np.uint8)
        # The network sees the inside of the back too, as in training. The landmarks give a finer neckline than it does.
        flat, framed = top.garment.moved(frame.matrix), frame.picture(top.picture)
        opening = signed_distance(neck_opening(flat, frame.size), 2)
        mask = resample(top.matte, frame.matrix, frame.size) > 0.5
        shape = np.minimum(signed_distance(mask & ~find_strap_gaps(framed, mask, flat)), -opening)
        return EncodedGarment(
            source_image=top.picture,
            frame=frame,
            shape=shape,
            opening=opening,
            inward_offsets=find_inward_offsets((shape > 0) & ~find_armpit_gaps(framed, mask, flat)),
            small_image=image,
            small_matte=matte,
            features=jax.device_get(self._network.compute_features(on_grey)),
        )

    def warp_garment(
        self, garment: EncodedGarment, person: PersonAnalysis, bottoms: Mask, tuck_mode: str
    ) -> tuple[WarpedGarment, LabelMap]:
        """The warped top, and the dressed person's `RenderClass` ids. `bottoms` is where those are taken to show."""
        size, zoom = person.frame.size, 1 / person.frame.scale
        to_network = Frame.whole(size).resized(self._network.size)
        parse = np.where(mask_of(person.parse, LOWER_CLOTHES), np.uint8(Parse.TOP), person.parse)
        label_maps = [
            resample(labels, to_network.matrix, to_network.size, nearest=True)
            for labels in (np.where(bottoms, np.uint8(Parse.TROUSERS), parse), person.body)
        ]
        flows, piece_weights, logits = self._network(
            *label_maps, garment.small_image, garment.small_matte, np.float32(_TUCK_INPUTS[tuck_mode]), garment.features
        )
        flows = [_enlarge_map(flow, size) / np.float32(to_network.scale) for flow in flows]
        stretch = _measure_stretch(flows[0], person.parts("torso"))

        texture = build_texture(garment.source_image, garment.frame, OVERSAMPLING * zoom / stretch)
        distances = [sample_map(garment.shape, flow) / np.float32(stretch) for flow in flows]
        outline, opacities = distances[0], [np.ones(size, np.float32)]
        for distance, weight in zip(distances[1:], piece_weights[1:], strict=True):
            # A sleeve shows on its own body parts, unless its flow misses the garment where the torso's does not.
            own = signed_distance(_enlarge_map(weight, size) > 0.5, 2)
            opacities.append(coverage(np.minimum(own, distance - np.minimum(distances[0], 0)), 2))
            outline = np.maximum(outline, np.minimum(own, distance))
        pieces = [
            build_piece(texture, flow, garment.inward_offsets, opacity)
            for flow, opacity in zip(flows, opacities, strict=True)
        ]
        warped = WarpedGarment(pieces=pieces, outline=outline, shading=np.ones(size, np.float32), zoom=zoom)
        logits = [_enlarge_map(cv2.GaussianBlur(logit, (0, 0), _LOGIT_BLUR), size) for logit in logits]
        neckline = sample_map(garment.opening, flows[0]) / np.float32(stretch)
        classes = _refine_chest(np.argmax(logits, axis=0).astype(np.uint8), outline, neckline, person)
        # A hem that goes into no waistband is the garment's own, and no cloth lies far from the warped garment.
        classes[(classes == RenderClass.LOWER) & (distances[0] > 0) & ~grown(bottoms, 0.005 * size[0])] = (
            RenderClass.UPPER
        )
        stray = (classes == RenderClass.UPPER) & (outline < -_MAX_CORRECTION * size[0]) & ~person.parts("torso")
        classes[stray] = np.where(person.parts("arm", "hand"), RenderClass.SKIN, RenderClass.BACKGROUND)[stray]
        return warped, classes


def _refine_chest(classes: LabelMap, outline: np.ndarray, neckline: np.ndarray, person: PersonAnalysis) -> LabelMap:
    """Necklines and straps are finer than the segmentation map, so they follow the warped garment's outline."""
    margin, chest = _NECKLINE_MARGIN * len(classes), person.parts("torso", "head") & (person.heights < _CHEST_HEIGHT)
    classes[chest & (classes == RenderClass.UPPER) & (neckline > -margin) & (outline < 0)] = RenderClass.SKIN
    classes[grown(chest, margin) & (classes == RenderClass.SKIN) & (outline > 0)] = RenderClass.UPPER
    return classes


def _measure_stretch(flow: Float[np.ndarray, "height width 2"], mask: Mask) -> float:
    """The mean length in the garment's frame of one pixel of the person's."""
    along_x, along_y = (np.gradient(flow[::8, ::8], 8, axis=axis) for axis in (1, 0))
    areas = np.abs(along_x[..., 0] * along_y[..., 1] - along_x[..., 1] * along_y[..., 0])
    return max(float(np.sqrt(np.average(areas, weights=mask[::8, ::8] + 1e-6))), 0.1)


def _enlarge_map(array: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(array, size[::-1])


def _predict_warp(
    network: GarmentWarp,
    variables: Tree,
    parse: jax.Array,
    part_map: jax.Array,
    image: jax.Array,
    matte: jax.Array,
    tuck: jax.Array,
    features: jax.Array | None,
) -> list[jax.Array]:
    """Each piece's flow and weight, and each class's logit."""
    inputs = jax.vmap(build_warp_inputs)(parse, part_map, image / 255, matte, tuck)
    outputs: Tree = network.apply(variables, inputs, features)
    return [
        jnp.moveaxis(upsample_grid(outputs.grids[:, -1]), 3, 1),
        jax.nn.one_hot(outputs.piece_map, PIECE_COUNT, axis=1),
        jnp.moveaxis(outputs.logits, -1, 1),
    ]
