"""Reads safetensors files, from a disk or a bucket."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax.numpy  # noqa: F401  (registers bfloat16 with NumPy)
import numpy as np
from safetensors import SafetensorError, safe_open

from ovton_jax.errors import WeightsError
from ovton_jax.io.files import in_bucket

DAMAGE_ADVICE = "copy it again from its source, or export it again with `train --overwrite`"


@contextmanager
def open_tensors(path: Path) -> Iterator[Any]:
    """Yields safetensors' lazy reader. An object in a bucket is copied first: only the file reader takes bfloat16."""
    try:
        with ExitStack() as stack:
            local_path = path
            if in_bucket(path):
                local_path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
                local_path.write_bytes(path.read_bytes())
            yield stack.enter_context(safe_open(local_path, framework="np"))
    except SafetensorError as error:
        raise WeightsError(f"{path} is damaged ({error}): {DAMAGE_ADVICE}.") from error
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    with open_tensors(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (it is not iterable)
