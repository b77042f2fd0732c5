"""Draws the bare body, and labels it with DensePose's parts."""

from itertools import pairwise

import numpy as np

from ovton_jax.data.drawn.canvas import Canvas, Patch
from ovton_jax.data.drawn.curves import SIDES, heading, mirrored, oval, rectangle, spline, strip, turned
from ovton_jax.data.drawn.figure import ANKLE, ARMPIT, CROTCH, ELBOW, HIP, KNEE, NECK, WRIST, Figure
from ovton_jax.labels import BODY_GROUPS, JOINTS, Parse

_OWN_SIDE = {-1: "right", 1: "left"}  # the person faces us
_TONES = np.array([(250, 220, 202), (236, 190, 162), (208, 156, 118), (158, 108, 76), (110, 72, 52), (70, 46, 38)])
_FINGERS = ((-1.95, 7.0), (-0.65, 7.9), (0.65, 7.4), (1.9, 5.7))  # place across the knuckles, and length


def random_tone(rng: np.random.Generator) -> np.ndarray:
    depth = rng.uniform(0, len(_TONES) - 1)
    return np.array([np.interp(depth, range(len(_TONES)), channel) for channel in _TONES.T]) + rng.normal(0, 2, 3)


def lay_skin(canvas: Canvas, patch: Patch, label: Parse, shadow: float = 0.0) -> None:
    """Light scatters under skin, so its shadows are redder than cloth's."""
    patch.colour[..., 0] *= 1 + 0.22 * (1 - patch.light)
    canvas.lay(patch, label, shadow)


def _parts(side: int, group: str) -> tuple[int, ...]:
    return BODY_GROUPS[f"{_OWN_SIDE[side]}_{group}"]


def _label(side: int, limb: str) -> Parse:
    return Parse[f"{_OWN_SIDE[side]}_{limb}".upper()]


def draw_torso(canvas: Canvas, figure: Figure, tone: np.ndarray, waistline: float) -> None:
    """Below `waistline` the torso is always dressed, so it is labelled but not painted."""
    y = np.linspace(ARMPIT, HIP + 2, 16)
    tip = figure.shoulders
    neck = spline([NECK - 0.2, -11], [NECK - 0.2, -5], [NECK + 0.3, -1.2], [8, figure.shoulder_line(8) + 0.1])
    shoulder = [[tip - 0.6, figure.shoulder_line(tip - 0.6) + 0.2], [tip - 0.6, 10]]
    half = np.vstack([neck, shoulder, np.column_stack([figure.width(y), y]), [0, CROTCH]])
    patch = Patch(canvas, [mirrored(half)], tone)
    canvas.mark_body(patch, 2, 0.5 + patch.x / (2 * figure.hips), (patch.y + 11) / (CROTCH + 9))
    patch.round_off(3, 0.2, [rectangle(-30, 6, 30, ARMPIT - 2)])
    collarbone = spline([1.6, 4.6], [6, 4.2], [12, 4.4])
    tendon = spline([3.8, -4], [2.6, 0], [1.3, 3.2])
    patch.crease([curve * [side, 1] for curve in (collarbone, tendon) for side in SIDES], 0.7, 0.06)
    patch.shade([spline([-4.5, -5], [0, -2.2], [4.5, -5])], 3, 0.22, blur=2)
    patch.shade([np.array([[0, 41], [0, 41.8]])], 0.7, 0.4, blur=0.4)
    patch.alpha *= patch.y < waistline
    lay_skin(canvas, patch, Parse.NECK)


def draw_leg(canvas: Canvas, figure: Figure, side: int, tone: np.ndarray, shoe: np.ndarray, hem: float) -> None:
    """Above `hem` the leg is labelled but not painted."""
    y = np.linspace(HIP - 3, ANKLE + 2, 36)
    centre, radius = figure.leg_centre(side, y), figure.leg_radius(y)
    outer = np.where(y < CROTCH, figure.width(y), centre + radius)
    patch = Patch(canvas, [np.column_stack([[*outer, *(centre - radius)[::-1]], [*y, *y[::-1]]])], tone, side)
    rows = patch.y[:, patch.y.shape[1] // 2, None]
    across = 0.5 + (patch.x - figure.leg_centre(side, rows)) / (2 * figure.leg_radius(rows))
    thigh = patch.y < KNEE
    down = np.where(thigh, (patch.y - y[0]) / (KNEE - y[0]), (patch.y - KNEE) / (y[-1] - KNEE))
    patch.alpha *= patch.y > CROTCH - 3 - patch.x * 0.65  # the thigh starts at the groin's slant
    canvas.mark_body(patch, np.where(thigh, _parts(side, "thigh")[1], _parts(side, "shin")[1]), across, down)
    patch.round_off(4, 0.24)
    patch.crease([spline([-2, 1], [0, 2.4], [2, 1]) + np.array([figure.leg_centre(side, KNEE), KNEE])], 1, 0.1)
    patch.alpha *= patch.y > hem - 3
    lay_skin(canvas, patch, _label(side, "leg"))

    ankle = np.array([centre[-1], ANKLE])
    shape = spline([3.2, 0], [3.9, 4], [5.6, 9.5], [4.4, 12.5], [-1.5, 12.5], [-3.6, 9], [-3.4, 4], [-3.2, 0], count=40)
    foot = Patch(canvas, [shape + ankle], shoe, side)
    canvas.mark_body(foot, _parts(side, "foot")[0], (foot.x - ankle[0] + 4) / 10, (foot.y - ANKLE) / 13)
    foot.tint(foot.lines([shape[12:28] + ankle], 2), 225)
    foot.shade([np.array([[-1.2, down], [1.8, down]]) + ankle for down in (2.5, 4, 5.5)], 0.35, 0.35)
    foot.round_off(2.5, 0.3)
    canvas.lay(foot, _label(side, "shoe"))


def draw_arm(canvas: Canvas, figure: Figure, side: int, tone: np.ndarray, cuff: float, bodice: np.ndarray) -> None:
    """Paints the arm from a little above `cuff` down, except where the `bodice` covers the shoulder."""
    arm, joint = figure.arm(side), figure.shoulder_joint
    steps = np.linspace(0, WRIST + 0.4, 30)
    radius = figure.arm_radius(steps)
    shape = [oval(joint, radius[0]), *strip(joint + arm.edge(steps, radius), joint + arm.edge(steps, -radius))]
    wrist = joint + arm.spine(WRIST)
    hand, gaps = ([turned(curve, arm.fore + arm.hand) + wrist for curve in curves] for curves in _hand(radius[-1]))
    patch = Patch(canvas, shape + hand, tone, side)
    offset, distance = arm.coordinates(patch.x - float(joint[0]), patch.y - float(joint[1]))

    section, outer = (distance > ELBOW).astype(int) + (distance > WRIST), (offset > 0).astype(int)
    parts = np.array([_parts(side, "upper_arm"), _parts(side, "forearm")[::-1], _parts(side, "hand") * 2], np.uint8)
    down = np.interp(distance, [-4, ELBOW, WRIST, WRIST + 18], range(4)) - section
    canvas.mark_body(patch, parts[section, outer], 0.5 + offset / (9 * figure.limbs), down)

    patch.round_off(2.6, 0.22, [rectangle(0, 4, joint[0] - 1, ARMPIT - 2)])
    patch.shade(gaps, 0.16, 0.28, blur=0.15)
    patch.erase(bodice)
    patch.alpha *= distance > cuff - 4
    lay_skin(canvas, patch, _label(side, "arm"), shadow=0.2)


def _hand(wrist: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The shapes of a relaxed hand that hangs from the origin, and the lines between its fingers."""
    palm = spline([wrist, 0], [2.25, 3.5], [2.6, 8], [0, 9.5], [-2.6, 8.5], [-2.6, 4], [-wrist, 0])
    bones = [
        spline([x, 8], [0.92 * x, 8.5 + length / 2], [0.78 * x - 0.8, 8 + length], count=6) for x, length in _FINGERS
    ]
    gaps = [(first[1:] + second[1:]) / 2 for first, second in pairwise(bones)]
    bones.append(spline([-1.3, 1.5], [-2.9, 5.6], [-3.5, 10], count=6))
    shapes = [palm]
    for bone in bones:
        half = np.outer(np.linspace(0.8, 0.56, len(bone)), heading(90))
        shapes += [np.vstack([bone + half, (bone - half)[::-1]]), oval(bone[-1], 0.56)]
    return shapes, gaps


def joints(canvas: Canvas, figure: Figure, nose: np.ndarray) -> np.ndarray:
    points = {"nose": nose}
    for side, own in _OWN_SIDE.items():
        for name, distance in (("shoulder", 0.0), ("elbow", ELBOW), ("wrist", WRIST)):
            points[f"{own}_{name}"] = (figure.shoulder_joint + figure.arm(side).spine(distance)) * [side, 1]
        for name, y in (("hip", HIP), ("knee", KNEE), ("ankle", ANKLE)):
            points[f"{own}_{name}"] = np.array([side * figure.leg_centre(side, y), y])
    return np.pad(canvas.pixels([points[name] for name in JOINTS]), ((0, 0), (0, 1)), constant_values=1)
