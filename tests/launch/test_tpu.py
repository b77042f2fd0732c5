import shlex
import subprocess

import pytest

POD = ("tpu.sh", "--name", "pod", "--zone", "here", "--type", "v6e-16")
JOB = ("--", "--workdir", "gs://bucket/run")
# Two workers, each a home folder. `list` reports the states in the file in turn, and then stays on the last.
GCLOUD = r"""
case $4 in
list)
    read -r state later < "$MACHINE/states"
    [[ -z $later ]] || echo "$later" > "$MACHINE/states"
    [[ $state != error ]] || exit 1
    printf 'pod-2\tSUSPENDED\n'
    [[ $state == absent ]] || printf 'pod\t%s\n' "$state" ;;
create)
    [[ " $* " != *" --description=ovton_jax "* ]] || echo ovton_jax > "$MACHINE/description" ;;
describe)
    cat "$MACHINE/description" 2>/dev/null || true ;;
scp)
    for host in 0 1; do cp -r "$6" "$MACHINE/home$host/${7#pod:}"; done ;;
ssh)
    command=${!#}
    for host in 0 1; do
        mkdir -p "$MACHINE/home$host"
        (cd "$MACHINE/home$host" && HOST=$host sh -c "${command#--command=}") || status=$?
    done
    exit "${status:-0}" ;;
esac
"""
PIP_WHEEL = """
import os, sys
folder = next(word for word in sys.argv if word.startswith("--wheel-dir=")).partition("=")[2]
assert os.path.exists(sys.argv[-1] + "/pyproject.toml")
os.makedirs(folder)
open(folder + "/ovton_jax-1-py3-none-any.whl", "w").close()
"""


@pytest.fixture
def cloud(machine):
    machine.stub("gcloud", GCLOUD)
    machine.stub("python3", 'mkdir -p tools/bin; ln -sf "$MACHINE/bin/uv" tools/bin')
    machine.stub("uv", '[[ $HOST != "$BROKEN_HOST" ]]')
    machine.stub("sudo")
    machine.shorten_sleeps()
    (machine.root / "site/pip.py").write_text(PIP_WHEEL)
    set_states(machine, "ACTIVE")
    return machine


def set_states(cloud, states):
    (cloud.root / "states").write_text(states + "\n")


def changes(cloud):
    return [call[4] for call in cloud.calls("gcloud") if call[4] in ("create", "delete")]


def wait_for_the_end(cloud):
    for host in "01":
        subprocess.run(["flock", cloud.root / f"home{host}/ovton/lock", "true"], check=True, timeout=30)


def test_one_command_goes_from_nothing_to_training_on_every_worker(cloud, awkward):
    set_states(cloud, "absent WAITING_FOR_RESOURCES PROVISIONING ACTIVE")
    result = cloud.run(*POD, "--spot", "--project", "mine", "--network=inner", "--keep", "--", *awkward)
    assert result.returncode == 0, result.stderr
    wait_for_the_end(cloud)

    assert changes(cloud) == ["create"]
    flags = "--accelerator-type=v6e-16 --runtime-version=v2-alpha-tpuv6e --node-id=pod --spot --network=inner"
    assert cloud.calls("queued-resources", "create", "pod", *flags.split())
    assert [call[4] for call in cloud.calls("gcloud")][:6] == ["list", "create", "list", "list", "list", "describe"]
    assert cloud.calls("gcloud", "compute") == cloud.calls("gcloud", "--zone=here", "--project=mine")
    assert cloud.calls("gcloud", "ssh") == cloud.calls("gcloud", "ssh", "--worker=all")
    assert len(cloud.calls("uv", "upload/constraints.txt", r"upload/ovton_jax-1-py3-none-any.whl\[tpu\]")) == 2
    assert [start["arguments"] for start in cloud.starts()] == [[*awkward, "--distributed"]] * 2
    environment = cloud.starts()[1]["environment"]
    assert environment["JAX_COMPILATION_CACHE_DIR"] == "gs://bucket/it's a run/compile-cache"
    assert environment["PATH"].startswith(f"{cloud.root}/home1/ovton/venv/bin:")
    assert "training on host 1" in (cloud.root / "home1/ovton/train.log").read_text()
    assert "ovton/train.log" in result.stdout
    assert "queued-resources delete pod" in result.stdout
    assert not list((cloud.root / "tmp").iterdir())


def test_workers_restart_after_42_or_an_abort_but_not_after_a_failure(cloud):
    cloud.run(*POD, *JOB, PLAN="42 134 1 0")
    wait_for_the_end(cloud)
    assert len(cloud.starts()) == 6


def test_a_running_job_is_left_alone_until_it_is_stopped(cloud):
    cloud.environment["PLAN"] = "wait 0"
    (cloud.root / "description").write_text("ovton_jax\n")
    printed = cloud.run(*POD, *JOB).stdout
    cloud.wait_until(lambda: len(cloud.starts()) == 2)

    same, other = cloud.run(*POD, *JOB), cloud.run(*POD, *JOB, "--finetune")
    assert (same.returncode, other.returncode) == (0, 1)
    assert "already running" in same.stdout
    assert "Another job" in other.stderr
    # gcloud repeats a command when its connection drops.
    repeated = cloud.run(cloud.root / "bin/bash", "home0/ovton/upload/tpu_worker.sh", "start", "job", "true")
    assert "already running" in repeated.stderr
    assert (len(cloud.survivors()), len(cloud.calls("scp")), changes(cloud)) == (2, 1, [])

    stop = shlex.split(printed.split("Save and stop:")[1].splitlines()[0])
    assert cloud.run(cloud.root / "bin" / stop[0], *stop[1:]).returncode == 0
    assert len(cloud.starts()) == 2
    cloud.wait_until(lambda: not cloud.survivors())
    assert changes(cloud) == []
    assert cloud.run(*POD, *JOB).returncode == 0
    wait_for_the_end(cloud)
    assert len(cloud.starts()) == 4


@pytest.mark.parametrize(
    ("options", "states", "expected", "status"),
    [
        ([], "PROVISIONING ACTIVE", [], 0),
        ([], "SUSPENDING SUSPENDED ACTIVE", ["delete", "create"], 0),
        ([], "DELETING absent ACTIVE", ["create"], 0),
        ([], "FAILED", ["delete", "create"], 1),
        ([], "error", [], 1),
        (["--direct"], "READY", [], 0),
        (["--direct"], "PREEMPTED READY", ["delete", "create"], 0),
        (["--direct"], "STOPPED", [], 1),
    ],
)
def test_only_a_dead_tpu_is_replaced(cloud, options, states, expected, status):
    set_states(cloud, states)
    assert cloud.run(*POD, *options, "--keep", *JOB).returncode == status
    assert changes(cloud) == expected
    assert cloud.calls("delete") == cloud.calls("delete", "pod", "tpu-vm" if options else "queued-resources")
    if status == 0:
        wait_for_the_end(cloud)
    assert len(cloud.starts()) == (0 if status else 2)


@pytest.mark.parametrize("plan", ["0", "42 1"])
def test_ended_job_uploads_its_log_and_then_deletes_the_tpu_that_was_created_for_it(cloud, plan):
    set_states(cloud, "absent ACTIVE")
    assert cloud.run(*POD, *JOB, PLAN=plan).returncode == 0
    wait_for_the_end(cloud)
    assert len(cloud.starts()) == 2 * len(plan.split())
    uploads, deletions = cloud.calls("storage", "train.log"), cloud.calls("delete", "pod", "--force", "--quiet")
    assert len(uploads) == len(deletions) == 2 and uploads[0][-1].startswith("gs://bucket/run/logs/")
    assert cloud.calls().index(uploads[0]) < cloud.calls().index(deletions[0])


def test_tpu_of_another_origin_is_kept(cloud):
    assert cloud.run(*POD, *JOB).returncode == 0
    wait_for_the_end(cloud)
    assert len(cloud.starts()) == 2 and changes(cloud) == []


def test_failed_installation_deletes_the_created_tpu(cloud):
    set_states(cloud, "absent ACTIVE")
    assert cloud.run(*POD, *JOB, BROKEN_HOST="1").returncode == 1
    assert changes(cloud) == ["create", "delete"]


def test_no_worker_starts_if_one_cannot_install(cloud):
    result = cloud.run(*POD, *JOB, BROKEN_HOST="1")
    assert result.returncode == 1
    assert not list(cloud.root.glob("home*/ovton/job"))
    assert "delete pod" in result.stdout


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ("--type=v4-32", "--runtime-version=tpu-ubuntu2204-base"),
        ("--type=v5litepod-16", "--runtime-version=v2-alpha-tpuv5-lite"),
        ("--type=v5p-32 --direct", "--version=v2-alpha-tpuv5"),
        ("--type=v9-8 --runtime=new", "--runtime-version=new"),
    ],
)
def test_the_runtime_follows_the_type(machine, options, flag):
    assert flag in machine.run(*POD, *options.split(), "--dry-run", *JOB).stdout.split()
