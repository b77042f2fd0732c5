"""What a pipeline returns, and an image of each method's stages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.fields import coverage
from ovton_jax.image.overlays import colour_labels, mark_points, on_grey
from ovton_jax.labels import Garment, LabelledPhoto, LabelMap, Mask, Picture
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import WORKING_SIZE, PersonAnalysis
from ovton_jax.pipelines.online import Refinement
from ovton_jax.rendering.edits import Edit
from ovton_jax.warping.landmark_warp import TopPieces
from ovton_jax.warping.warped_garment import WarpedGarment

type StageDrawer = Callable[[Picture], dict[str, Picture]]  # takes the final image


@dataclass(frozen=True)
class PipelineOutput:
    edits: Sequence[Edit]  # each starts from the image of the one before
    draw_stages: StageDrawer
    refinements: Mapping[str, Refinement] = field(default_factory=dict)


def _draw_person_stages(person: LabelledPhoto) -> dict[str, Picture]:
    parse, body, joints = map(np.asarray, (person.parse, person.body, person.joints))
    return {
        "person": person.image,
        "parse": colour_labels(parse, over=person.image),
        "body": mark_points(colour_labels(body, over=person.image), joints[:, :2]),
    }


def _draw_warped(warped: WarpedGarment) -> Picture:
    return on_grey(warped.sample(np.eye(2, 3), WORKING_SIZE), coverage(warped.outline))


def _draw_garment(garment: GarmentAnalysis) -> Picture:
    return _frame_mask(garment.parse > 0).picture(on_grey(garment.image, garment.visible))


def _frame_mask(mask: Mask) -> Frame:
    return Frame.around(box_of(mask), (640, 320), margin=0.05)


def draw_learned_stages(edit: Edit, warped: WarpedGarment, classes: LabelMap, image: Picture) -> dict[str, Picture]:
    person, (top,) = edit.person, edit.visible
    return {
        **_draw_person_stages(person),
        "top": _draw_garment(top),
        "warped": _draw_warped(warped),
        "layout": colour_labels(classes),
        "kept": on_grey(person.image, ~edit.rendered.edit_mask),
        "result": person.frame.picture(image),
    }


def draw_top_stages(
    person: PersonAnalysis,
    top: TopPieces,
    landmarks: Garment,
    warped: WarpedGarment,
    draw_beneath: Callable[[], Picture],
    image: Picture,
) -> dict[str, Picture]:
    frame = Frame.around(top.garment.box, WORKING_SIZE, margin=0.1)
    cutout = on_grey(frame.picture(top.picture), resample(top.matte, top.cutting.to(frame), frame.size))
    return {
        **_draw_person_stages(person),
        top.garment.category.name: mark_points(cutout, top.garment.moved(frame.matrix).points),
        "predicted landmarks": mark_points(person.image, landmarks.points),
        "warped": _draw_warped(warped),
        "beneath": draw_beneath(),
        "result": person.frame.picture(image),
    }


def draw_figure_stages(
    person: PersonAnalysis,
    garments: Mapping[str, GarmentAnalysis | None],
    layout: LabelMap,
    generated: Mapping[str, Picture],
    image: Picture,
) -> dict[str, Picture]:
    frame = _frame_mask((person.parse > 0) | (layout > 0))
    drawn = {
        "layout": colour_labels(layout),
        **{name: on_grey(stage, layout > 0) for name, stage in generated.items()},
        "result": person.frame.picture(image),
    }
    return {
        **_draw_person_stages(frame.photo(person)),
        **{slot: _draw_garment(garment) for slot, garment in garments.items() if garment},
        **{name: frame.picture(stage) for name, stage in drawn.items()},
    }
