"""Landmarks of the garments that a person wears, from the parse, the body parts and the joints.

Each measurement is written for the viewer's left side, and repeated on the mirrored figure.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from ovton_jax import labels
from ovton_jax.geometry.frames import box_of
from ovton_jax.image.silhouettes import (
    Named,
    extreme,
    in_order,
    join_sides,
    neckline,
    present,
    reach,
    sample,
    top_edge,
    without_specks,
)
from ovton_jax.labels import UNLABELLED, Category, Garment, LabelMap, Mask, Parse, Visibility, mask_of, move_points
from ovton_jax.landmarks.fit_figure import CENTRE, HEIGHT, SPAN, WIDTH, Figure, shoulder_line
from ovton_jax.landmarks.fit_limbs import Limb
from ovton_jax.landmarks.fit_neckline import open_neckline

_MIN_AREA = 0.2 * SPAN**2
_SLEEVELESS = 0.1  # positions along a limb
_SHORT = 1.08
_STRAP = 0.07 * SPAN  # a narrower shoulder makes a sling
_LEFT, _DOWN = np.array([-1.0, 0.0]), np.array([0.0, 1.0])

# Sling, vest, short sleeves, long sleeves.
_CUTS = {
    Parse.TOP: (labels.SLING, labels.VEST, labels.SHORT_SLEEVE_TOP, labels.LONG_SLEEVE_TOP),
    Parse.DRESS: (labels.SLING_DRESS, labels.VEST_DRESS, labels.SHORT_SLEEVE_DRESS, labels.LONG_SLEEVE_DRESS),
    Parse.COAT: (*[labels.SHORT_SLEEVE_OUTWEAR] * 3, labels.LONG_SLEEVE_OUTWEAR),
}


def fit_worn(parse: LabelMap, body: LabelMap, joints: np.ndarray) -> tuple[Garment, ...]:
    """The garments on one person: at most a top or dress, a coat, and trousers or a skirt, in that order.

    Landmarks that are covered or just out of frame are estimated and HIDDEN. Those far out of frame are UNKNOWN.
    """
    figure = Figure.of(parse, body, joints)
    if figure is None:
        return ()
    garments = []
    for kinds, category, named in _outlines(figure):
        points = in_order(category, named)
        garments.append(
            Garment(
                category=category,
                points=move_points(points, figure.to_photo),
                visibility=_visibility(figure, kinds, category, points, parse.shape),
                box=box_of(without_specks(mask_of(parse, kinds))),
                worn=True,
            )
        )
    return tuple(garments)


def _outlines(figure: Figure) -> Iterator[tuple[tuple[Parse, ...], Category, Named]]:
    """For each garment: the parse labels that show it, its category and its landmarks."""
    area = np.bincount(figure.parse.ravel(), minlength=256)
    inner = max(Parse.TOP, Parse.DRESS, key=area.item)
    lower = max(labels.LOWER_CLOTHES, key=area.item)
    upper = without_specks(mask_of(figure.uncovered, labels.UPPER_CLOTHES))
    has_coat = area[Parse.COAT] > max(_MIN_AREA, 0.2 * area[inner])
    if area[inner] > _MIN_AREA:
        kinds = (Parse.TOP, Parse.DRESS) if has_coat else labels.UPPER_CLOTHES
        cloth = upper.copy()
        cloth[int(box_of(without_specks(mask_of(figure.uncovered, kinds)))[3]) :] = False
        yield kinds, *_upper(figure, cloth, inner)
    if has_coat:
        cloth = upper & ~(
            mask_of(figure.uncovered, (Parse.TOP, Parse.DRESS)) & ~_between(figure.uncovered == Parse.COAT)
        )
        category, named = _upper(figure, cloth if cloth.any() else upper, Parse.COAT)
        yield (Parse.COAT,), category, named | _front_edges(figure.uncovered == Parse.COAT, named)
    if area[lower] > _MIN_AREA:
        cloth = without_specks(mask_of(figure.uncovered, labels.LOWER_CLOTHES))
        yield labels.LOWER_CLOTHES, *(_skirt if lower == Parse.SKIRT else _trousers)(figure, cloth)


def _between(mask: Mask) -> Mask:
    """The mask with each row's gaps closed."""
    return np.maximum.accumulate(mask, 1) & np.maximum.accumulate(mask[:, ::-1], 1)[:, ::-1]


def _both_sides(figure: Figure, mask: Mask) -> tuple[tuple[Figure, Mask], ...]:
    return (figure, mask), (figure.mirrored(), mask[:, ::-1])


def _upper(figure: Figure, cloth: Mask, kind: Parse) -> tuple[Category, Named]:
    sides = _both_sides(figure, cloth)
    arms = [_limb(side, mask, side.arms[0], (0.15, 0.115, 0.08), (*labels.ARMS, Parse.GLOVE)) for side, mask in sides]
    ends = _agreeing([arm.cloth_end(0.2) for arm in arms], tolerance=0.45)
    collars = [_collar(side, mask) for side, mask in sides]
    strap = max(collar["neck"][0] - collar["shoulder"][0] for collar in collars)
    length = float(np.mean(ends))
    category = _CUTS[kind][3 if length > _SHORT else 2 if length > _SLEEVELESS else int(strap > _STRAP)]
    torso = _torso(figure, cloth, [arm.axis(np.linspace(0, end + 0.1, 9)) for arm, end in zip(arms, ends, strict=True)])

    halves = []
    for (side, _), arm, end, collar, half in zip(sides, arms, ends, collars, (torso, torso[:, ::-1]), strict=True):
        seam = present(category, ("chest", "waist", "hip", "knee"))
        if "armpit_l" in category.landmarks:
            armpit = _armpit(side, half, arm)
            named = collar | _sleeve(arm, end, armpit, long=length > _SHORT) | _side_seam(half, armpit, seam)
        else:
            chest = _armhole_bottom(side, half)
            named = collar | {"chest": chest} | _side_seam(half, chest, seam[1:])
        halves.append(named)
    named = join_sides(halves[0], halves[1], WIDTH)
    left, right = named["neck_l"], named["neck_r"]
    opening = open_neckline(cloth, left, right)
    back = (left + right) / 2 + 0.03 * SPAN * _DOWN
    return category, named | neckline(opening) | {"neck_back": back, "hem": _hem_centre(torso, named)}


def _limb(figure: Figure, cloth: Mask, joints: np.ndarray, radii: tuple[float, ...], bare: tuple[Parse, ...]) -> Limb:
    # Cloth that runs out of the frame is taken to go on.
    cloth = cloth | (figure.parse == UNLABELLED)
    hands = mask_of(figure.body, labels.body_parts("hand"))
    return Limb(joints=joints, radii=SPAN * np.array(radii), cloth=cloth, bare=mask_of(figure.parse, bare), hands=hands)


def _agreeing(ends: list[float], *, tolerance: float) -> list[float]:
    """A limb behind the body looks clothed, so the shorter length wins when the two sides differ widely."""
    return ends if max(ends) - min(ends) < tolerance else [min(ends)] * 2


def _collar(figure: Figure, cloth: Mask) -> Named:
    """The two ends of the shoulder seam, as they are on a sleeveless garment."""
    joint = figure.arms[0, 0]
    edge = top_edge(cloth[:, : int(CENTRE - 0.08 * SPAN)])
    edge = edge[edge[:, 0] > min(joint[0], CENTRE - 0.3 * SPAN) - 0.05 * SPAN]
    neck = extreme(edge, (-0.15, -1)) if len(edge) else np.array([CENTRE - 0.3 * SPAN, HEIGHT])
    on_shoulder = edge[:, 1] < shoulder_line(joint, edge[:, 0]) + 0.14 * SPAN
    if not on_shoulder.any():  # straps too thin for the parse
        x = np.clip(neck[0], CENTRE - 0.36 * SPAN, CENTRE - 0.28 * SPAN) + np.array([0.015, -0.015]) * SPAN
        return dict(zip(("neck", "shoulder"), np.column_stack([x, shoulder_line(joint, x)]), strict=True))
    outer = extreme(edge[on_shoulder], (-1, -0.8))
    return {"neck": neck, "shoulder": outer if outer[0] < neck[0] - 2 else neck + 2 * _LEFT}


def _torso(figure: Figure, cloth: Mask, sleeve_axes: list[np.ndarray]) -> Mask:
    """The cloth without the sleeves. The second axis is mirrored."""
    sleeves = np.zeros((2, HEIGHT, WIDTH), np.uint8)
    for canvas, axis in zip(sleeves, sleeve_axes, strict=True):
        if np.linalg.norm(axis[-1] - axis[0]) > 0.25 * SPAN:
            for shift in (0, 0.15 * SPAN, 0.3 * SPAN):
                cv2.polylines(canvas, [(axis + shift * _LEFT).astype(np.int32)], False, 1, int(0.22 * SPAN))
    torso = cloth & (figure.trunk | ((sleeves[0] | sleeves[1, :, ::-1]) == 0))
    torso = cv2.morphologyEx(torso.astype(np.uint8), cv2.MORPH_OPEN, np.ones((1, 15), np.uint8)) > 0
    return _between(without_specks(torso)) if torso.any() else cloth


def _side_at(torso: Mask, y: float) -> np.ndarray:
    """The left edge at a height, or at the nearest height that has one."""
    edge = top_edge(torso.T)
    return np.array([np.interp(y, edge[:, 0], edge[:, 1]), y])


def _armpit(figure: Figure, torso: Mask, arm: Limb) -> np.ndarray:
    joint = figure.arms[0, 0]
    y = joint[1] + (0.24 + 0.12 * max(arm.heading(0.5)[1], 0)) * SPAN
    x = np.clip(_side_at(torso, y)[0], joint[0], joint[0] + 0.16 * SPAN)
    return np.array([x, y])


def _armhole_bottom(figure: Figure, torso: Mask) -> np.ndarray:
    return _side_at(torso, figure.arms[0, 0, 1] + 0.38 * SPAN)


def _sleeve(arm: Limb, end: float, armpit: np.ndarray, *, long: bool) -> Named:
    tip = np.array([-0.55, -0.83])
    # Hair can cut the ray short, so the tip keeps a least distance from the joint.
    shoulder = arm.joints[0] + tip * max(reach(arm.cloth, arm.joints[0], tip, 0.25 * SPAN) or 0.12 * SPAN, 0.08 * SPAN)
    outer_end, inner_end = (np.clip(arm.cloth_end(offset), end - 0.12, end + 0.12) for offset in (0.55, -0.45))
    outer_end = max(outer_end, 0.05)
    named = {"shoulder": shoulder, "armpit": armpit, "cuff_outer": arm.edge(outer_end, 1)}
    root = float((armpit - arm.joints[0]) @ arm.heading(0.5) / max(np.linalg.norm(arm.joints[1] - arm.joints[0]), 1))
    # A cap sleeve's opening ends at the armpit.
    named["cuff_inner"] = arm.edge(inner_end, -1) if inner_end > root + 0.05 else armpit + 2 * _LEFT
    if not long:
        middle = (armpit + named["cuff_inner"]) / 2
        return named | {"sleeve_outer": arm.edge(max(outer_end / 2 - 0.06, 0), 1), "sleeve_inner": middle}
    for name, side, start, stop in (("outer", 1, -0.1, outer_end), ("inner", -1, root, inner_end)):
        elbow = min(1.0, (start + stop) / 2)  # on a three-quarter sleeve, even spacing matches its product shot
        positions = {"upper": (start + elbow) / 2, "elbow": elbow, "fore": (elbow + stop) / 2}
        named |= {f"{part}_{name}": arm.edge(position, side) for part, position in positions.items()}
    return named | {"upper_inner": (armpit + named["elbow_inner"]) / 2}


def _side_seam(torso: Mask, start: np.ndarray, names: list[str]) -> Named:
    """The hem's corner, and `names` evenly spaced down the side from `start` to it."""
    hem = extreme(_left_outline(torso), (-1, 1))
    hem = np.array([hem[0], max(hem[1], start[1] + 0.1 * SPAN)])
    heights = np.linspace(start[1], hem[1], len(names) + 2)[1:-1]
    return {name: _side_at(torso, y) for name, y in zip(names, heights, strict=True)} | {"hem": hem}


def _left_outline(mask: Mask) -> np.ndarray:
    return top_edge(mask.T)[:, ::-1]


def _hem_centre(torso: Mask, named: Named) -> np.ndarray:
    edge = top_edge(torso[::-1])
    x = (named["hem_l"][0] + named["hem_r"][0]) / 2
    return np.array([x, HEIGHT - np.interp(x, *edge.T)])


def _front_edges(coat: Mask, named: Named) -> Named:
    """A coat's two front edges. They meet in the middle where it is closed."""
    top = named["neck_front"] + 0.1 * SPAN * _DOWN
    bottom = (named["hem_l"] + named["hem_r"]) / 2
    edges = {}
    for name, point in zip(("top", "chest", "waist", "hem"), np.linspace(top, bottom, 4), strict=True):
        for side, direction in (("l", _LEFT), ("r", -_LEFT)):
            gap = reach(~coat, point - 0.05 * SPAN * _DOWN, direction, 0.6 * SPAN) or 0.5
            edges[f"front_{name}_{side}"] = point + gap * direction
    return edges


def _waistband(figure: Figure, cloth: Mask) -> Named:
    corners = []
    for side, half in _both_sides(figure, cloth):
        corner, hip = extreme(_left_outline(half), (-1, -1)), side.legs[0, 0]
        # Cloth that first shows at the hips or lower has its waistband under another garment.
        shows = corner[1] < hip[1] - 0.1 * SPAN and corner[0] < hip[0] + 0.05 * SPAN
        corners.append({"waist": corner if shows else hip - np.array([0.15, 0.4]) * SPAN})
    named = join_sides(corners[0], corners[1], WIDTH)
    x, y = (named["waist_l"] + named["waist_r"]) / 2
    return named | {"waist": np.array([x, min(np.interp(x, *top_edge(cloth).T), y + 0.05 * SPAN)])}


def _skirt(figure: Figure, cloth: Mask) -> tuple[Category, Named]:
    band = _waistband(figure, cloth)
    left, right = _side_seam(cloth, band["waist_l"], ["hip"]), _side_seam(cloth[:, ::-1], band["waist_r"], ["hip"])
    named = band | join_sides(left, right, WIDTH)
    return labels.SKIRT, named | {"hem": _hem_centre(cloth, named)}


def _trousers(figure: Figure, cloth: Mask) -> tuple[Category, Named]:
    band = _waistband(figure, cloth)
    bare = (Parse.LEFT_LEG, Parse.RIGHT_LEG, Parse.SOCKS, Parse.LEFT_SHOE, Parse.RIGHT_SHOE)
    legs = [_limb(side, mask, side.legs[0], (0.25, 0.16, 0.11), bare) for side, mask in _both_sides(figure, cloth)]
    # Out of frame, legs count as clothed only if no skin shows before the edge.
    ends = [leg.cloth_end(0) for leg in legs]
    seen = [replace(leg, cloth=mask).cloth_end(0) for leg, mask in zip(legs, (cloth, cloth[:, ::-1]), strict=True)]
    ends = [
        shown if sample(leg.bare, leg.axis(shown + np.linspace(0.03, 0.2, 6))).any() else end
        for leg, end, shown in zip(legs, ends, seen, strict=True)
    ]
    ends = _agreeing(ends, tolerance=0.6)
    fork = np.mean([figure.legs[0, 0], figure.legs[1, 0]], 0) + 0.1 * SPAN * _DOWN
    crotch = fork + _DOWN * max(reach(cloth, fork, _DOWN, 0.4 * SPAN) or 0.2 * SPAN, 0.1 * SPAN)
    halves = []
    for leg, end, half in zip(legs, ends, (cloth, cloth[:, ::-1]), strict=True):
        end = max(end, 0.2)
        hip = _side_at(half, leg.joints[0, 1] + 0.1 * SPAN)
        named = {"hip": np.minimum(hip, [leg.joints[0, 0] - 0.15 * SPAN, HEIGHT])}
        for part, position in (("knee", min(1.0, end - 0.2)), ("hem", end)):
            named |= {f"{part}_outer": leg.edge(position, 1), f"{part}_inner": leg.edge(position, -1)}
        halves.append(named)
    category = labels.TROUSERS if np.mean(ends) > _SHORT else labels.SHORTS
    return category, band | join_sides(halves[0], halves[1], WIDTH) | {"crotch": crotch}


def _visibility(
    figure: Figure, kinds: tuple[Parse, ...], category: Category, points: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    offsets = np.mgrid[-3:4:3, -3:4:3].reshape(2, -1).T
    around = sample(figure.parse, points[:, None] + offsets)
    visible = mask_of(around, kinds).any(1) & (around != UNLABELLED).all(1)
    visible &= np.array(category.landmarks) != "neck_back"
    in_photo = move_points(points, figure.to_photo)
    beyond = np.maximum(-in_photo, in_photo - size[::-1]).max(1) / np.linalg.norm(figure.to_photo[:, 0])
    hidden = np.where(beyond > 0.75 * SPAN, Visibility.UNKNOWN, Visibility.HIDDEN)
    return np.where(visible, Visibility.VISIBLE, hidden).astype(np.uint8)
