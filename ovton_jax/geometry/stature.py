"""A person's place and scale in a picture, by which O-VITON frames everyone alike."""

from dataclasses import dataclass

import numpy as np

from ovton_jax.geometry.frames import Frame, box_of
from ovton_jax.labels import LabelledPhoto, Size, joint_pair

# Heights in torsos below the shoulder joints, so that the hip joints are at 1. They are medians of street photos.
ARMPIT, WAIST, HIPS, CROTCH, KNEES, ANKLES = 0.33, 0.62, 1.0, 1.2, 1.78, 2.47
ELBOW, WRIST = 0.56, 1.06  # along the arm
_ABOVE_A_HAT, _BELOW_THE_FEET = -1.05, 3.1


@dataclass(frozen=True, kw_only=True)
class Stature:
    shoulders: np.ndarray  # the points midway between the joints
    hips: np.ndarray

    @classmethod
    def of(cls, person: LabelledPhoto) -> "Stature":
        assert person.joints is not None
        shoulders, hips = (person.joints[joint_pair(name), :2].mean(0) for name in ("shoulder", "hip"))
        return cls(shoulders=shoulders, hips=hips)

    @property
    def torso(self) -> float:
        return max(float(np.linalg.norm(self.hips - self.shoulders)), 1.0)

    @property
    def middle(self) -> np.ndarray:
        return (self.shoulders + self.hips) / 2

    def row(self, height: float) -> float:
        return float(self.shoulders[1] + height * self.torso)

    def heights(self, row_count: int) -> np.ndarray:
        """Of each row of the picture, as a column."""
        return (np.arange(row_count, dtype=np.float32)[:, None] + 0.5 - self.shoulders[1]) / self.torso


def standing_box(person: LabelledPhoto) -> np.ndarray:
    """From above a hat to below the feet, even where the photo ends sooner, and as wide as the limbs reach."""
    assert person.body is not None
    stature = Stature.of(person)
    left, top, right, bottom = box_of(person.body > 0)
    reach = np.abs(np.array([left, right]) - stature.middle[0]).max() + 0.1 * stature.torso
    rows = min(top, stature.row(_ABOVE_A_HAT)), max(bottom, stature.row(_BELOW_THE_FEET))
    return np.array([stature.middle[0] - reach, rows[0], stature.middle[0] + reach, rows[1]], np.float32)


def standing_frame(person: LabelledPhoto, size: Size) -> Frame:
    return Frame.around(standing_box(person), size)
