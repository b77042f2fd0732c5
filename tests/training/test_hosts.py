"""Several devices, several hosts and signals, with real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from ovton_jax import train

LOCAL_LAUNCHER = Path(__file__).parents[2] / "launch/local.sh"
# Batch norm and dropout, with a batch that no device count here divides. Adam would magnify rounding errors.
PARSER = ["--config=parser:tiny", "--config.batch_size=7", "--config.steps=2", "--config.optimizers.network.name=sgd"]
GAN = ["--config=oviton_shape:tiny", "--config.batch_size=3", "--config.steps=2"] + [
    f"--config.optimizers.{player}.name=sgd" for player in ("generator", "discriminator")
]
# Its rate falls with every step, so a resumed run must find its place in the schedule as well as in the data.
LONG_RUN = [
    "--config=kpvton_keypoints:tiny",
    "--config.steps=40",
    "--config.batch_size=7",
    "--config.log_every=1",
    "--config.checkpoint_every=10",
    "--config.optimizers.network.name=sgd",
    "--config.optimizers.network.learning_rate=0.0002",
    "--config.optimizers.network.schedule=polynomial",
]


def finish(processes, status=0):
    for process in processes:
        assert process.wait(300) == status, process.log.read_text()


def weights(workdir):
    return load_file(next((workdir / "export").glob("*.safetensors")))


def logged(workdir, name):
    return [json.loads(line).get(name) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def assert_same_run(workdir, reference, tolerance=0.0):
    found, expected = weights(workdir), weights(reference)
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)
    assert logged(workdir, "step") == logged(reference, "step")
    np.testing.assert_allclose(logged(workdir, "loss"), logged(reference, "loss"), tolerance)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.log.read_text()
        time.sleep(0.002)


def has_logged(workdir, steps):
    return (workdir / "metrics.jsonl").exists() and (workdir / "metrics.jsonl").read_text().count("\n") >= steps


def saved_steps(workdir):
    return sorted(int(path.name) for path in workdir.glob("checkpoints/*") if path.name.isdigit())


@pytest.mark.slow
def test_one_device_eight_devices_and_two_hosts_of_four_make_the_same_update(tmp_path, drawn_set, start_hosts):
    arguments = [*PARSER, f"--data={drawn_set}"]
    eight = start_hosts([*arguments, "--workdir", tmp_path / "eight"], devices=8)
    assert train.main([*arguments, f"--workdir={tmp_path / 'one'}"]) == 0
    finish(eight)
    finish(start_hosts([*arguments, "--workdir", tmp_path / "hosts"], hosts=2, devices=4))

    variances = [value for name, value in weights(tmp_path / "one").items() if name.endswith("BatchNorm_0/var")]
    assert variances and all(np.abs(value - 1).max() > 0.01 for value in variances)
    for name in ("eight", "hosts"):
        assert_same_run(tmp_path / name, tmp_path / "one", 2e-5)
        assert logged(tmp_path / name, "held_out/iou") == pytest.approx(logged(tmp_path / "one", "held_out/iou"), 1e-2)


@pytest.mark.slow
def test_split_state_microbatches_and_a_host_of_padding_leave_a_gan_s_update_alone(tmp_path, drawn_set, start_hosts):
    arguments = [*GAN, f"--data={drawn_set}"]
    compute = ["--config.compute.shard_state", "--config.compute.microbatches=2", "--config.compute.remat"]
    hosts = start_hosts([*arguments, *compute, "--workdir", tmp_path / "hosts"], hosts=2, devices=2)
    assert train.main([*arguments, f"--workdir={tmp_path / 'one'}"]) == 0
    finish(hosts)
    assert_same_run(tmp_path / "hosts", tmp_path / "one", 2e-5)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, drawn_set):
    """Its arguments, and its work folder when nothing interrupts it."""
    arguments, workdir = [*LONG_RUN, f"--data={drawn_set}"], tmp_path_factory.mktemp("whole")
    assert train.main([*arguments, f"--workdir={workdir}"]) == 0
    return arguments, workdir


@pytest.mark.slow
def test_sigterm_to_the_whole_job_saves_and_the_restart_ends_exactly_as_if_uninterrupted(
    tmp_path, long_run, start_hosts
):
    workdir = tmp_path / "run"
    arguments = [*long_run[0], f"--workdir={workdir}"]
    (process,) = start_hosts([*arguments, "--config.data.workers=1"])
    wait_for(lambda: has_logged(workdir, 3), process)
    os.killpg(process.pid, signal.SIGTERM)
    finish([process], 42)
    assert saved_steps(workdir)[-1] == logged(workdir, "step")[-1] < 40
    assert not (workdir / "export").exists()
    assert train.main(arguments) == 0
    assert_same_run(workdir, long_run[1])


def test_sigkill_during_a_save_loses_only_the_steps_since_the_one_before(tmp_path, long_run, start_hosts):
    workdir = tmp_path / "run"
    arguments = [*long_run[0], f"--workdir={workdir}"]
    (process,) = start_hosts(arguments)

    def frozen_while_saving():
        process.send_signal(signal.SIGSTOP)
        if saved_steps(workdir) and any(workdir.glob("checkpoints/*tmp*/*/*")):
            return True
        process.send_signal(signal.SIGCONT)

    wait_for(frozen_while_saving, process)
    process.kill()
    finish([process], -signal.SIGKILL)
    assert saved_steps(workdir)[-1] < logged(workdir, "step")[-1]
    assert train.main(arguments) == 0
    assert_same_run(workdir, long_run[1])
    assert not any(workdir.glob("checkpoints/*tmp*"))


@pytest.mark.slow
def test_sigterm_to_one_of_two_hosts_stops_both_and_one_host_resumes(tmp_path, long_run, start_hosts):
    workdir = tmp_path / "run"
    arguments = [*long_run[0], f"--workdir={workdir}"]
    hosts = start_hosts([*arguments, "--config.compute.shard_state"], hosts=2)
    wait_for(lambda: has_logged(workdir, 3), hosts[0])
    hosts[1].terminate()
    finish(hosts, 42)
    assert saved_steps(workdir)[-1] == logged(workdir, "step")[-1] < 40
    assert train.main(arguments) == 0
    assert_same_run(workdir, long_run[1], 1e-3)


@pytest.mark.slow
def test_launcher_restarts_after_sigkill_of_one_of_two_processes_and_ends_with_the_unbroken_weights(tmp_path, long_run):
    def launch_job(name):
        command = [LOCAL_LAUNCHER, "--processes=2", "--cpu-devices=1", "--no-check", "--", *long_run[0]]
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        with (log := tmp_path / f"{name}.log").open("w") as file:
            process = subprocess.Popen(
                [*command, f"--workdir={tmp_path / name}"], env=environment, stdout=file, stderr=file
            )
        process.log = log
        return process

    finish([launch_job("unbroken")])
    launcher = launch_job("killed")
    wait_for(lambda: saved_steps(tmp_path / "killed"), launcher)
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    os.kill(int(children[1]), signal.SIGKILL)
    assert saved_steps(tmp_path / "killed")[-1] < 40
    finish([launcher])
    assert "status 137, so the job resumes" in launcher.log.read_text()
    assert_same_run(tmp_path / "killed", tmp_path / "unbroken")


def test_hosts_that_do_not_share_their_work_folder_are_told_so(tmp_path, start_hosts):
    hosts = start_hosts([*PARSER, "--workdir", tmp_path / "diskHOST"], hosts=2)
    finish(hosts, 1)
    assert all("do not share" in host.log.read_text() for host in hosts)
