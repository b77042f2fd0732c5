"""Runs file operations once for a job of several hosts."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ovton_jax.errors import TrainingError, TryOnError

_MESSAGE_BYTES = 8192


def call_on_leader(function: Callable[[], Any]) -> Any:
    """Calls `function` on host 0. Every host returns its result, which must be JSON, or raises its `TryOnError`."""
    if jax.process_count() == 1:
        return function()
    outcome: dict[str, Any] = {}
    if jax.process_index() == 0:
        try:
            outcome["result"] = function()
        except TryOnError as error:
            outcome["error"] = str(error)[:600]  # JSON takes up to 12 bytes for a character
    message = np.frombuffer(json.dumps(outcome).encode().ljust(_MESSAGE_BYTES), np.int32)
    outcome = json.loads(np.asarray(multihost_utils.broadcast_one_to_all(message), np.int32).tobytes())
    if "error" in outcome:
        raise TrainingError(outcome["error"])
    return outcome["result"]
