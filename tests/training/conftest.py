import os
import socket
import subprocess
import sys

import pytest

from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.data.sets.builder import write_records
from ovton_jax.labels import KPVTON_CATEGORIES


@pytest.fixture(scope="session")
def drawn_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn_set")
    people = [(f"{seed:02}", draw_person(seed, (96, 72), category=KPVTON_CATEGORIES[seed % 3])) for seed in range(12)]
    write_records(folder, {"train": people})
    return folder


@pytest.fixture
def start_hosts(tmp_path):
    """Starts the train command as real processes on loopback. What each prints goes to its `log`."""
    started = []

    def start(arguments, hosts=1, devices=1):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"127.0.0.1:{listener.getsockname()[1]}"
        cluster = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        cluster |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": str(hosts)}
        for host in range(hosts):
            own = [str(argument).replace("HOST", str(host)) for argument in arguments]
            command = [sys.executable, "-m", "ovton_jax.train", *own, *(["--distributed"] if hosts > 1 else [])]
            with (log := tmp_path / f"process{len(started)}.log").open("w") as file:
                environment = os.environ | cluster | {"JAX_PROCESS_ID": str(host)}
                started.append(subprocess.Popen(command, env=environment, stdout=file, stderr=file, process_group=0))
            started[-1].log = log
        return started[-hosts:]

    yield start
    for process in started:
        process.kill()
        process.wait()
