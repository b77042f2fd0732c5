"""Devices and compilation. Nothing here runs on import."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from ovton_jax.compile_cache import install_cache_repair
from ovton_jax.errors import InputError

DATA_AXIS = "data"
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
_HOST_VARIABLES = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")


def start_distributed() -> None:
    """Joins the job's other hosts. Call it before anything uses a device.

    With JAX_NUM_PROCESSES set, the hosts are as the environment says. Only otherwise does JAX look for a cluster,
    which may ask the cloud's metadata server.
    """
    # The trainer handles SIGTERM itself, in one way for any number of hosts.
    jax.config.update("jax_enable_preemption_service", False)
    address, count, index = map(os.environ.get, _HOST_VARIABLES)
    try:
        if count is None:
            jax.distributed.initialize(shutdown_timeout_seconds=60)
            return
        jax.distributed.initialize(
            address,
            int(count),
            int(index or ""),
            cluster_detection_method="deactivate",
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
            shutdown_timeout_seconds=60,
        )
    except ValueError as error:
        raise InputError(
            f"--distributed needs a TPU pod, a Slurm job, or all of {', '.join(_HOST_VARIABLES)} ({error})"
        ) from error


def say(message: str) -> None:
    """Prints once for the whole job."""
    if jax.process_index() == 0:
        print(message, flush=True)


def describe_devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}, in {jax.process_count()} process(es)"


def data_mesh() -> Mesh:
    """All devices on one axis. It is automatic, since the gathers in warping have no explicit sharding rule."""
    if len({getattr(device, "slice_index", 0) for device in jax.devices()}) > 1:  # `make_mesh` refuses these
        return Mesh(np.array(jax.devices()), (DATA_AXIS,), axis_types=(AxisType.Auto,))
    return jax.make_mesh((jax.device_count(),), (DATA_AXIS,), axis_types=(AxisType.Auto,))


@functools.cache
def _convolution_options() -> dict[str, Any]:
    """XLA's options for the CPU, in the versions that have them."""
    if jax.default_backend() != "cpu":
        return {}
    options = {
        # YNNPACK's reductions are quick, but its convolutions are up to four times slower than Eigen's.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE",
        # Each call is given fresh memory, and touching gigabytes of it takes seconds.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    }
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def jit_convolutions(function: Callable, **jit_arguments: Any) -> Callable:
    """`jax.jit` for an outermost function whose time goes into convolutions."""
    return jax.jit(function, compiler_options=_convolution_options(), **jit_arguments)


def get_memory_limit() -> int:
    """The machine's bytes of memory, or its container's if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2 and v1
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int((CGROUP_DIRECTORY / name).read_text()))
    return min(limits)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ovton_jax"


def use_compile_cache() -> None:
    """Keeps compiled programs between runs, unless the user has chosen a cache already. For the commands only."""
    install_cache_repair()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
