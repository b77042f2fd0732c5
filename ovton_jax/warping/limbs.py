"""Arms and legs as they would be bare. The part map cannot say, since it swells under loose clothes."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_erosion, distance_transform_edt, gaussian_filter1d

from ovton_jax.geometry.stature import ANKLES, CROTCH, ELBOW, HIPS, KNEES, WAIST, WRIST, Stature
from ovton_jax.labels import Mask, joint_pair
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.warping.strips import SIDES, STEP, Coordinates, Strip, tidy_edges

# Stations, and a slim body's radius at each, in torsos.
Profile = tuple[tuple[float, ...], tuple[float, ...]]
ARM: Profile = (-0.2, -0.1, 0.0, 0.2, ELBOW, 0.72, WRIST), (0.02, 0.06, 0.085, 0.088, 0.068, 0.07, 0.046)
LEG: Profile = (
    (WAIST, HIPS, CROTCH, KNEES, 1.86, 2.02, 2.38, ANKLES),
    (0.09, 0.15, 0.155, 0.098, 0.092, 0.104, 0.06, 0.06),
)


def slim_edges(strip: Strip, profile: Profile, torso: float) -> np.ndarray:
    return gaussian_filter1d(np.interp(strip.stations, *profile), 0.04 / STEP) * torso * SIDES


def build_of(person: PersonAnalysis) -> float:
    """How much broader than a slim one this body is."""
    hips = np.linalg.norm(np.diff(person.joints[joint_pair("hip"), :2], axis=0)) / Stature.of(person).torso
    return float(np.clip(hips / 0.37, 1, 1.3))


@dataclass(frozen=True, kw_only=True)
class Limb:
    edges: np.ndarray  # along its strip; the rest are fields over a picture
    along: np.ndarray
    sideways: np.ndarray  # -1 to 1 between its edges
    depth: np.ndarray  # signed distance to them

    @classmethod
    def fitted(cls, strip: Strip, place: Coordinates, slim: np.ndarray, clothed: Mask, bare: Mask) -> "Limb":
        """It has the `slim` edges, keeps within the `clothed` limb, and moves and swells to meet what is `bare`."""
        widths = slim[1] - slim[0]
        reach, edges = 1.3 * float(widths.max()), slim
        outer = strip.edges(clothed, reach)
        if (whole := outer[1] - outer[0] > 0.7 * widths).any():
            outer = tidy_edges(outer, whole, 0, 0.06)
            shift = np.maximum(outer[0] - slim[0], 0) + np.minimum(outer[1] - slim[1], 0)
            edges = slim + gaussian_filter1d(np.clip(shift, -widths / 3, widths / 3), 0.08 / STEP)
        seen = strip.edges(bare, reach)
        # Not where a hem crosses it at a slant, or the parse flares to meet one.
        sound = binary_erosion(np.abs((seen[1] - seen[0]) / widths - 1) < 0.6, iterations=7)
        if sound.any():
            pull = np.exp(-distance_transform_edt(~sound) * STEP / 0.35)
            edges = edges + pull * tidy_edges(seen - edges, sound, 0, 0.02)
        sideways, depth = strip.within(edges, place)
        return cls(edges=edges, along=place.along, sideways=sideways, depth=depth)

    def shading(self, joint: float) -> np.ndarray:
        """A gain: it is round, and a little darker at the elbow or knee, whose station is `joint`."""
        side = np.minimum(np.abs(self.sideways), 1)
        crease = np.exp(-(((self.along - joint - 0.04) / 0.06) ** 2))
        return (1 - 0.34 * side**2.2) * (1 - 0.1 * crease) * (1 + 0.05 * np.exp(-((self.sideways / 0.3) ** 2)))
