"""Gives a try-on of a transparent image its alpha channel."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from ovton_jax.geometry.frames import resample
from ovton_jax.image.fields import coverage, grown, in_colour, signed_distance, with_nearest_labels
from ovton_jax.labels import Mask, Parse, Picture, RenderClass
from ovton_jax.rendering.edits import Edit

type Rgba = UInt8[np.ndarray, "height width 4"]


def restore_transparency(source: Rgba, on_white: Picture, edits: Sequence[Edit], edit_mask: Mask) -> Rgba:
    """`source` outside `edit_mask`. Within it, the new figure is opaque and the background is as clear as nearby."""
    alpha = source[..., 3].copy()
    for edit in edits:
        frame, rendered = edit.person.frame, edit.rendered
        old_alpha = resample(alpha, frame.matrix, frame.size, fill=None)
        figure = np.where(rendered.edit_mask, rendered.classes != RenderClass.BACKGROUND, old_alpha > 127)
        background = ~grown((edit.person.parse != Parse.BACKGROUND) | edit.removed, 8) & edit.person.on_photo
        new_alpha = np.maximum(255 * coverage(signed_distance(figure)), with_nearest_labels(old_alpha, background))
        edited = resample(grown(rendered.edit_mask, 2).view(np.uint8), frame.inverse, alpha.shape, nearest=True) > 0
        new_alpha = resample(new_alpha.round().astype(np.uint8), frame.inverse, alpha.shape, fill=None)
        np.copyto(alpha, new_alpha, where=edited & edit_mask)

    opacity = np.maximum(alpha[edit_mask, None], 1) / np.float32(255)
    colours = source[..., :3].copy()
    colours[in_colour(edit_mask)] = (255 - (255 - on_white[edit_mask]) / opacity).clip(0, 255).round().ravel()
    return np.dstack([colours, alpha])
