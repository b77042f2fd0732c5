"""Keeps traced programs beside compiled ones. JAX looks in its own cache only after tracing, the slower step."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import flax
import jax
from jax import export

from ovton_jax.errors import InputError
from ovton_jax.io.files import code_stamp, stamp_of, write_atomically

_TRACING_SETTINGS = ("jax_default_matmul_precision", "jax_enable_x64")


def traced_once(function: Callable, *identity: object) -> Callable:
    """A function of arrays, for `jax.jit`. Where JAX has a local compile cache, later processes do not trace it.

    The `repr` of `identity` must tell it from every other function, given this package's code.
    """

    def call(*arguments: Any) -> Any:
        folder = jax.config.values["jax_compilation_cache_dir"]
        if not folder or "://" in str(folder) or not jax.config.values["jax_enable_compilation_cache"]:
            return function(*arguments)
        leaves, tree = jax.tree.flatten(arguments)
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        versions = code_stamp(), jax.__version__, flax.__version__, jax.local_devices()[0].device_kind
        settings = [jax.config.values[name] for name in _TRACING_SETTINGS]
        path = Path(folder) / "traced" / stamp_of(identity, tree, shapes, versions, settings)
        if (program := _read(path)) is None:
            on_leaves = jax.jit(lambda *flat: function(*jax.tree.unflatten(tree, flat)))
            program = export.export(on_leaves)(*shapes).serialize()
            with suppress(InputError):  # a cache that cannot be written only costs time
                write_atomically(path, hashlib.sha256(program).digest() + program)
        return export.deserialize(program).call(*leaves)

    return call


def _read(path: Path) -> bytearray | None:
    """None if it is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return bytearray(content[32:])
    return None
