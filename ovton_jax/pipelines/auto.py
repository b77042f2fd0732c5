"""`auto`: one flow for every slot. Each step warps garments, lays out the dressed person, and renders the image.

A top from a product image is the first step, in a frame on the upper body, so other garments cannot change it. The
rest follow together, innermost first, in a frame on the whole figure.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ovton_jax.conditioning.agnostic_person import build_agnostic_person
from ovton_jax.conditioning.landmark_fitting import fit_landmarks, prepare_flat_landmarks
from ovton_jax.conditioning.outfit import build_outfit_scene, extend_top_to_edge, plan_outfit, with_warped_garments
from ovton_jax.conditioning.scene import build_top_scene
from ovton_jax.conditioning.top_layout import TopLayout, build_top_layout, find_wrists
from ovton_jax.conditioning.tucking import find_tucked_bottoms, tuck_own_top, tuck_warped_top
from ovton_jax.controls import Controls
from ovton_jax.image.overlays import colour_labels
from ovton_jax.inference.cache import LruCache
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import Framing, PersonAnalysis
from ovton_jax.pipelines.kpvton import KpVton
from ovton_jax.pipelines.oviton import OViton
from ovton_jax.pipelines.stages import PipelineOutput, draw_figure_stages, draw_learned_stages, draw_top_stages
from ovton_jax.rendering.edits import Edit, build_outfit_edit, build_top_edit
from ovton_jax.rendering.layers import fill_behind_top, render_top
from ovton_jax.rendering.lighting import broad_light, exposure
from ovton_jax.rendering.renderer import LearnedRenderer
from ovton_jax.rendering.repaint import build_edit_mask, render_outfit
from ovton_jax.warping.draping import warp_garments
from ovton_jax.warping.form import build_form
from ovton_jax.warping.landmark_warp import cut_top, warp_top
from ovton_jax.warping.learned import LearnedWarp
from ovton_jax.warping.panels import cut_pattern
from ovton_jax.warping.warped_garment import WarpedGarment
from ovton_jax.weights.exported import find_renderer, has_network

type Garments = Mapping[str, GarmentAnalysis | None]  # by slot; None takes that garment off


class AutoPipeline:
    """Weights without a `warp` use the landmark warp. Without any renderer, KP-VTON's module paints a top."""

    def __init__(
        self, weights: str, cache: LruCache, load_kpvton: Callable[[], KpVton], load_oviton: Callable[[], OViton]
    ) -> None:
        self._cache, self._load_kpvton, self._load_oviton = cache, load_kpvton, load_oviton
        self._warp = LearnedWarp(weights) if has_network(weights, "warp") else None
        self._renderer = LearnedRenderer(origin) if (origin := find_renderer(weights)) else None

    def __call__(
        self,
        analyze_person: Callable[[Framing], PersonAnalysis],
        garments: Garments,
        controls: Controls,
        *,
        wears_jacket: bool,
    ) -> PipelineOutput:
        top, keeps_jacket = garments.get("top"), wears_jacket and "jacket" not in garments
        if top is None or not top.is_product_top or keeps_jacket:
            person = analyze_person(Framing.FIGURE)
            return self._dress_figure(person, person, garments, garments, controls)

        upper_body = analyze_person(Framing.UPPER_BODY)
        # The learned warp has seen only catalogue images, and takes no category.
        if self._warp and self._renderer and controls.top_type == "auto" and not top.get_top_cutout().laid_flat:
            first = self._dress_by_learned_warp(self._warp, self._renderer, upper_body, top, controls.tuck)
        else:
            first = self._dress_by_landmarks(upper_body, top, controls.tuck)
        # The old jacket came off with the old top.
        others = {slot: item for slot, item in garments.items() if slot != "top" and (item or slot != "jacket")}
        if not others:
            return first

        person, rendered = analyze_person(Framing.FIGURE), first.edits[0].rendered
        edited = person.with_edit(rendered.image, upper_body.frame, rendered.edit_mask, rendered.classes)
        second = self._dress_figure(person, edited, others, garments, controls)
        return replace(second, edits=[*first.edits, *second.edits])

    def _dress_by_learned_warp(
        self, warp: LearnedWarp, renderer: LearnedRenderer, person: PersonAnalysis, top: GarmentAnalysis, tuck_mode: str
    ) -> PipelineOutput:
        agnostic, encoded = (
            self._cache.compute(build_agnostic_person, person),
            self._cache.compute(warp.encode_garment, top),
        )
        warped, classes = warp.warp_garment(
            encoded, agnostic.person, find_tucked_bottoms(agnostic, tuck_mode), tuck_mode
        )
        layout = build_top_layout(agnostic, classes, self._cache.compute(find_wrists, agnostic))
        edit = self._render_top(renderer, person, top, warped, layout)
        return PipelineOutput([edit], partial(draw_learned_stages, edit, warped, classes))

    def _dress_by_landmarks(self, person: PersonAnalysis, top: GarmentAnalysis, tuck_mode: str) -> PipelineOutput:
        compute = self._cache.compute
        kpvton, agnostic, pieces = self._load_kpvton(), compute(build_agnostic_person, person), compute(cut_top, top)
        # The network learnt from many tucked tops, so it shortens them all. Here, tucking is a step of its own.
        predicted = kpvton.predict_landmarks(agnostic, prepare_flat_landmarks(pieces), hem_prior_weight=0.6)
        landmarks, tuck = fit_landmarks(predicted, agnostic, tuck_mode)
        warped = warp_top(pieces, landmarks, person, agnostic.arm_masks, behind=tuck.hidden if tuck else None)
        worn = tuck.end_hem(landmarks) if tuck else landmarks
        draw_stages = partial(draw_top_stages, agnostic.person, pieces, landmarks, warped)
        if self._renderer and kpvton.is_layered:
            layout = kpvton.predict_layout(agnostic, warped, worn)
            layout = replace(layout, top=tuck.ended(layout.top, warped.outline)) if tuck else layout
            edit = self._render_top(self._renderer, person, top, warped, layout)
            return PipelineOutput([edit], partial(draw_stages, lambda: colour_labels(layout.classify_beneath())))

        layers = kpvton.predict_layers(agnostic, warped, worn)
        if tuck and not layers.blended:
            layers = replace(layers, top_opacity=tuck.ended(layers.top_opacity, warped.outline))
        layers = replace(layers, shading=layers.shading * exposure(person.source_image, top.photo))
        edit = build_top_edit(person, render_top(person, layers, warped), agnostic.undressed.old, top, warped)
        return PipelineOutput([edit], partial(draw_stages, layers.draw_under))

    def _render_top(
        self,
        renderer: LearnedRenderer,
        person: PersonAnalysis,
        top: GarmentAnalysis,
        warped: WarpedGarment,
        layout: TopLayout,
    ) -> Edit:
        compute = self._cache.compute
        agnostic = compute(build_agnostic_person, person)
        scene = build_top_scene(agnostic, top, warped, layout)
        fills = () if renderer.is_complete else compute(fill_behind_top, agnostic)
        rendered = renderer.render_image(scene, compute(broad_light, person), fills)
        return build_top_edit(person, rendered, scene.removed, top, warped)

    def _dress_figure(
        self, original: PersonAnalysis, person: PersonAnalysis, garments: Garments, shown: Garments, controls: Controls
    ) -> PipelineOutput:
        """`person` is `original` after the first step, if there was one. The stages show the garments in `shown`."""
        compute, oviton = self._cache.compute, self._load_oviton()
        new = {slot: garment for slot, garment in garments.items() if garment}
        if "jacket" in new:
            person = extend_top_to_edge(person)
        if controls.tuck == "yes" and "bottom" in new and "top" not in shown:
            person = tuck_own_top(person)
        outfit, (form, limbs) = plan_outfit(person, garments), compute(build_form, original)
        warped = warp_garments(person, form, ~outfit.removed, new, partial(compute, cut_pattern))
        if controls.tuck == "yes" and new.get("top") in warped:
            warped[new["top"]] = tuck_warped_top(warped[new["top"]], person)
        outfit = with_warped_garments(outfit, person, form, warped, limbs.labels)
        layout = oviton.predict_layout(person, outfit, new)

        # O-VITON's generator draws a garment that shows too little to be warped.
        unwarped = {slot: garment for slot, garment in new.items() if garment not in warped}
        codes, generated = oviton.generate_image(person, outfit, layout, unwarped)
        generated, refinements = oviton.refine_garments(
            person, layout, generated, codes, unwarped, controls.refine_mode
        )
        light = compute(broad_light, original)
        if self._renderer and self._renderer.is_complete and not unwarped:
            scene = build_outfit_scene(person, outfit, layout, warped, build_edit_mask(person, outfit, layout))
            rendered = self._renderer.render_image(scene, light)
        else:
            rendered, generated = render_outfit(person, outfit, layout, generated, warped, limbs, light)
        draw_stages = partial(draw_figure_stages, original, shown, layout, {"generated": generated})
        return PipelineOutput(
            [build_outfit_edit(person, rendered, outfit, layout, new.values())], draw_stages, refinements
        )
