"""The build and pose of whoever is inside the clothes. Each side is described as if it were the viewer's right."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ovton_jax.data.drawn.curves import SIDES, heading, profile

NECK = 5.0  # half its width
ELBOW, WRIST = 27.0, 51.0  # along the arm
ARMPIT, WAIST, HIP, CROTCH, KNEE, ANKLE = 18.0, 37.0, 57.0, 68.0, 101.0, 139.0  # below the neck


@dataclass(frozen=True)
class Arm:
    """Angles are degrees outwards from straight down."""

    upper: float
    fore: float
    hand: float = 0.0  # from the forearm's direction

    def spine(self, distance: ArrayLike) -> np.ndarray:
        """Points at `distance` along the arm, from the shoulder joint."""
        past_elbow = profile(distance, [ELBOW, ELBOW + 100], [0, 100], ease=3.5)[..., None]
        return (np.asarray(distance)[..., None] - past_elbow) * heading(self.upper) + past_elbow * heading(self.fore)

    def edge(self, distance: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Points `offset` to the outer side of the spine."""
        angles = profile(distance, [ELBOW - 3, ELBOW + 3], [self.upper, self.fore])
        return self.spine(distance) + offset[:, None] * heading(angles + 90).T

    def coordinates(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offset and distance of points that are given from the shoulder joint."""
        (upper_x, upper_y), (fore_x, fore_y) = heading(self.upper).tolist(), heading(self.fore).tolist()
        x, y = x - ELBOW * upper_x, y - ELBOW * upper_y
        upper, fore = x * upper_x + y * upper_y, x * fore_x + y * fore_y
        blend = (0.5 + (upper + fore) / 8).clip(0, 1)
        offset = (x * upper_y - y * upper_x) * (1 - blend) + (x * fore_y - y * fore_x) * blend
        return offset, ELBOW + upper * (1 - blend) + fore * blend


@dataclass(frozen=True, kw_only=True)
class Figure:
    """Widths are half widths, in centimetres."""

    shoulders: float = 18.0
    slope: float = 0.36
    chest: float = 14.6
    waist: float = 12.4
    hips: float = 17.0
    limbs: float = 1.0
    bust: float = 1.0
    arms: tuple[Arm, Arm] = (Arm(10, 4), Arm(10, 4))
    ankles: tuple[float, float] = (8.0, 8.0)

    def arm(self, side: int) -> Arm:
        return self.arms[SIDES.index(side)]

    @property
    def shoulder_joint(self) -> np.ndarray:
        return np.array([self.shoulders - 1.7, self.shoulder_line(self.shoulders) + 4.2 * self.limbs])

    def shoulder_line(self, x: float) -> float:
        """How far below the neck the top of the shoulder is at `x`."""
        return self.slope * max(x - 6.5, 0) + 0.11 * max(x - self.shoulders + 1.5, 0) ** 2

    def width(self, y: ArrayLike) -> np.ndarray:
        widths = [self.chest, self.chest, self.waist, 0.25 * self.waist + 0.75 * self.hips, self.hips]
        return profile(y, [ARMPIT, 24, WAIST, 50, HIP + 3], widths, ease=5)

    def arm_radius(self, distance: ArrayLike) -> np.ndarray:
        radii = np.array([4.1, 4.3, 3.9, 3.25, 3.5, 2.4, 2.1])
        return profile(distance, [0, 6, 16, ELBOW, 34, 46, WRIST], radii * self.limbs ** (radii / 4))

    def leg_centre(self, side: int, y: ArrayLike) -> np.ndarray:
        ankle, top = self.ankles[SIDES.index(side)], self.hips / 2 + 0.1
        return profile(y, [CROTCH, KNEE, ANKLE], [top, (top + ankle) / 2 - 0.7, ankle])

    def leg_radius(self, y: ArrayLike) -> np.ndarray:
        lower = np.array([5.0, 5.4, 3.1, 2.9]) * self.limbs**0.7
        return profile(y, [CROTCH, KNEE, 113, 132, ANKLE], [self.hips / 2 - 0.1, *lower], ease=4)


def _random_arm(rng: np.random.Generator) -> Arm:
    between = rng.uniform
    poses = (
        Arm(between(6, 16), between(-8, 14), between(-12, 6)),  # hanging
        Arm(between(5, 13), between(-38, -12), between(-12, 6)),  # in front of the thigh
        Arm(between(32, 44), between(-44, -32), between(-10, 15)),  # on the hip
        Arm(between(5, 16), between(-105, -60), between(-10, 15)),  # across the torso
        Arm(between(8, 22), between(-152, -130), between(-10, 10)),  # up to the collar
        Arm(between(18, 40), between(15, 60)),  # held out
        Arm(between(50, 95), between(140, 185)),  # raised
    )
    return poses[rng.choice(len(poses), p=[0.55, 0.12, 0.13, 0.09, 0.04, 0.04, 0.03])]


def random_figure(rng: np.random.Generator) -> Figure:
    weight, square = rng.beta(1.3, 3) * 1.3 - 0.1, rng.uniform(0.6, 1) * (rng.random() < 0.25)
    crossed = Arm(rng.uniform(5, 10), rng.uniform(-88, -78)), Arm(rng.uniform(5, 10), rng.uniform(-108, -98))
    return Figure(
        shoulders=rng.uniform(16.8, 18.2) + 2.4 * weight + 2.6 * square,
        slope=rng.uniform(0.28, 0.42),
        chest=13.8 + 4 * weight + 2 * square,
        waist=11.5 + 6 * weight + 2.6 * square,
        hips=rng.uniform(15.8, 17.4) + 5 * weight - 0.6 * square,
        limbs=0.94 + 0.36 * weight + 0.12 * square,
        bust=rng.uniform(0.5, 1.3) * (1 - square),
        arms=crossed if rng.random() < 0.07 else (_random_arm(rng), _random_arm(rng)),
        ankles=(rng.uniform(5.5, 14), rng.uniform(5.5, 14)),
    )


def random_mannequin(rng: np.random.Generator, sleeve_length: float, *, laid_flat: bool) -> Figure:
    """The invisible form in a product shot. Cloth that is laid flat is wider, and its sleeves spread."""
    chest = rng.uniform(13.8, 15.6) + 2.5 * laid_flat
    form = Figure(
        shoulders=rng.uniform(16.5, 18.3) + 1.5 * laid_flat,
        slope=rng.uniform(0.26, 0.5),
        chest=chest,
        waist=chest - rng.uniform(1.2, 3),
        hips=chest + rng.uniform(0.3, 2.6),
        limbs=rng.uniform(0.86, 1.08) + 0.3 * laid_flat,
        bust=0 if laid_flat else rng.uniform(0.3, 1.3),
    )
    if laid_flat:
        upper = rng.uniform(20, 80) if sleeve_length < ELBOW else 18 + 60 * rng.beta(1, 2.5)
        fore, scatter = upper * rng.uniform(0.1, 1), 3.0
    else:
        upper = np.interp(sleeve_length, [8, 18, 30, WRIST], [27, 20, 14, 11]) * rng.uniform(0.7, 1.35)
        fore, scatter = upper * rng.uniform(0, 0.8), 0.8
    left, right = (Arm(upper + rng.normal(0, scatter), fore + rng.normal(0, scatter)) for _ in SIDES)
    stance = rng.uniform(7, 14) + 4 * laid_flat
    return replace(form, arms=(left, right), ankles=(stance, stance + rng.normal(0, 0.6)))
