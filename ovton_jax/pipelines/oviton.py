"""O-VITON's inference: a layout from the garments' shapes, a picture from their appearance, then refinement."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from threading import Lock

import numpy as np

from ovton_jax.conditioning.outfit import Outfit, plan_outfit
from ovton_jax.conditioning.outfit_layout import ShapeStage
from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.labels import LabelMap, Picture, mask_of
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.pipelines.appearance import AppearanceStage
from ovton_jax.pipelines.online import Refinement
from ovton_jax.pipelines.stages import PipelineOutput, draw_figure_stages
from ovton_jax.rendering.edits import build_outfit_edit
from ovton_jax.rendering.repaint import build_figure_layer, composite_outfit


class OViton:
    def __init__(self, weights: str) -> None:
        self._shape, self._appearance = ShapeStage(weights), AppearanceStage(weights)
        self._refinement_lock = Lock()  # two optimisations at once might not fit on a device

    def __call__(
        self, person: PersonAnalysis, garments: Mapping[str, GarmentAnalysis | None], refine: bool | str = False
    ) -> PipelineOutput:
        """A slot with None is taken off."""
        new = {slot: garment for slot, garment in garments.items() if garment}
        outfit = plan_outfit(person, garments)
        layout = self.predict_layout(person, outfit, new)
        codes, generated = self.generate_image(person, outfit, layout, new)
        refined, refinements = self.refine_garments(person, layout, generated, codes, new, refine)
        layers = [build_figure_layer(person, outfit, layout, refined)]
        edit = build_outfit_edit(person, composite_outfit(person, outfit, layout, layers), outfit, layout, new.values())
        drawn = {"generated": generated, **({"refined": refined} if refinements else {})}
        return PipelineOutput([edit], partial(draw_figure_stages, person, new, layout, drawn), refinements)

    def predict_layout(self, person: PersonAnalysis, outfit: Outfit, new: Mapping[str, GarmentAnalysis]) -> LabelMap:
        layout = self._shape(person, outfit)
        if new and not mask_of(layout, tuple(outfit.new)).any():
            raise InputError(
                f"The {' and '.join(new)} would not show: the photo ends too soon, or a jacket is in the way.",
                code=ErrorCode.GARMENT_HIDDEN,
                slot=next(iter(new)),
            )
        return layout

    def generate_image(
        self, person: PersonAnalysis, outfit: Outfit, layout: LabelMap, new: Mapping[str, GarmentAnalysis]
    ) -> tuple[np.ndarray, Picture]:
        """The appearance codes, with those of the `new` garments, and the feed-forward image."""
        codes = self._appearance.codes(person, outfit, layout, new.values())
        return codes, self._appearance.generate(person, layout, codes)

    def refine_garments(
        self,
        person: PersonAnalysis,
        layout: LabelMap,
        image: Picture,
        codes: np.ndarray,
        garments: Mapping[str, GarmentAnalysis],
        mode: bool | str,
    ) -> tuple[Picture, dict[str, Refinement]]:
        """The feed-forward `image` with each of `garments` optimised online. A false `mode` refines nothing."""
        dressed, refinements = replace(person, image=image, parse=layout), {}
        for slot, garment in garments.items() if mode else ():
            if (mask := layout == garment.label).any():
                with self._refinement_lock:
                    tuned, refinements[slot] = self._appearance.refine(dressed, codes, garment, slot, mode)
                if tuned is not None:
                    image = np.where(mask[..., None], tuned, image)
        return image, refinements
