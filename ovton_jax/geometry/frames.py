"""Frames: windows on a photo, resampled to a network's input size without stretching."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.labels import (
    BODY_MIRROR,
    JOINT_MIRROR,
    PARSE_MIRROR,
    LabelledPhoto,
    LabelMap,
    Mask,
    Size,
    body_parts,
    joint_pair,
    mask_of,
    move_points,
)

PADDING = (246, 246, 246)  # beyond the photo's edge: the light grey of catalogue backdrops


def box_of(mask: Mask) -> np.ndarray:
    """The tightest box around a mask."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height], np.float32)


def grown_box(box: np.ndarray, share: float) -> np.ndarray:
    growth = (box[2:] - box[:2]) * share / 2
    return box + np.concatenate([-growth, growth])


def resample(
    array: np.ndarray, matrix: np.ndarray, size: Size, *, nearest: bool = False, fill: float | tuple | None = 0
) -> np.ndarray:
    """Applies a 2x3 similarity to a picture, with antialiasing. `fill=None` repeats the edge."""
    scale = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    if scale < 0.8 and not nearest:
        height, width = array.shape[:2]
        small = max(1, round(width * scale)), max(1, round(height * scale))
        array = cv2.resize(array, small, interpolation=cv2.INTER_AREA)
        matrix = matrix * [width / small[0], height / small[1], 1]
    # OpenCV puts pixel centres on whole numbers.
    shifted = np.column_stack([matrix[:, :2], matrix @ [0.5, 0.5, 1] - 0.5])
    return cv2.warpAffine(
        array,
        shifted,
        size[::-1],
        flags=cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=fill if isinstance(fill, tuple) else (fill or 0,) * 4,
    )


def under(field: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
    """The part of a field that resampling it with its edge repeated can read. The map neither turns nor mirrors."""
    inverse = cv2.invertAffineTransform(matrix)
    reach, last = 2 + 2 * max(inverse[0, 0], inverse[1, 1]), np.array(field.shape[1::-1]) - 1
    corners = move_points(np.array([[0, 0], size[::-1]]), inverse) + reach * np.array([[-1], [1]])
    (left, top), (right, bottom) = corners.clip(0, last).astype(int)
    return field[top : bottom + 1, left : right + 1]


@dataclass(frozen=True)
class Frame:
    """`matrix` takes a photo's coordinates to those of a picture of `size`."""

    matrix: np.ndarray
    size: Size

    @classmethod
    def around(
        cls, box: np.ndarray, size: Size, *, margin: float = 0.0, degrees: float = 0.0, mirror: bool = False
    ) -> "Frame":
        """The smallest centred window that holds `box`, enlarged by the share `margin`."""
        extent = np.array(size[::-1], float)
        scale = np.min(extent / np.maximum(box[2:] - box[:2], 1)) / (1 + margin)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        linear = scale * np.array([[cos, -sin], [sin, cos]]) * [-1 if mirror else 1, 1]
        return cls(np.column_stack([linear, extent / 2 - linear @ (box[:2] + box[2:]) / 2]), size)

    @classmethod
    def whole(cls, photo_size: tuple[int, ...]) -> "Frame":
        return cls(np.eye(2, 3), (photo_size[0], photo_size[1]))

    @classmethod
    def shrunk(cls, photo_size: tuple[int, ...], longest_side: int) -> "Frame":
        """The whole photo, with no side longer than `longest_side`."""
        scale = min(1, longest_side / max(photo_size[:2]))
        whole = cls.whole(photo_size)
        return whole.resized([max(1, round(side * scale)) for side in whole.size])

    def resized(self, size: Sequence[int]) -> "Frame":
        """The same window at another resolution."""
        return Frame(self.matrix * [[size[1] / self.size[1]], [size[0] / self.size[0]]], (size[0], size[1]))

    def to(self, other: "Frame") -> np.ndarray:
        """The map from this frame's coordinates to those of another frame of the same photo."""
        return other.matrix @ np.vstack([self.inverse, [0, 0, 1]])

    def inside(self, photo_size: tuple[int, ...]) -> Mask:
        """Which of the frame's pixels lie on the photo."""
        whole = Frame.whole(photo_size).resized((1, 1))
        return resample(np.ones((1, 1), np.uint8), whole.to(self), self.size, nearest=True) > 0

    def box_in_photo(self, box: np.ndarray) -> np.ndarray:
        """For a frame that neither turns nor mirrors."""
        return move_points(box.reshape(2, 2), self.inverse).ravel()

    @property
    def scale(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.matrix[:, :2]))))

    @property
    def inverse(self) -> np.ndarray:
        return cv2.invertAffineTransform(self.matrix)

    @property
    def mirrors(self) -> bool:
        return bool(np.linalg.det(self.matrix[:, :2]) < 0)

    def picture(self, image: np.ndarray) -> np.ndarray:
        return resample(image, self.matrix, self.size, fill=PADDING)

    def _labels(self, labels: LabelMap | None, mirrored_ids: tuple[int, ...]) -> LabelMap | None:
        if labels is None:
            return None
        framed = resample(labels, self.matrix, self.size, nearest=True)
        return np.array([*mirrored_ids, *range(len(mirrored_ids), 256)], np.uint8)[framed] if self.mirrors else framed

    def photo(self, photo: LabelledPhoto) -> LabelledPhoto:
        """The photo and its labels as seen through the frame. Mirroring swaps sides, and drops UV."""
        joints, uv = photo.joints, photo.uv
        if joints is not None:
            joints = np.column_stack([move_points(joints[:, :2], self.matrix), joints[:, 2]])
            joints = joints[list(JOINT_MIRROR)] if self.mirrors else joints
        return LabelledPhoto(
            image=self.picture(photo.image),
            parse=self._labels(photo.parse, PARSE_MIRROR),
            body=self._labels(photo.body, BODY_MIRROR),
            # Mirrored UV needs a table for each part; a plain flip would be wrong.
            uv=None if uv is None or self.mirrors else resample(uv, self.matrix, self.size, nearest=True),
            joints=joints,
            garments=None if photo.garments is None else tuple(item.moved(self.matrix) for item in photo.garments),
        )


def upper_body_box(body: LabelMap, joints: np.ndarray | None) -> np.ndarray:
    """From above the head to the thighs, with both arms, within the photo: how shops frame a top."""
    upper = mask_of(body, body_parts("torso", "head", "arm", "hand"))
    box = box_of(upper if upper.any() else body > 0)
    height = box[3] - box[1]
    if joints is not None:
        shoulders, hips = (joints[joint_pair(name), 1].mean() for name in ("shoulder", "hip"))
        box[3] = max(box[3], hips + 0.45 * (hips - shoulders))
    box += height * np.array([-0.08, -0.08, 0.08, 0.03], np.float32)
    return box.clip(0, np.tile(body.shape[::-1], 2))
