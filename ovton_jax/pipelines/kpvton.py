"""KP-VTON's inference: predict the landmarks, warp the top, render, compose."""

from dataclasses import replace
from functools import partial

import numpy as np

from ovton_jax.conditioning.agnostic_person import AgnosticPerson, build_agnostic_person
from ovton_jax.conditioning.top_layout import TopLayout
from ovton_jax.data.person import from_unit, keypoint_inputs, tryon_inputs
from ovton_jax.geometry.frames import Frame, resample
from ovton_jax.image.fields import coverage
from ovton_jax.inference.cache import LruCache
from ovton_jax.inference.networks import Network
from ovton_jax.labels import Garment, Tree, bounds, move_points
from ovton_jax.landmarks.drape import drape
from ovton_jax.models.kpm import KeypointPredictor
from ovton_jax.models.tryon_module import TryOnModule
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import WORKING_SIZE, PersonAnalysis
from ovton_jax.pipelines.stages import PipelineOutput, draw_top_stages
from ovton_jax.rendering.edits import build_top_edit
from ovton_jax.rendering.layers import (
    Layers,
    blend_layers,
    build_landmark_layout,
    fill_behind_top,
    find_person_regions,
    paint_layers,
    render_top,
)
from ovton_jax.warping.landmark_warp import cut_top, warp_top
from ovton_jax.warping.warped_garment import WarpedGarment


class KpVton:
    def __init__(self, weights: str, cache: LruCache) -> None:
        self._cache = cache
        self._keypoints = Network(weights, "kpvton_keypoints", KeypointPredictor)
        self._tryon = Network(weights, "kpvton_tryon", TryOnModule)

    def __call__(self, person: PersonAnalysis, top: GarmentAnalysis) -> PipelineOutput:
        agnostic, pieces = self._cache.compute(build_agnostic_person, person), self._cache.compute(cut_top, top)
        landmarks = self.predict_landmarks(agnostic, pieces.garment)
        warped = warp_top(pieces, landmarks, person, agnostic.arm_masks)
        layers = self.predict_layers(agnostic, warped, landmarks)
        edit = build_top_edit(person, render_top(person, layers, warped), agnostic.undressed.old, top, warped)
        return PipelineOutput(
            [edit], partial(draw_top_stages, agnostic.person, pieces, landmarks, warped, layers.draw_under)
        )

    def predict_landmarks(self, agnostic: AgnosticPerson, flat: Garment, hem_prior_weight: float = 0.0) -> Garment:
        """`hem_prior_weight` is the fraction of the network's change to the draped guess's length that is undone."""
        frame = _whole(self._keypoints)
        part_map = agnostic.person.body if self._keypoints.module.corrects_guess else agnostic.original_part_map
        body = resample(part_map, frame.matrix, frame.size, nearest=True)
        guess = drape(flat, agnostic.figure)
        inputs = keypoint_inputs(body, flat, move_points(guess, frame.matrix))
        points = self._keypoints(inputs["body"], inputs["flat"], inputs["kind"], inputs["guess"])
        points = move_points(from_unit(points[: len(flat.points)], frame.size), frame.inverse)
        if self._keypoints.module.corrects_guess:
            # It learnt from tops that the frame holds whole, and would squeeze in one that the photo cuts off.
            beyond = np.max(guess[:, 1]) / WORKING_SIZE[0] - 1
            points += np.float32(np.clip(beyond / 0.15, 0, 1)) * (guess - points)
            lower = flat.category.indices("waist_l", "waist_r", "hem_l", "hem", "hem_r")
            points[lower, 1] += hem_prior_weight * (guess - points)[lower, 1]
        # A hem that just misses the bottoms would leave a sliver of them to be made up.
        hem = flat.category.indices("hem_l", "hem", "hem_r")
        gap = agnostic.undressed.bottoms_row + 0.02 * WORKING_SIZE[0] - points[hem, 1].mean()
        if 0 < gap < min(0.06 * WORKING_SIZE[0], (guess - points)[hem, 1].mean() + 0.025 * WORKING_SIZE[0]):
            points[hem, 1] += gap
            points[flat.category.indices("waist_l", "waist_r"), 1] += gap / 2
        return replace(flat, points=points, box=bounds(points), worn=True)

    @property
    def is_layered(self) -> bool:
        """Whether the try-on module predicts outlines, skin and shading. The paper's paints the whole image."""
        return self._tryon.module.layered

    def predict_layout(self, agnostic: AgnosticPerson, warped: WarpedGarment, worn: Garment) -> TopLayout:
        """Only for a layered module."""
        regions = self._cache.compute(find_person_regions, agnostic)
        return build_landmark_layout(self._render(agnostic, warped), agnostic, regions, warped.outline, worn)

    def predict_layers(self, agnostic: AgnosticPerson, warped: WarpedGarment, worn: Garment) -> Layers:
        outputs = self._render(agnostic, warped)
        if not self.is_layered:
            return blend_layers(outputs, agnostic, warped.outline)
        regions, fills = (
            self._cache.compute(find_person_regions, agnostic),
            self._cache.compute(fill_behind_top, agnostic),
        )
        layout = build_landmark_layout(outputs, agnostic, regions, warped.outline, worn)
        return paint_layers(outputs, agnostic, regions, fills, layout)

    def _render(self, agnostic: AgnosticPerson, warped: WarpedGarment) -> Tree:
        frame = _whole(self._tryon)
        person = agnostic.person
        image = frame.picture(person.image)
        part_map = person.body if self.is_layered else agnostic.original_part_map
        parse, body = (resample(ids, frame.matrix, frame.size, nearest=True) for ids in (person.parse, part_map))
        outline = resample(coverage(warped.outline), frame.matrix, frame.size)
        # Whether skin right beside the top stays bare is for the module to decide.
        bare = agnostic.undressed.skin & (warped.outline < -0.02 * WORKING_SIZE[0])
        inputs = tryon_inputs(
            picture=image,
            parse=parse,
            body=body,
            skin=resample(bare.view(np.uint8), frame.matrix, frame.size, nearest=True) > 0,
            waistband=agnostic.undressed.waistband * frame.scale,
            # The layered module never reads the cloth, so it is not sampled for it.
            garment=image if self.is_layered else warped.sample(frame.matrix, frame.size),
            outline=outline,
        )
        return self._tryon(inputs)


def _whole(network: Network) -> Frame:
    """The working frame at a network's size."""
    return Frame.whole(WORKING_SIZE).resized(network.size)
