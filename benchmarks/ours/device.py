"""The one device that ours runs on."""

import timeit
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.contender import Contender, Figures, Tree
from ovton_jax.models.convolution import compute_dtype


class Ours(Contender):
    def device_peak_bytes(self) -> int | None:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


@contextmanager
def use_precision(precision: str) -> Iterator[None]:
    """Without "highest", an accelerator's float32 products would round too much for a comparison of gradients."""
    is_exact = precision == "float32" and jax.default_backend() != "cpu"
    with (
        jax.default_matmul_precision("highest" if is_exact else None),
        compute_dtype("bfloat16" if precision == "bfloat16" else "float32"),
    ):
        yield


def on_device(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.array(np.asarray(leaf)), tree)


def _peak_flops_per_second() -> float:
    side = 2048 if jax.default_backend() == "cpu" else 16384
    matrix, product = jnp.ones((side, side)), jax.jit(jnp.matmul)
    with use_precision("float32"):
        return 2 * side**3 / min(timeit.repeat(lambda: product(matrix, matrix).block_until_ready(), number=1, repeat=5))


def describe() -> Figures:
    import torch  # here, so that it stays out of the process in which ours is timed

    like_devices = {"cpu": "cpu", "gpu": "cuda" if torch.cuda.is_available() else None}
    return {
        "device": jax.devices()[0].device_kind,
        "pytorch_device": like_devices.get(jax.default_backend()),
        "peak_flops_per_s": _peak_flops_per_second(),
        "versions": {"jax": jax.__version__, "torch": str(torch.__version__)},
    }
