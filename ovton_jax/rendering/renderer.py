"""Draws a try-on with the learned renderer."""

from collections.abc import Iterator, Sequence

import cv2
import jax
import numpy as np

from ovton_jax.conditioning.renderer_inputs import RenderScene, build_renderer_inputs
from ovton_jax.conditioning.scene import Scene
from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.image.fields import signed_distance, with_nearest_labels
from ovton_jax.inference.networks import Network
from ovton_jax.labels import Picture, Size, Tree
from ovton_jax.models.renderer import BLACK_LEVEL, GRID_STRIDE, Renderer
from ovton_jax.rendering.compositing import ImageSampler, Layer, RenderedImage, build_garment_sampler, composite_layers
from ovton_jax.rendering.decoding import RenderLayers, decode_layers
from ovton_jax.rendering.lighting import exposure
from ovton_jax.warping.occlusion import depth_outside

_SCENE_HEIGHT = 512  # or the nearest multiple of the network's grid
_LIGHT_POWER = 0.35  # much of the old garment's variation is its own folds
_MEDIAN_TO_DEVIATION = 1.48  # for the absolute values of a normal distribution


class LearnedRenderer:
    def __init__(self, weights: str) -> None:
        self._network = Network(weights, "renderer", Renderer, _render_layers)
        self.is_complete = bool(self._network.settings.get("scope", {}).get("complete"))
        rows, columns = self._grid_size = self._network.size[0] // GRID_STRIDE, self._network.size[1] // GRID_STRIDE
        stride = max(round(_SCENE_HEIGHT / rows), GRID_STRIDE)
        self._size = stride * rows, stride * columns
        self._noise = np.random.default_rng(0).standard_normal(self._grid_size, np.float32)

    def render_image(self, scene: Scene, light: np.ndarray, fills: Sequence[np.ndarray] = ()) -> RenderedImage:
        """`light` is the photo's, as a gain. `fills`, if any, are the backdrop and the bottoms behind the old garments.

        Raises `InputError` if the network bares the chest or the hips.
        """
        person, crop = scene.person, Frame.around(scene.box, self._size)
        frame = Frame(crop.matrix @ np.vstack([person.frame.matrix, [0, 0, 1]]), crop.size)
        cropped_fills = np.stack([crop.picture(fill) for fill in fills], 2) if fills else None
        layers = RenderLayers(*self._network(tuple(scene.build_render_scene(crop)), self._noise, cropped_fills))
        outline = resample(layers.outline, crop.inverse, person.frame.size, fill=None) / np.float32(crop.scale)
        outline = np.minimum(
            np.maximum(outline, scene.min_outline), depth_outside(scene.in_front | ~scene.inpaint_mask)
        )
        shading = resample(layers.shading, crop.resized(self._grid_size).inverse, person.frame.size, fill=None)
        shading *= light**_LIGHT_POWER
        classes = resample(layers.under_classes, crop.inverse, person.frame.size, nearest=True)

        def sample_under(matrix: np.ndarray, size: Size) -> Picture:
            return sample_frame(matrix @ np.vstack([crop.inverse, [0, 0, 1]]), size)

        sample_frame = build_grain_sampler(person.source_image, frame, layers.under)
        stack = [Layer(sample_under, scene.erased_opacity)]
        for item, field in zip(scene.garments, _split_outline(scene, outline), strict=True):
            gain = shading * item.warped.shading * np.float32(exposure(person.source_image, item.garment.photo))
            stack.append(Layer(build_garment_sampler(item.warped, gain, 255 * BLACK_LEVEL), field, is_outline=True))
            classes[field > 0] = item.render_class
        edit_mask = np.any([layer.field > 0 for layer in stack], axis=0) & scene.editable
        if scene.bares_torso(classes):
            raise InputError(
                "The renderer left the torso uncovered, so there is no result: try another garment photo.",
                code=ErrorCode.TORSO_UNCOVERED,
            )
        image = composite_layers(person.source_image, person.frame, stack, scene.editable)
        return RenderedImage(image=image, edit_mask=edit_mask, classes=classes)


def _split_outline(scene: Scene, outline: np.ndarray) -> Iterator[np.ndarray]:
    """Each garment's part of `outline`. The innermost continues beneath the others."""
    if scene.garments:
        yield outline
    if len(scene.garments) > 1:
        visible = np.stack([item.visible for item in scene.garments])
        owners = with_nearest_labels(visible.argmax(0), visible.any(0))
        for index in range(1, len(visible)):
            yield np.minimum(outline, signed_distance(owners == index, 1.6))


def build_grain_sampler(image: Picture, frame: Frame, layer: Picture) -> ImageSampler:
    """Samples `layer`, which is in `frame`, with the grain that `image` has beyond the frame's resolution."""
    deviation, rng = _estimate_grain(image, frame), np.random.default_rng(0)

    def sample_layer(matrix: np.ndarray, size: Size) -> Picture:
        grain = (deviation * rng.standard_normal(size, np.float32)).round().astype(np.int8)
        return cv2.add(resample(layer, matrix, size, fill=None), cv2.merge([grain] * 3), dtype=cv2.CV_8U)

    return sample_layer


def _estimate_grain(image: Picture, frame: Frame) -> float:
    """The standard deviation of the detail that `image` loses in `frame`. The median ignores its edges."""
    if frame.scale >= 1:
        return 0.0
    left, top, right, bottom = frame.box_in_photo(box_of(frame.inside(image.shape))).clip(0).astype(int)
    rows = np.ascontiguousarray(image[top : bottom : (bottom - top) // 64 + 1, left:right, 1], np.float32)
    detail = rows - cv2.GaussianBlur(rows, (0, 1), 0.5 / frame.scale)
    return _MEDIAN_TO_DEVIATION * float(np.median(np.abs(detail)))


def _render_layers(
    network: Renderer, variables: Tree, arrays: tuple, noise: jax.Array, fills: jax.Array | None
) -> tuple:
    """Takes a `RenderScene` and returns `RenderLayers`, as the plain tuples that a stored program can hold."""
    scene = RenderScene(*arrays)
    outputs: Tree = network.apply(variables, jax.vmap(build_renderer_inputs)(scene, noise))
    return tuple(jax.vmap(decode_layers)(outputs, scene, fills))
