"""Sleeves and trouser legs: tubes of cloth around the left limb of an upright figure."""

from dataclasses import dataclass

import numpy as np

from ovton_jax.image.silhouettes import reach, sample, unit
from ovton_jax.labels import Mask, Points

_STATIONS = np.linspace(0, 2.2, 89)


@dataclass(frozen=True, kw_only=True)
class Limb:
    """Positions along a limb run from 0 at its root, through 1 at the elbow or knee, to 2 at the wrist or ankle."""

    joints: Points
    radii: np.ndarray  # of close-fitting cloth, at each joint
    cloth: Mask
    bare: Mask  # whatever shows that the cloth has ended
    hands: Mask  # these may lie over any part of a sleeve

    def axis(self, position: float | np.ndarray) -> Points:
        root, middle, end = self.joints
        position = np.asarray(position)[..., None]
        return middle + (position - 1) * np.where(position < 1, middle - root, end - middle)

    def heading(self, position: float | np.ndarray) -> np.ndarray:
        return unit(self.axis(position + 0.15) - self.axis(position - 0.15))

    def outward(self, position: float | np.ndarray) -> np.ndarray:
        return self.heading(position)[..., ::-1] * [-1, 1]

    def radius(self, position: float | np.ndarray) -> np.ndarray:
        return np.interp(position, [0, 1, 2], self.radii)

    def cloth_end(self, offset: float) -> float:
        """The position that best parts cloth from skin, along a band `offset` radii outside the axis."""
        offsets = (offset + np.array([-0.3, 0, 0.3]))[:, None, None] * self.radius(_STATIONS)[:, None]
        band = self.axis(_STATIONS) + offsets * self.outward(_STATIONS)
        bare = sample(self.bare, band) & ~(sample(self.hands, band) & (_STATIONS < 1.5))
        # Skin counts double: cloth may belong to the torso in front of the limb.
        votes = np.cumsum(sample(self.cloth, band).mean(0) - 2 * bare.mean(0))
        return float(_STATIONS[np.argmax(votes)]) if votes.max() > 0 else 0.0

    def edge(self, position: float, side: int) -> np.ndarray:
        """The cloth's edge on the outer (1) or inner (-1) side. Where it does not show, the usual width."""
        start, outward, radius = self.axis(position), self.outward(position), float(self.radius(position))
        # Looking from a little way back keeps the ray on the cloth at a slanted cuff.
        widths = [
            reach(self.cloth, start - back * self.heading(position), side * outward, (2.2 + 0.4 * side) * radius)
            for back in (0, 0.25 * radius, 0.5 * radius)
        ]
        shown = [width for width in widths if width is not None]
        width = shown[0] if shown and shown[0] > max(shown) - 0.3 * radius else max(shown, default=radius)
        return start + side * outward * width
