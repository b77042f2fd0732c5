"""A try-on's options, and the outfits that each method accepts. The commands check both before they load JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.labels import (
    KEEP,
    LONG_SLEEVE_DRESS,
    LONG_SLEEVE_TOP,
    NONE,
    SHORT_SLEEVE_DRESS,
    SHORT_SLEEVE_TOP,
    SHORTS,
    SKIRT,
    TROUSERS,
    VEST,
    VEST_DRESS,
    Category,
)

METHODS = ("auto", "kpvton", "oviton")
REFINE_MODES = ("fast", "paper")
GARMENT_TYPES: Mapping[str, Mapping[str, Category]] = {
    "top": {"sleeveless": VEST, "short_sleeve": SHORT_SLEEVE_TOP, "long_sleeve": LONG_SLEEVE_TOP},
    "bottom": {"trousers": TROUSERS, "shorts": SHORTS, "skirt": SKIRT},
    "dress": {"sleeveless": VEST_DRESS, "short_sleeve": SHORT_SLEEVE_DRESS, "long_sleeve": LONG_SLEEVE_DRESS},
}
CHOICES: Mapping[str, tuple[str, ...]] = {
    "method": METHODS,
    "refine": ("no", "yes", *REFINE_MODES),
    "tuck": ("auto", "yes", "no"),
    **{f"{slot}_type": ("auto", *types) for slot, types in GARMENT_TYPES.items()},
}
MAP_NAMES = ("mask", "parse")  # the options that are images of the person photo's size
NOTHING_TO_REFINE = (
    "Refinement changed nothing: it tunes only garments that O-VITON's generator draws, and auto drew none with it. "
    "To refine O-VITON's own result, choose the method oviton."
)
_REMOVABLE = ("jacket", "hat")
# Booleans, as Python prints them and as spreadsheets save them.
_BOOLEANS = {"true": "yes", "false": "no", "1": "yes", "0": "no"}


def parse_choice(name: str, value: object) -> str:
    """One of `CHOICES[name]`. Case is ignored, and a space or a hyphen stands for an underscore."""
    choices = CHOICES[name]
    text = str(choices[0] if value is None else value).strip().lower().replace(" ", "_").replace("-", "_")
    if (text := _BOOLEANS.get(text, text)) not in choices:
        raise _build_error(f"The {name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}.")
    return text


@dataclass(frozen=True, kw_only=True)
class Controls:
    """Each field is one of its `CHOICES`. A type or a tuck does nothing in an outfit that lacks its garment."""

    method: str
    refine: str
    tuck: str
    top_type: str
    bottom_type: str
    dress_type: str

    @classmethod
    def parse_values(cls, values: Mapping[str, Any]) -> "Controls":
        """Missing controls take their defaults, and other keys are ignored."""
        controls = cls(**{field.name: parse_choice(field.name, values.get(field.name)) for field in fields(cls)})
        if controls.refine_mode and controls.method == "kpvton":
            raise _build_error("Refining is part of oviton, so it cannot be combined with the method kpvton.")
        if controls.tuck != "auto" and controls.method != "auto":
            raise _build_error(f"The method {controls.method} has no tuck control: use the method auto.")
        return controls

    @property
    def refine_mode(self) -> bool | str:
        """One of `REFINE_MODES`, True for the one that suits the weights, or False."""
        return self.refine if self.refine in REFINE_MODES else self.refine == "yes"

    def get_category(self, slot: str) -> Category | None:
        """None if the networks are to decide."""
        return GARMENT_TYPES[slot].get(getattr(self, f"{slot}_type")) if slot in GARMENT_TYPES else None


def is_none(source: object) -> bool:
    return isinstance(source, str) and source.lower() == NONE


def is_keep(source: object) -> bool:
    return isinstance(source, str) and source.lower() == KEEP


def check_outfit(outfit: Mapping[str, object], method: str) -> None:
    """Raises `InputError` unless `method` can dress `outfit`, which maps slots to sources."""
    changes = {slot: source for slot, source in outfit.items() if not is_keep(source)}
    if not changes:
        raise _build_error("Give at least one garment.")
    for slot, source in changes.items():
        if is_none(source) and slot not in _REMOVABLE:
            raise _build_error(f"Only a jacket or a hat can be taken off, so the {slot} cannot be {NONE}.", slot)
    if "dress" in changes and outfit.keys() & {"top", "bottom"}:
        raise _build_error("A dress replaces the top and the bottom, so give either the dress or those.", "dress")
    if method != "kpvton":
        return
    if is_keep(outfit.get("jacket")):
        raise _build_error("The method kpvton cannot keep a jacket: use oviton or auto.", "jacket")
    if [slot for slot, source in changes.items() if not (slot == "jacket" and is_none(source))] != ["top"]:
        raise _build_error("The method kpvton dresses a top alone: use oviton or auto for other garments.")


def _build_error(message: str, slot: str | None = None) -> InputError:
    return InputError(message, code=ErrorCode.INVALID_OPTION, slot=slot)
