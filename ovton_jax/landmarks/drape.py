"""Where a flat top's landmarks would lie on a figure, from measurements alone, and the reverse.

`drape` is the first guess that the `lite` keypoint network corrects. Lengths are in spans: the distance between the
shoulder joints of a person who faces the camera.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ovton_jax.image.silhouettes import Named, in_order, join_sides, present, unit
from ovton_jax.labels import (
    ARMS,
    LONG_SLEEVE_TOP,
    LOWER_CLOTHES,
    UPPER_CLOTHES,
    VEST,
    Category,
    Garment,
    Parse,
    Points,
    body_parts,
    bounds,
    mask_of,
    move_points,
)
from ovton_jax.landmarks.fit_figure import CENTRE, HEIGHT, SHOULDER_ROW, SPAN, WIDTH, Figure, shoulder_line

_OUTER_EDGE = ("shoulder", "sleeve_outer", "upper_outer", "elbow_outer", "fore_outer", "cuff_outer")
_INNER_EDGE = ("armpit", "sleeve_inner", "upper_inner", "elbow_inner", "fore_inner", "cuff_inner")
_USUAL_LENGTH = 1.72  # of a top, from the side of the neck to the hem
_ARM_LENGTH = 1.72  # from the shoulder's tip to the wrist
_ELBOW = 0.56  # as a share of that
_ARMPIT = 0.23
# From neck to cuff over the top's size, and where that cuff is worn: a fit to the medians of 554 studio pairs.
_CUFF_POSITIONS = (0.85, 1.05, 1.17, 1.29, 1.42), (0.62, 0.74, 0.82, 0.87, 1.0)
_ARM_RADII = (0.15, 0.125, 0.085)  # at the shoulder, elbow and wrist


def sleeve_edges(category: Category) -> tuple[list[str], list[str]]:
    """Names, without their side, down a sleeve's outer and inner edge."""
    return present(category, _OUTER_EDGE), present(category, _INNER_EDGE)


def _halves(category: Category, points: Points) -> tuple[Named, Named]:
    """Both sides of a top whose centre line is x = 0. The right side is mirrored to look like a left side."""
    names = {name.removesuffix("_l"): name for name in category.landmarks if name != "hem" and name[-2:] != "_r"}
    order = category.indices(*names.values())
    mirrored = points[category.mirror] * [-1, 1]
    return dict(zip(names, points[order], strict=True)), dict(zip(names, mirrored[order], strict=True))


def upright(top: Garment) -> Points:
    """The top's landmarks with the middle of its neck at the origin and its centre line pointing down."""
    neck, hem = (top["neck_l"] + top["neck_r"]) / 2, (top["hem_l"] + top["hem_r"]) / 2
    down = unit(hem - neck)
    return (top.points - neck) @ np.array([[down[1], -down[0]], down]).T


def _length(half: Named, names: list[str]) -> float:
    return float(np.linalg.norm(np.diff([half[name] for name in names], axis=0), axis=1).sum())


@dataclass(frozen=True)
class _Scale:
    """Figure pixels for each of the flat top's."""

    across: float
    down: float


def drape(top: Garment, figure: Figure) -> Points:
    """The landmarks of a short sleeve top, long sleeve top or vest, in the figure's photo."""
    halves = _halves(top.category, upright(top))
    sides = (figure, figure.mirrored())
    scale = _scale(halves, sides)
    left, right = (_drape_side(top.category, half, side, scale) for half, side in zip(halves, sides, strict=True))
    named = join_sides(left, right, WIDTH)
    for name in ("neck_back", "neck_front"):
        named[name] = (named[f"{name}_l"] + named[f"{name}_r"]) / 2
    named["hem"] = (named["hem_l"] + named["hem_r"]) / 2 + [
        0,
        (top["hem"] - (top["hem_l"] + top["hem_r"]) / 2)[1] * scale.down,
    ]
    return move_points(in_order(top.category, named), figure.to_photo)


def _scale(halves: tuple[Named, Named], sides: tuple[Figure, Figure]) -> _Scale:
    """A product shot has no scale of its own, so its width and its length each vote for one."""
    chest = max(-np.mean([half["chest"][0] for half in halves]), 1)
    length = max(np.mean([half["hem"][1] for half in halves]), 1)
    body = np.mean([_half_width(side, SHOULDER_ROW + 0.6 * SPAN) for side in sides])
    down = (0.46 * SPAN / chest) ** 0.6 * (_USUAL_LENGTH * SPAN / length) ** 0.4
    across = np.clip(down * body / (0.49 * SPAN), 0.94 * body / chest, 1.1 * body / chest)

    # A top that would end just short of the waistband is pulled down to it.
    waistband = mask_of(sides[0].uncovered[:, CENTRE - SPAN // 4 : CENTRE + SPAN // 4], LOWER_CLOTHES).mean(1) > 0.7
    needed = (np.argmax(waistband) - SHOULDER_ROW + 0.28 * SPAN) / length
    return _Scale(across, needed if waistband.any() and down < needed < 1.15 * down else down)


def _dropped(half: Named, scale: float) -> float:
    """How far a dropped shoulder seam lies down the arm."""
    return max(0.0, -half["shoulder"][0] * scale - 0.55 * SPAN)


def _half_width(figure: Figure, y: float) -> float:
    """From the spine to the left of the body. Of the old top's bulk, only a little counts; of the bottoms', all."""
    row = int(np.clip(y, 0, HEIGHT - 1))
    rows = slice(max(row - 4, 0), row + 5)
    trunk = np.clip(figure.trunk[rows, :CENTRE].sum(1).mean(), 0.3 * SPAN, 0.65 * SPAN)
    beside = slice(int(CENTRE - trunk - 0.25 * SPAN), int(CENTRE - trunk))
    parse, clear = figure.parse[rows, beside], ~mask_of(figure.body[rows, beside], body_parts("arm", "hand"))
    top = np.cumprod((mask_of(parse, UPPER_CLOTHES) & clear)[:, ::-1], axis=1).sum(1).mean()
    bottoms = np.cumprod(mask_of(parse, LOWER_CLOTHES)[:, ::-1], axis=1).sum(1).max()
    return float(trunk + max(0.6 * min(top, 0.12 * SPAN), bottoms) + 0.01 * SPAN)


def _shoulder_line(figure: Figure) -> Callable[[float], float]:
    """The height of the left shoulder at a column: the usual line, moved towards the silhouette where that shows."""
    joint = figure.arms[0, 0]
    columns = np.linspace(np.clip(joint[0], 0, CENTRE - 0.3 * SPAN), CENTRE - 0.25 * SPAN, 12).astype(int)
    usual = shoulder_line(joint, columns)
    rows = (usual + np.arange(0.15 * SPAN, -0.2 * SPAN, -1)[:, None]).astype(int).clip(0, HEIGHT - 1)
    upwards = figure.parse[rows, columns]
    edge = np.argmin(mask_of(upwards, (*UPPER_CLOTHES, Parse.NECK, *ARMS)), axis=0)
    seen = (edge > 0) & (upwards[edge, np.arange(len(columns))] == Parse.BACKGROUND)
    lift = np.median((usual - rows[edge, np.arange(len(columns))])[seen]) if seen.sum() > 1 else 0.04 * SPAN
    return lambda x: float(shoulder_line(joint, x) - np.clip(lift, -0.03 * SPAN, 0.1 * SPAN))


def _drape_side(category: Category, flat: Named, figure: Figure, scale: _Scale) -> Named:
    joint, on_shoulder = figure.arms[0, 0], _shoulder_line(figure)
    tip = joint[0] - 0.09 * SPAN
    neck_x = CENTRE - np.clip(-flat["neck"][0] * scale.across, 0.17 * SPAN, 0.4 * SPAN)
    strap = np.clip(CENTRE + flat["shoulder"][0] * scale.across, joint[0] - 0.02 * SPAN, neck_x - 0.02 * SPAN)
    x = strap if category is VEST else min(tip, neck_x - 0.05 * SPAN)
    shoulder = np.array([x, on_shoulder(x)])
    # A stand-up collar rises above the line of the shoulder.
    collar = shoulder[1] - (flat["shoulder"][1] - flat["neck"][1]) * scale.down * 0.8
    rest = on_shoulder(neck_x)
    neck = np.array([neck_x, np.clip(collar, rest - (0.12 * SPAN if neck_x > CENTRE - 0.22 * SPAN else 0), rest)])

    named = {"neck": neck, "shoulder": shoulder}
    opening = (CENTRE - neck_x) / max(-flat["neck"][0], 1e-3)
    for name in ("neck_back", "neckline", "neck_front"):
        named[name] = np.array(
            [CENTRE + flat[name][0] * opening, neck[1] + (flat[name] - flat["neck"])[1] * scale.down]
        )

    seam = present(category, ("armpit", "chest", "waist", "hem"))
    hem_y = (
        SHOULDER_ROW
        - 0.23 * SPAN
        + flat["hem"][1] * scale.down
        + 0.5 * (figure.legs[0, 0, 1] - figure.legs[:, 0, 1].mean())
    )
    first_y = np.clip(neck[1] + flat[seam[0]][1] * scale.down, joint[1] + 0.3 * SPAN, joint[1] + 0.5 * SPAN)
    flat_ys = [flat[name][1] for name in seam]
    ys = np.interp(flat_ys, [flat_ys[0], max(flat_ys[-1], flat_ys[0] + 1)], [first_y, max(hem_y, first_y + 0.1 * SPAN)])
    for name, y in zip(seam, ys, strict=True):
        body = _half_width(figure, y)
        hanging = -flat[name][0] * scale.across * 0.95
        named[name] = np.array([CENTRE - max(body, (body + hanging) / 2), y])
    if category is VEST:
        return named
    # A hanging arm hides the torso's side, so the armpit moves in to meet the sleeve's inner edge.
    centre, outwards, radius = _on_arm(figure.arms[0], _ARMPIT)
    named["armpit"][0] += np.clip((centre - 0.8 * radius * outwards - named["armpit"])[0], 0, 0.035 * SPAN)
    return named | _drape_sleeve(category, flat, figure.arms[0], scale)


def _drape_sleeve(category: Category, flat: Named, arm: Points, scale: _Scale) -> Named:
    outer, inner = sleeve_edges(category)
    if category is LONG_SLEEVE_TOP:
        end = _estimate_cuff_position(flat)
        middle = min(_ELBOW, end - 0.12)
        outer_stops, inner_stops = (np.interp(range(5), [0, 2, 4], [start, middle, end]) for start in (0.0, _ARMPIT))
    else:
        end = (_length(flat, outer) * scale.down + _dropped(flat, scale.down)) / (_ARM_LENGTH * SPAN)
        inner_end = _ARMPIT + _length(flat, inner) * scale.down / (_ARM_LENGTH * SPAN)
        end = float(np.clip(end, 0.11, _ELBOW + 0.03))
        inner_end = float(np.clip(inner_end, max(end - 0.06, _ARMPIT + 0.03), max(end + 0.02, _ARMPIT + 0.03)))
        outer_stops, inner_stops = np.linspace(0, end, 3), np.linspace(_ARMPIT, inner_end, 3)

    named = {}
    for step in range(1, len(outer)):
        flat_radius = np.linalg.norm(flat[outer[step]] - flat[inner[step]]) / 2 * scale.across
        for name, stop, side in (
            (outer[step], outer_stops[step], 1.1),
            (inner[step], inner_stops[step], -0.8 if category is LONG_SLEEVE_TOP else -0.65),
        ):
            centre, outwards, radius = _on_arm(arm, stop)
            named[name] = centre + side * outwards * np.clip(
                0.85 * flat_radius, radius + 0.015 * SPAN, radius + 0.035 * SPAN
            )
    return named


def _estimate_cuff_position(flat: Named) -> float:
    """Where a long sleeve ends, as a fraction of the arm. A top laid flat is wider, so its length alone counts too."""
    length, width = max(flat["hem"][1], 1), max(-2 * flat["chest"][0], 1)
    ratio = np.linalg.norm(flat["cuff_outer"] - flat["neck"]) / min(np.sqrt(length * width), length / 1.3)
    return float(np.interp(ratio, *_CUFF_POSITIONS))


def _on_arm(arm: Points, share: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The arm's axis at `share` of its length, the direction away from the body, and its radius."""
    upper, fore = unit(np.diff(arm, axis=0))
    path = np.array([arm[0] - 0.1 * SPAN * upper, arm[1], arm[2]])
    centre = np.array([np.interp(share, [0, _ELBOW, 1], axis) for axis in path.T])
    bend = np.interp(share, [_ELBOW - 0.15, _ELBOW + 0.15], [0, 1])
    direction = upper + bend * (fore - upper)
    mitre = min(1 / max(float(np.linalg.norm(direction)), 1e-3), 1.2)
    radius = float(np.interp(share, [0.2, _ELBOW, 1], _ARM_RADII)) * SPAN * mitre
    return centre, unit(np.array([-direction[1], direction[0]])), radius


def lay_flat(worn: Garment, rng: np.random.Generator) -> Garment:
    """A plausible product shot's landmarks for a worn top: symmetric, with straight sleeves and a random aspect."""
    category = worn.category
    halves = _halves(category, upright(worn))
    flat = {name: (halves[0][name] + halves[1][name]) / 2 for name in halves[0]}
    if category is not VEST:
        outer, inner = sleeve_edges(category)
        angle = np.radians(rng.uniform(4, 16) if category is LONG_SLEEVE_TOP else rng.uniform(15, 45))
        along, inwards = np.array([-np.sin(angle), np.cos(angle)]), np.array([np.cos(angle), np.sin(angle)])
        reach = max(_length(half, outer) for half in halves)  # the arm that is less foreshortened
        for step in range(1, len(outer)):
            width = np.mean([np.linalg.norm(half[outer[step]] - half[inner[step]]) for half in halves])
            flat[outer[step]] = flat["shoulder"] + along * reach * step / (len(outer) - 1)
            flat[inner[step]] = flat[outer[step]] + inwards * width
    named = join_sides(flat, flat, 0) | {name: flat[name] for name in ("neck_back", "neck_front")}
    named["hem"] = np.array([0, upright(worn)[category.landmarks.index("hem"), 1]])
    points = in_order(category, named) * np.array([np.exp(rng.normal(0.03, 0.07)), 1], np.float32)
    return replace(worn, points=points, box=bounds(points), worn=False)
