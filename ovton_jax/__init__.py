"""Virtual try-on in JAX."""

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.5.0"
__all__ = [
    "EXAMPLE_PERSON",
    "EXAMPLE_TOP",
    "Result",
    "TryOn",
    "TryOnError",
    "moving_least_squares",
    "thin_plate_spline",
]

EXAMPLE_PERSON = Path(__file__).parent / "example" / "person.jpg"
EXAMPLE_TOP = EXAMPLE_PERSON.with_name("top.jpg")

# An installation has configs/ inside the package. In a checkout, it lies beside the package.
if not Path(__file__).with_name("configs").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

_HOMES = {
    "Result": "pipelines.result",
    "TryOn": "pipelines.tryon",
    "TryOnError": "errors",
    "moving_least_squares": "geometry.mls",
    "thin_plate_spline": "geometry.tps",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the commands' --help does not wait for JAX.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
