"""What one step of a pipeline did to a person's image."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool

from ovton_jax.conditioning.outfit import Outfit
from ovton_jax.geometry.frames import resample
from ovton_jax.image.fields import in_colour
from ovton_jax.labels import LabelMap, Mask, RenderClass
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.rendering.compositing import RenderedImage
from ovton_jax.warping.warped_garment import WarpedGarment


@dataclass(frozen=True, kw_only=True)
class Edit:
    """`person` is as before the step, and the masks are in their frame."""

    person: PersonAnalysis
    rendered: RenderedImage
    removed: Bool[np.ndarray, "height width"]  # the old garments
    visible: Mapping[GarmentAnalysis, Bool[np.ndarray, "height width"]]  # where each new garment shows
    warped_shape: Bool[np.ndarray, "height width"]  # the new garments' own outlines on this body

    def restrict_to(self, allowed: Mask) -> "Edit":
        """The edit with the photo's own pixels outside `allowed`, which is of the photo's size."""
        frame, rendered = self.person.frame, self.rendered
        image = np.where(in_colour(allowed), rendered.image, self.person.reading.picture)
        in_frame = resample(allowed.view(np.uint8), frame.matrix, frame.size, nearest=True) > 0
        return replace(self, rendered=replace(rendered, image=image, edit_mask=rendered.edit_mask & in_frame))


def build_top_edit(
    person: PersonAnalysis, rendered: RenderedImage, removed: Mask, top: GarmentAnalysis, warped: WarpedGarment
) -> Edit:
    visible = {top: rendered.edit_mask & (rendered.classes == RenderClass.UPPER)}
    return Edit(person=person, rendered=rendered, removed=removed, visible=visible, warped_shape=warped.outline > 0)


def build_outfit_edit(
    person: PersonAnalysis,
    rendered: RenderedImage,
    outfit: Outfit,
    layout: LabelMap,
    garments: Iterable[GarmentAnalysis],
) -> Edit:
    visible = {garment: layout == garment.label for garment in garments}
    shape = np.any([np.zeros(layout.shape, bool), *(outfit.shapes[label] for label in outfit.new)], axis=0)
    return Edit(person=person, rendered=rendered, removed=outfit.removed, visible=visible, warped_shape=shape)
