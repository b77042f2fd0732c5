"""Reads one known file of PyTorch weights without PyTorch.

Such a file is a pickle. So it is read only if it has the SHA-256 that the caller expects, and even then it can name
nothing but the few things that a table of tensors is made of.
"""

import hashlib
import io
import pickle
from collections import OrderedDict
from typing import Any

import numpy as np

_PREAMBLE = 3  # pickles: a magic number, a version and the writer's machine
_COUNT_BYTES = 8  # before each storage's values
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch", "FloatStorage"): np.dtype("<f4"),
    ("torch", "LongStorage"): np.dtype("<i8"),
    ("torch._utils", "_rebuild_tensor_v2"): lambda storage, offset, shape, steps, *_: (storage, offset, shape, steps),
}


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, storages: dict[str, np.ndarray]) -> None:
        super().__init__(stream)
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a table of tensors")
        return _ALLOWED[module, name]

    def persistent_load(self, reference: Any) -> np.ndarray:
        _, dtype, key, _, count, *_ = reference
        return self._storages.setdefault(key, np.empty(count, dtype))


def tensors_if_known(content: bytes, sha256: str) -> dict[str, np.ndarray] | None:
    """A state dict in the format from before PyTorch 1.6, or None if `content` is any other file than the expected."""
    if hashlib.sha256(content).hexdigest() != sha256:
        return None
    stream = io.BytesIO(content)
    storages: dict[str, np.ndarray] = {}
    *_, table, order = (_Reader(stream, storages).load() for _ in range(_PREAMBLE + 2))
    for key in order:
        stream.seek(_COUNT_BYTES, io.SEEK_CUR)
        stream.readinto(storages[key].data)
    return {
        name: np.lib.stride_tricks.as_strided(storage[offset:], shape, [step * storage.itemsize for step in steps])
        for name, (storage, offset, shape, steps) in table.items()
    }
