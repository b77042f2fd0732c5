import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

COMPILE_BOUND_DIRECTORIES = {"geometry", "losses", "metrics", "models", "training"}
SHARED_GROUPS = {"test_controls": "test_auto"}  # they dress the same drawings, whose analyses are cached
UNIT_TEST_DIRECTORIES = {"drawn", "geometry", "launch", "losses", "metrics"}


def pytest_configure():
    """Configures this process and, through the environment, every subprocess."""
    # LLVM's level 1 compiles 1.4 to 6 times as fast as the default, and its programs run about as fast.
    if "xla_backend_optimization_level" not in (xla_flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{xla_flags} --xla_backend_optimization_level=1".strip()
    # uv installs no bytecode. Unless Python caches it, each subprocess compiles JAX's source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # The workers already occupy the cores, on which idle BLAS and OpenMP threads would spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # glibc otherwise returns each large buffer to the system, and page faults refill it for the next call.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))
    # With a core each, the workers' XLA and OpenCV thread pools do not compete.
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) == int(os.environ["PYTEST_XDIST_WORKER_COUNT"]):
            os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Disables LLVM's optimisations for tests of tiny networks, including their fixtures and subprocesses.

    That nearly halves compilation again. The bundled networks keep them: the backbone runs 1.5 times as long without.
    """
    import jax  # after pytest_configure, which NumPy's thread pool depends on

    compile_bound = item.path.parent.name in COMPILE_BOUND_DIRECTORIES
    jax.config.update("jax_disable_most_optimizations", compile_bound)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(compile_bound)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share trained or compiled networks go to the same process.

    Short groups run last, so that no worker is idle while another finishes a long one.
    """
    items.sort(key=lambda item: item.path.parent.name in UNIT_TEST_DIRECTORIES)
    for item in items:
        group = "train_tiny" if "train_tiny" in item.fixturenames else SHARED_GROUPS.get(item.path.stem, item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def shared_data():
    """Real photos kept beside the checkout. Their terms keep them out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real photos are not here")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps compiled programs and features out of the user's cache, but leaves the model hub's where it is.

    The workers and their subprocesses share the directory, so each program is compiled once.
    """
    from huggingface_hub import constants

    base_directory = tmp_path_factory.getbasetemp()
    run_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(run_directory / "cache"))
        yield


@pytest.fixture(scope="session")
def train_tiny(tmp_path_factory):
    """Trains a task's tiny preset once and returns its work directory. All weights go to the export/ beside it."""
    directory = tmp_path_factory.mktemp("tiny")
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "True"}

    @cache
    def train_task(task):
        flags = [f"--config={task}:tiny", f"--workdir={directory / task}", f"--export={directory / 'export'}"]
        subprocess.run([sys.executable, "-m", "ovton_jax.train", *flags], check=True, env=environment)
        return directory / task

    return train_task


@pytest.fixture(scope="session")
def tryon():
    from ovton_jax import TryOn, runtime

    runtime.use_compile_cache()
    return TryOn.load()
