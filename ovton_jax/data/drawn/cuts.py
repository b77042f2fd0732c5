"""The cut of a garment, apart from who wears it. Lengths are centimetres."""

from dataclasses import dataclass, replace

import numpy as np

from ovton_jax import labels
from ovton_jax.data.drawn.fabrics import Fabric, random_fabric
from ovton_jax.labels import Category, Parse


@dataclass(frozen=True, kw_only=True)
class Neckline:
    half_width: float = 8.0
    depth: float = 8.0
    back_depth: float = 2.0
    squareness: float = 2.0  # a superellipse's exponent: 1 is a V and 2 is round
    stand: float = 0.0  # how far a collar rises up the neck
    lapels: bool = False
    trim: float = 1.5


@dataclass(frozen=True, kw_only=True)
class Sleeve:
    length: float  # from the shoulder joint; the elbow is at 27 and the wrist at 51
    ease: float = 1.0
    puff: float = 0.0
    bell: float = 0.0
    cuff: float = 2.0


@dataclass(frozen=True, kw_only=True)
class Top:
    """A top, a coat or a dress."""

    category: Category
    fabric: Fabric
    neckline: Neckline
    sleeve: Sleeve | None
    length: float = 60.0
    ease: float = 1.5
    boxiness: float = 0.5  # 0 follows the waist, 1 hangs straight from the chest
    flare: float = 0.0
    shoulder_drop: float = 0.0
    strap: float = 4.0
    hem_curve: float = 1.0
    hem_band: float = 2.0
    tail: float = 0.0  # how far the back hangs below the front
    opening: float = 0.0  # half the gap between a coat's fronts
    buttons: bool = False
    pocket: bool = False
    yoke: float = 0.0  # the height of a seam across the front, if any


@dataclass(frozen=True, kw_only=True)
class Bottom:
    """Trousers, shorts or a skirt. `top` and `hem` are distances below the neck."""

    category: Category
    fabric: Fabric
    top: float = 41.0
    hem: float = 134.0
    ease: float = 1.0
    flare: float = 0.0


_SLINGS = (labels.SLING, labels.SLING_DRESS)
_SHARES = np.array([22, 21, 3, 5, 12, 5, 4, 6, 5, 4, 4, 5, 4]) / 100


def random_category(rng: np.random.Generator) -> Category:
    return labels.CATEGORIES[rng.choice(len(_SHARES), p=_SHARES)]


def _sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) if rng.random() < chance else 0.0


def _random_neckline(rng: np.random.Generator, category: Category) -> Neckline:
    between = rng.uniform
    if category in _SLINGS:
        depth = between(15, 22)
        return Neckline(
            half_width=between(9, 12.5), depth=depth, back_depth=between(13, depth), squareness=between(1, 2), trim=0.6
        )
    styles = (  # chance, half width, depth, squareness, stand
        (0.36, between(7, 9.2), between(5, 9), between(1.8, 2.2), 0),  # crew
        (0.18, between(9, 12), between(9, 17), between(1.8, 2.6), 0),  # scoop
        (0.19, between(7.5, 11), between(11, 22), between(1, 1.3), 0),  # V
        (0.06, between(11, 14), between(4.5, 7.5), 2, 0),  # boat
        (0.03, between(9.5, 12), between(11, 16), between(4, 7), 0),  # square
        (0.10, between(5.8, 6.8), between(1, 3), 2, between(2.5, 7)),  # turtle
        (0.08, between(6, 7), between(7, 17), 1.1, between(2, 3)),  # shirt
    )
    _, half_width, depth, squareness, stand = styles[rng.choice(len(styles), p=[style[0] for style in styles])]
    return Neckline(
        half_width=half_width,
        depth=depth,
        back_depth=between(-0.7, 0.4) if stand else min(between(0.2, 2.2) + _sometimes(rng, 0.12, 1, 6), depth / 2),
        squareness=squareness,
        stand=stand,
        lapels=stand > 0 and squareness < 2,
        trim=between(0.5, 2.1),
    )


def _random_sleeve(rng: np.random.Generator, category: Category, ease: float) -> Sleeve | None:
    if "sleeve" not in category.name:
        return None
    if category.name.startswith("short"):
        length = rng.choice([rng.uniform(4, 10), rng.uniform(11, 19), rng.uniform(19, 27)], p=[0.22, 0.58, 0.2])
    else:
        length = rng.uniform(33, 45) if rng.random() < 0.2 else rng.uniform(49, 53)
    return Sleeve(
        length=length,
        ease=0.1 + ease * rng.uniform(0.15, 0.55),
        puff=_sometimes(rng, 0.16, 0.8, 2.6),
        bell=_sometimes(rng, 0.16, 1, 3.5),
        cuff=rng.uniform(1, 2.5) + _sometimes(rng, 0.4 * (length > 30), 2, 4),
    )


def _random_top(rng: np.random.Generator, category: Category) -> Top:
    coat, dress = category.parse == Parse.COAT, category.parse == Parse.DRESS
    looseness = rng.uniform(0.4, 1) if coat else rng.beta(0.9, 1.8)
    ease = 0.6 + 4.5 * looseness**1.6
    length = rng.uniform(36, 50) if rng.random() < 0.09 else rng.uniform(52, 67) + _sometimes(rng, 0.4 * coat, 5, 35)
    neckline = _random_neckline(rng, category)
    top = Top(
        category=category,
        fabric=random_fabric(rng, lower=False),
        neckline=neckline,
        sleeve=_random_sleeve(rng, category, ease),
        length=rng.uniform(80, 125) if dress else length,
        ease=ease,
        boxiness=min(1, looseness * rng.uniform(0.8, 2.2)),
        flare=rng.uniform(0, 13) if dress else _sometimes(rng, 0.22, 1, 4.5),
        shoulder_drop=_sometimes(rng, looseness, 0.5, 5),
        strap=rng.uniform(0.5, 1.1) if category in _SLINGS else rng.uniform(2.2, max(3, 18 - neckline.half_width)),
        hem_curve=rng.uniform(-0.4, 1.6) + _sometimes(rng, 0.22, 1.5, 5),
        hem_band=rng.uniform(1, 2.4) + _sometimes(rng, 0.2, 2, 4),
        tail=_sometimes(rng, 0.16, 1, 6),
        buttons=rng.random() < (0.8 if neckline.lapels or coat else 0.08),
        pocket=rng.random() < (0.4 if neckline.lapels or coat else 0.05),
        yoke=_sometimes(rng, 0.12, 12, 32),
    )
    if coat:
        return replace(top, opening=_sometimes(rng, 0.7, 1.5, 7), fabric=replace(top.fabric, chest_print=None))
    return top


def _random_bottom(rng: np.random.Generator, category: Category) -> Bottom:
    hems = {labels.SHORTS: (73, 95), labels.TROUSERS: (122, 138), labels.SKIRT: (78, 126)}
    return Bottom(
        category=category,
        fabric=random_fabric(rng, lower=True),
        top=rng.uniform(37, 47),
        hem=rng.uniform(*hems[category]),
        ease=rng.uniform(0.5, 2),
        flare=rng.uniform(0, 13) if category == labels.SKIRT else _sometimes(rng, 0.5, 0.5, 4.5),
    )


def random_cut(rng: np.random.Generator, category: Category) -> Top | Bottom:
    return _random_bottom(rng, category) if category.parse in labels.LOWER_CLOTHES else _random_top(rng, category)


def random_outfit(rng: np.random.Generator, first: Top | Bottom) -> list[Top | Bottom]:
    """`first`, and what else it takes to be dressed."""
    if isinstance(first, Bottom):
        top = _random_top(rng, labels.KPVTON_CATEGORIES[rng.integers(3)])
        return [first, replace(top, length=min(top.length, 58))]
    if first.category.parse == Parse.DRESS:
        return [first]
    bottom = _random_bottom(rng, (*[labels.TROUSERS] * 4, labels.SHORTS, labels.SKIRT)[rng.integers(6)])
    if first.category.parse == Parse.TOP:
        return [first, bottom]
    neckline = Neckline(half_width=first.neckline.half_width, depth=rng.uniform(6, 14))
    under = Top(category=labels.VEST, fabric=random_fabric(rng, lower=False), neckline=neckline, sleeve=None)
    return [first, replace(under, ease=0.5, boxiness=0, length=min(first.length, 56), strap=2.5), bottom]
