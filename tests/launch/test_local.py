import os
import re
import signal

import pytest

TWO = ("local.sh", "--processes", "2")


def test_each_process_gets_its_place_its_gpu_and_the_same_text(machine, awkward):
    assert machine.run(*TWO, "--", *awkward).returncode == 0
    assert [start["arguments"] for start in machine.starts()] == [[*awkward, "--distributed"]] * 2
    first, second = (start["environment"] for start in machine.starts())
    assert re.fullmatch(r"127\.0\.0\.1:\d+", first["JAX_COORDINATOR_ADDRESS"])
    assert first["JAX_COORDINATOR_ADDRESS"] == second["JAX_COORDINATOR_ADDRESS"]
    for name, values in {"NUM_PROCESSES": "22", "PROCESS_ID": "01", "LOCAL_DEVICE_IDS": "01"}.items():
        assert first[f"JAX_{name}"] + second[f"JAX_{name}"] == values


def test_cpu_devices_replace_the_gpu(machine):
    assert machine.run("local.sh", "--processes=1", "--cpu-devices=4", "--", "x").returncode == 0
    environment = machine.starts()[0]["environment"]
    assert (environment["JAX_PLATFORMS"], environment["JAX_NUM_CPU_DEVICES"]) == ("cpu", "4")
    assert "JAX_LOCAL_DEVICE_IDS" not in environment


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 42), (signal.SIGINT, 42), (signal.SIGKILL, -9)])
def test_a_signal_ends_every_process(machine, sent, status):
    launcher = machine.start(*TWO, "--", "x", PLAN="wait")
    machine.wait_until(lambda: len(machine.starts()) == 2)
    launcher.send_signal(sent)
    launcher.communicate(timeout=30)
    assert launcher.returncode == status
    machine.wait_until(lambda: not machine.survivors())


def test_repeated_interrupts_kill_a_job_that_hangs(machine):
    launcher = machine.start(*TWO, "--", "x", PLAN="hang")
    machine.wait_until(lambda: len(machine.starts()) == 2)
    machine.wait_until(lambda: launcher.send_signal(signal.SIGINT) or launcher.poll() is not None)
    launcher.communicate(timeout=30)
    assert launcher.returncode == 130
    machine.wait_until(lambda: not machine.survivors())


@pytest.mark.parametrize("other", ["wait", "hang"])
def test_a_failure_stops_the_rest_and_their_helpers(machine, other):
    machine.shorten_sleeps()
    launcher = machine.start(*TWO, "--restarts=0", "--", "x", PLAN=other, WITH_HELPER="1")
    machine.wait_until(lambda: len(machine.starts()) == 2)
    os.kill(machine.starts()[1]["pids"][0], signal.SIGKILL)
    launcher.communicate(timeout=30)
    assert launcher.returncode == 137
    machine.wait_until(lambda: not machine.survivors())


@pytest.mark.parametrize(("first", "second", "status"), [("0", "42", 42), ("42", "1", 1), ("2", "wait", 2)])
def test_a_failure_outranks_a_preemption_which_outranks_success(machine, first, second, status):
    assert machine.run(*TWO, "--", "x", PLAN_0=first, PLAN_1=second).returncode == status


@pytest.mark.parametrize(("plan", "status", "start_count"), [("137 134 0", 0, 3), ("137 137 137 137 0", 137, 4)])
def test_killed_process_restarts_the_job_a_bounded_number_of_times(machine, awkward, plan, status, start_count):
    assert machine.run("local.sh", "--processes=1", "--", *awkward, PLAN=plan).returncode == status
    assert [start["arguments"] for start in machine.starts()] == [[*awkward, "--distributed"]] * start_count
