"""Checks that both sides did the same work."""

from collections.abc import Mapping

import numpy as np

from benchmarks.contender import Outputs

# Limits on the relative L2 distance, for each kind of output.
TOLERANCES = {
    "loss": 1e-3,
    "values": 1e-3,
    "after_argmax": 0.1,  # a near tie gives a few pixels another class
    "gradient": 0.1,  # rounding flips some ReLUs, and the norms spread that over every layer before them
    "update": 0.6,  # Adam's first update is the gradient's sign, which is noise where that is near 0
}
_SAMPLES = 4096


class MismatchError(Exception):
    pass


def sampled(array: np.ndarray) -> np.ndarray:
    """The same few places of any array of this shape."""
    if array.size <= _SAMPLES:
        return array.flatten()
    return array.flat[np.random.default_rng(0).integers(array.size, size=_SAMPLES)]


def step_outputs(losses: Mapping[str, float], moments: Outputs, before: Outputs, after: Outputs) -> Outputs:
    """From samples of Adam's first moment, which one step makes a multiple of the gradient, and of the weights.

    Each kernel is judged alone. Biases and scales go together, since one number may be all cancellation.
    """
    kernels = {f"gradient/{name}": values for name, values in moments.items() if name.endswith("kernel")}
    vectors = [values for name, values in sorted(moments.items()) if not name.endswith("kernel")]
    return {
        **{f"loss/{name}": np.asarray(value) for name, value in losses.items()},
        **kernels,
        "gradient/vectors": np.concatenate(vectors),
        "update": np.concatenate([after[name] - before[name] for name in sorted(before)]),
    }


def check_equal(ours: Outputs, theirs: Outputs, looser: Mapping[str, float] | None = None) -> dict[str, float]:
    """The largest distance for each kind of output. Outputs that are all zero or not finite prove nothing, and fail."""
    shapes = [{(name, values.shape) for name, values in side.items()} for side in (ours, theirs)]
    if unmatched := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        raise MismatchError(f"These outputs are missing on one side, or differ in shape: {', '.join(unmatched)}.")
    largest: dict[str, float] = {}
    limits, faults = {**TOLERANCES, **(looser or {})}, []
    for name, wanted in theirs.items():
        kind, size = name.partition("/")[0], np.linalg.norm(wanted.astype(np.float64))
        distance = float(np.linalg.norm(ours[name].astype(np.float64) - wanted) / size) if size else np.inf
        largest[kind] = max(largest.get(kind, 0), distance)
        if not distance <= limits[kind]:
            faults.append(f"{name} by {distance:.2g} (limit {limits[kind]:g})")
    if faults:
        raise MismatchError(f"{len(faults)} of {len(theirs)} outputs differ: {', '.join(faults[:8])}.")
    return largest


def check_as_low(ours: list[float], theirs: list[float]) -> None:
    """Of the reference loss at which each garment's optimisation stopped."""
    if not all(our <= their for our, their in zip(ours, theirs, strict=True)):
        raise MismatchError(f"Ours stopped at reference losses of {np.round(ours, 3)}, above {np.round(theirs, 3)}.")
