"""A wall-clock schedule, for machines that are available for a fixed time."""

from time import monotonic

import jax
import numpy as np

from ovton_jax.errors import InputError

_DECAY_FRACTION = 0.6  # of the time that is left after compiling


class TimeLimit:
    """Ends a run `seconds` after its start, with the learning rates decayed linearly to 0. 0 means no limit."""

    def __init__(self, seconds: float) -> None:
        if seconds < 0 or (seconds and jax.process_count() > 1):
            raise InputError(f"time_limit must be 0, or positive on a single host, not {seconds}.")
        self.seconds, self.expired = seconds, False
        self._deadline, self._duration = monotonic() + seconds, seconds

    def advance(self, step_count: int) -> np.float32:
        """Returns the factor for the learning rates of this process's `step_count`th step, and updates `expired`."""
        if not self.seconds:
            return np.float32(1)
        remaining = self._deadline - monotonic()
        if step_count == 2:  # the first step compiles
            self._duration = max(remaining, 1e-3)
        self.expired = remaining <= 0
        return np.float32(np.clip(remaining / (_DECAY_FRACTION * self._duration), 0, 1))
