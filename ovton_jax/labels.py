"""Label sets, landmark tables and array aliases.

Conventions of the whole package:

- Pictures are NHWC RGB: uint8 on the host, floats in [-1, 1] inside networks.
- Points are (x, y) in pixels from the picture's top left corner, so the first pixel's centre is (0.5, 0.5).
- Boxes are (x1, y1, x2, y2). Sizes are (height, width).
- Parse labels, body parts and joints use the person's own left and right. Garment landmarks use the viewer's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

type Picture = np.ndarray  # uint8 (height, width, 3)
type LabelMap = np.ndarray  # uint8 (height, width)
type Mask = np.ndarray  # bool (height, width)
type Points = np.ndarray  # float32 (count, 2)
type Size = tuple[int, int]
type Tree = Any  # nested dicts of arrays

UNLABELLED = 255  # in a label map: a pixel that losses skip


class Parse(IntEnum):
    """LIP's 20 classes, with 10 as the neck, as in CIHP and VITON-HD."""

    BACKGROUND = 0
    HAT = 1
    HAIR = 2
    GLOVE = 3
    SUNGLASSES = 4
    TOP = 5
    DRESS = 6
    COAT = 7
    SOCKS = 8
    TROUSERS = 9
    NECK = 10
    SCARF = 11
    SKIRT = 12
    FACE = 13
    LEFT_ARM = 14
    RIGHT_ARM = 15
    LEFT_LEG = 16
    RIGHT_LEG = 17
    LEFT_SHOE = 18
    RIGHT_SHOE = 19


UPPER_CLOTHES = (Parse.TOP, Parse.DRESS, Parse.COAT)
LOWER_CLOTHES = (Parse.TROUSERS, Parse.SKIRT)
ARMS = (Parse.LEFT_ARM, Parse.RIGHT_ARM)
LEGS = (Parse.LEFT_LEG, Parse.RIGHT_LEG)
FACE = (Parse.FACE, Parse.SUNGLASSES)
HEAD = (Parse.HAT, Parse.HAIR, Parse.SUNGLASSES, Parse.FACE)
SKIN = (Parse.FACE, Parse.NECK, *ARMS, *LEGS)
SHOES = (Parse.LEFT_SHOE, Parse.RIGHT_SHOE)
GARMENTS = (Parse.HAT, *UPPER_CLOTHES, *LOWER_CLOTHES)  # what can be tried on
PAINTED = (*GARMENTS, Parse.SOCKS, Parse.NECK, *ARMS, *LEGS)  # what a try-on may have to paint
PARSE_MIRROR = (*range(14), 15, 14, 17, 16, 19, 18)


class RenderClass(IntEnum):
    """The classes of the warp's segmentation map and of the renderer."""

    BACKGROUND = 0
    SKIN = 1
    HAIR = 2
    UPPER = 3
    LOWER = 4
    OTHER = 5


SLOTS = ("top", "bottom", "dress", "jacket", "hat")  # what a user can fill
NONE, KEEP = "none", "keep"  # in place of a photo: take that garment off, or leave it on

BODY_PART_COUNT = 25  # DensePose's 24 parts and the background
BODY_GROUPS: Mapping[str, tuple[int, ...]] = {
    "torso": (1, 2),
    "head": (23, 24),
    "left_upper_arm": (15, 17),
    "right_upper_arm": (16, 18),
    "left_forearm": (19, 21),
    "right_forearm": (20, 22),
    "left_hand": (4,),
    "right_hand": (3,),
    "left_thigh": (8, 10),
    "right_thigh": (7, 9),
    "left_shin": (12, 14),
    "right_shin": (11, 13),
    "left_foot": (5,),
    "right_foot": (6,),
}
BODY_MIRROR = (0, 1, 2, *(part + 1 if part % 2 else part - 1 for part in range(3, BODY_PART_COUNT)))

JOINTS = (
    "nose",
    *(
        f"{side}_{joint}"
        for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
JOINT_MIRROR = (0, *(index + 1 if index % 2 else index - 1 for index in range(1, len(JOINTS))))


def joint_pair(name: str) -> list[int]:
    """Rows of the left and the right joint called `name`."""
    return [JOINTS.index(f"left_{name}"), JOINTS.index(f"right_{name}")]


def body_parts(*suffixes: str) -> tuple[int, ...]:
    """Part ids of every group whose name ends in one of `suffixes`: "hand" gives both hands."""
    return tuple(part for name, parts in BODY_GROUPS.items() if name.endswith(suffixes) for part in parts)


def mask_of(label_map: LabelMap, labels: Sequence[int]) -> Mask:
    """Where the map holds one of `labels`. Comparing bytes is many times faster than `np.isin` or a table."""
    mask = np.zeros(np.shape(label_map), bool)
    for label in labels:
        mask |= label_map == int(label)
    return mask


def _other_side(name: str) -> str:
    return name[:-1] + {"l": "r", "r": "l"}[name[-1]] if name.endswith(("_l", "_r")) else name


@dataclass(frozen=True)
class Category:
    """A DeepFashion2 category. The data set only numbers its landmarks; the names are ours, in its order."""

    id: int
    name: str
    parse: Parse
    landmarks: tuple[str, ...]

    def indices(self, *names: str) -> list[int]:
        return [self.landmarks.index(name) for name in names]

    @cached_property
    def mirror(self) -> list[int]:
        """Landmark order after a left-right flip."""
        return self.indices(*map(_other_side, self.landmarks))

    @property
    def offset(self) -> int:
        """Where this category starts among DeepFashion2's 294 landmarks."""
        return sum(len(category.landmarks) for category in CATEGORIES[: self.id - 1])


def _around(left_side: str, *middle: str) -> tuple[str, ...]:
    """Names down the left side, across `middle`, and up the right side."""
    names = left_side.split()
    return (*(f"{name}_l" for name in names), *middle, *(f"{name}_r" for name in reversed(names)))


_COLLAR = ("neck_back", "neck_l", "neckline_l", "neck_front", "neckline_r", "neck_r")
_SHORT = "shoulder sleeve_outer cuff_outer cuff_inner sleeve_inner armpit"
_LONG = "shoulder upper_outer elbow_outer fore_outer cuff_outer cuff_inner fore_inner elbow_inner upper_inner armpit"
_WAISTBAND = ("waist_l", "waist", "waist_r")
_OPEN_FRONT = ("front_top_r", "front_chest_r", "front_waist_r", "front_hem_r", "front_chest_l", "front_waist_l")


def _top(sleeve: str) -> tuple[str, ...]:
    return _COLLAR + _around(f"{sleeve} chest waist hem", "hem")


def _dress(sleeve: str) -> tuple[str, ...]:
    return _COLLAR + _around(f"{sleeve} chest waist hip knee hem", "hem")


def _outwear(left_collar: str, sleeve: str) -> tuple[str, ...]:
    collar = ("neck_back", *left_collar.split(), "neckline_r", "neck_r")
    return collar + _around(f"{sleeve} chest waist hem", "front_hem_l") + _OPEN_FRONT


SHORT_SLEEVE_TOP = Category(1, "short sleeve top", Parse.TOP, _top(_SHORT))
LONG_SLEEVE_TOP = Category(2, "long sleeve top", Parse.TOP, _top(_LONG))
SHORT_SLEEVE_OUTWEAR = Category(
    3, "short sleeve outwear", Parse.COAT, _outwear("front_top_l neckline_l neck_l", _SHORT)
)
LONG_SLEEVE_OUTWEAR = Category(4, "long sleeve outwear", Parse.COAT, _outwear("neck_l neckline_l front_top_l", _LONG))
VEST = Category(5, "vest", Parse.TOP, _top("shoulder"))
SLING = Category(6, "sling", Parse.TOP, _top("shoulder"))
SHORTS = Category(7, "shorts", Parse.TROUSERS, _WAISTBAND + _around("hip hem_outer hem_inner", "crotch"))
TROUSERS = Category(
    8, "trousers", Parse.TROUSERS, _WAISTBAND + _around("hip knee_outer hem_outer hem_inner knee_inner", "crotch")
)
SKIRT = Category(9, "skirt", Parse.SKIRT, _WAISTBAND + _around("hip hem", "hem"))
SHORT_SLEEVE_DRESS = Category(10, "short sleeve dress", Parse.DRESS, _dress(_SHORT))
LONG_SLEEVE_DRESS = Category(11, "long sleeve dress", Parse.DRESS, _dress(_LONG))
VEST_DRESS = Category(12, "vest dress", Parse.DRESS, _dress("shoulder"))
SLING_DRESS = Category(13, "sling dress", Parse.DRESS, _dress("shoulder"))

CATEGORIES: tuple[Category, ...] = (
    SHORT_SLEEVE_TOP,
    LONG_SLEEVE_TOP,
    SHORT_SLEEVE_OUTWEAR,
    LONG_SLEEVE_OUTWEAR,
    VEST,
    SLING,
    SHORTS,
    TROUSERS,
    SKIRT,
    SHORT_SLEEVE_DRESS,
    LONG_SLEEVE_DRESS,
    VEST_DRESS,
    SLING_DRESS,
)
KPVTON_CATEGORIES = (SHORT_SLEEVE_TOP, LONG_SLEEVE_TOP, VEST)
LANDMARK_COUNT = sum(len(category.landmarks) for category in CATEGORIES)
MAX_LANDMARKS = max(len(category.landmarks) for category in CATEGORIES)


class Visibility(IntEnum):
    """DeepFashion2's third landmark value."""

    UNKNOWN = 0
    HIDDEN = 1
    VISIBLE = 2


@dataclass(frozen=True, kw_only=True)
class Garment:
    """One garment in a picture."""

    category: Category
    points: Points
    visibility: np.ndarray  # uint8 (count,)
    box: np.ndarray  # float32 (4,)
    worn: bool

    def __getitem__(self, name: str) -> np.ndarray:
        """The landmark called `name`."""
        return self.points[self.category.landmarks.index(name)]

    def known_within(self, size: Sequence[int]) -> np.ndarray:
        """Which landmarks are labelled, hidden ones too, and lie on a picture of that size."""
        inside = np.all((self.points >= 0) & (self.points <= size[1::-1]), axis=1)
        return inside & (self.visibility != Visibility.UNKNOWN)

    def at(self, points: Points) -> "Garment":
        """The garment with its landmarks elsewhere, and its box around them."""
        return replace(self, points=points, box=bounds(points))

    def moved(self, matrix: np.ndarray) -> "Garment":
        """The garment after a 2x3 affine map. A map that mirrors also swaps left and right."""
        order = self.category.mirror if np.linalg.det(matrix[:, :2]) < 0 else slice(None)
        corners = move_points(self.box[[[0, 1], [2, 1], [0, 3], [2, 3]],], matrix)
        return replace(
            self,
            points=move_points(self.points, matrix)[order],
            visibility=self.visibility[order],
            box=bounds(corners),
        )


def bounds(points: Points) -> np.ndarray:
    """The tightest box around some points."""
    return np.concatenate([points.min(0), points.max(0)])


def move_points(points: Points, matrix: np.ndarray) -> Points:
    """Points after a 2x3 affine map."""
    return (points @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledPhoto:
    """A picture and whatever is known about it, all at the picture's size. None means unknown."""

    image: Picture
    parse: LabelMap | None = None
    body: LabelMap | None = None
    uv: np.ndarray | None = None  # float32 (height, width, 2) in [0, 1], within each body part
    joints: np.ndarray | None = None  # float32 (len(JOINTS), 3): x, y, confidence in [0, 1]
    garments: tuple[Garment, ...] | None = None

    def filled_from(self, other: "LabelledPhoto") -> "LabelledPhoto":
        """This photo, with `other`'s labels where it has none."""
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledPerson(LabelledPhoto):
    """An image of one person, with all the labels that the perception networks give."""

    parse: UInt8[np.ndarray, "height width"]
    body: UInt8[np.ndarray, "height width"]
    joints: Float[np.ndarray, "joints 3"]
