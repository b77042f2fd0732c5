"""A method with or without refinement, under one name. The command reads these before it loads JAX."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ovton_jax.controls import METHODS, check_outfit
from ovton_jax.errors import InputError


@dataclass(frozen=True)
class Variant:
    method: str
    refine: bool = False
    weights: str = ""  # which of several, in a comparison

    @property
    def name(self) -> str:
        return self.method + "+refine" * self.refine + (self.weights and f" @ {self.weights}")

    @property
    def options(self) -> dict[str, Any]:
        """For a call of `TryOn`."""
        return {"method": self.method, "refine": self.refine}

    def can_dress(self, slots: Iterable[str]) -> bool:
        try:
            check_outfit(dict.fromkeys(slots, "a photo"), self.method)
        except InputError:
            return False
        return True


VARIANTS = {variant.name: variant for variant in (*map(Variant, METHODS), Variant("oviton", refine=True))}
