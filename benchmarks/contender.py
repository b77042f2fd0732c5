"""What the harness asks of each side. It imports neither framework, so that each process holds only its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

type Tree = Any
type Outputs = dict[str, np.ndarray]  # in Flax's layout, and named "kind" or "kind/detail"
type Figures = dict[str, Any]  # for the JSON file


@dataclass(frozen=True)
class RandomArray:
    """Uniform values, made only when `np.asarray` asks, so that no process holds a second copy of the weights."""

    shape: tuple[int, ...]
    seed: int
    centre: float
    reach: float

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = np.random.default_rng(self.seed).random(self.shape, np.float32)
        values *= 2 * self.reach
        values += self.centre - self.reach
        return values


@dataclass(frozen=True, kw_only=True)
class Case:
    """All that both sides are given, as plain data."""

    config: dict[str, Any]
    weights: dict[str, Tree]  # each network's Flax variables
    inputs: Tree
    notes: Figures = field(default_factory=dict)


class Contender(ABC):
    """One side of a workload, with its weights and inputs on the device."""

    @abstractmethod
    def run(self) -> None:
        """The timed work. It returns once the device has finished."""

    def first_run(self) -> None:
        """Compiles whatever `run` needs."""
        self.run()

    @abstractmethod
    def outputs(self) -> Outputs:
        """What the first run gave."""

    def looser_tolerances(self) -> dict[str, float]:
        """For the kinds of output that this side is known to round badly."""
        return {}

    def figures(self) -> Figures:
        """What else there is to say of the last run."""
        return {}

    @abstractmethod
    def device_peak_bytes(self) -> int | None:
        """None on the CPU."""
