"""What every warp returns: a garment on a person, which can be sampled at any resolution."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from ovton_jax.geometry.frames import Frame, resample, under
from ovton_jax.labels import Size

OVERSAMPLING = 1.25  # of a texture, to compensate for the blur of resampling twice
_MIN_UNFILTERED_SCALE = 0.7  # of `zoom`; a smaller output would alias


@dataclass(frozen=True, kw_only=True)
class WarpedPiece:
    """The torso, a sleeve or a leg. `flow` holds x, then y, on `texture`, whose first pixel's centre is (0, 0)."""

    texture: UInt8[np.ndarray, "texture_height texture_width 3"]
    flow: Float[np.ndarray, "2 height width"]  # planar: OpenCV interpolates two channels at once less exactly
    opacity: Float[np.ndarray, "height width"]  # over the pieces before it

    def sample(self, matrix: np.ndarray, size: Size, texture_scale: float) -> UInt8[np.ndarray, "rows columns 3"]:
        texture, (x, y) = self.texture, (resample(plane, matrix, size, fill=None) for plane in self.flow)
        if texture_scale < _MIN_UNFILTERED_SCALE:
            frame = Frame.shrunk(texture.shape, round(texture_scale * max(texture.shape)))
            texture = cv2.resize(texture, frame.size[::-1], interpolation=cv2.INTER_AREA)
            x, y = ((plane + 0.5) * float(frame.matrix[axis, axis]) - 0.5 for axis, plane in enumerate((x, y)))
        return cv2.remap(texture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


@dataclass(frozen=True, kw_only=True)
class WarpedGarment:
    """The arrays are in the person's frame."""

    pieces: Sequence[WarpedPiece]
    outline: Float[np.ndarray, "height width"]  # signed distance, positive inside
    shading: Float[np.ndarray, "height width"]  # a gain, from the garment's own shape
    zoom: float  # the enlargement of the frame that the textures are fine enough for

    def sample(self, matrix: np.ndarray, size: Size) -> UInt8[np.ndarray, "rows columns 3"]:
        """The texture at every pixel of an image of `size`, beyond the outline too. `matrix` maps the frame to it."""
        texture_scale = Frame(matrix, size).scale / self.zoom
        opacities = [under(piece.opacity, matrix, size) for piece in self.pieces]
        first = max((index for index, opacity in enumerate(opacities) if opacity.min() >= 1), default=0)
        image = self.pieces[first].sample(matrix, size, texture_scale)
        for piece, opacity in zip(self.pieces[first + 1 :], opacities[first + 1 :], strict=True):
            if opacity.any():
                alpha = resample(piece.opacity, matrix, size, fill=None)
                image = cv2.blendLinear(piece.sample(matrix, size, texture_scale), image, alpha, 1 - alpha)
        return image
