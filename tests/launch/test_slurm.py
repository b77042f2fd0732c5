import os
import signal

import pytest

JOB = ("slurm.sh", "--nodes", "2", "--gpus-per-node", "4")
SKIP_FLAGS = "while [[ $1 == --* ]]; do shift; done; "


@pytest.fixture
def cluster(machine):
    # Slurm runs a copy of the batch script, away from the checkout.
    machine.stub("sbatch", SKIP_FLAGS + 'cp "$1" spooled; echo $$ > batch; SLURM_JOB_ID=7 exec ./spooled "${@:2}"')
    machine.stub("srun", SKIP_FLAGS + 'exec "$@"')
    machine.stub("scontrol", 'echo "JobId=7 JobState=${STATE:-RUNNING} Reason=None"')
    return machine


def test_each_gpu_has_a_task_that_gets_the_same_text(cluster, awkward):
    assert cluster.run(*JOB, "--time=1:00:00", "--", *awkward).returncode == 0
    flags = "--nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --requeue --signal=TERM@300 --time=1:00:00"
    assert cluster.calls("sbatch", *flags.split())
    assert [start["arguments"] for start in cluster.starts()] == [[*awkward, "--distributed"]]
    assert not cluster.calls("requeue")


def test_a_failure_is_not_requeued(cluster):
    assert cluster.run(*JOB, "--", "--workdir=run", PLAN="1").returncode == 1
    assert not cluster.calls("requeue")


@pytest.mark.parametrize(("state", "requeues"), [("RUNNING", [["scontrol", "requeue", "7"]]), ("COMPLETING", [])])
def test_the_batch_shell_outlives_sigterm_and_requeues_unless_cancelled(cluster, state, requeues):
    launcher = cluster.start(*JOB, "--", "--workdir=run", PLAN="wait", STATE=state)
    cluster.wait_until(cluster.starts)
    os.kill(int((cluster.root / "batch").read_text()), signal.SIGTERM)
    os.kill(cluster.starts()[0]["pids"][0], signal.SIGTERM)
    launcher.communicate(timeout=30)
    assert launcher.returncode == 42
    assert cluster.calls("requeue") == requeues


def test_jobs_on_one_work_folder_wait_for_each_other(machine):
    def job_name(workdir):
        words = machine.run(*JOB, "--dry-run", "--", "--workdir", workdir).stdout.split()
        assert "--dependency=singleton" in words
        return next(word for word in words if word.startswith("--job-name="))

    assert job_name("run") == job_name(f"{machine.root}/run/") != job_name("other")


@pytest.mark.parametrize(("restart_count", "is_requeued"), [("0", True), ("50", False)])
def test_lost_peer_requeues_the_job_a_bounded_number_of_times(cluster, restart_count, is_requeued):
    cluster.run(*JOB, "--", "--workdir=run", PLAN="134", SLURM_RESTART_COUNT=restart_count, SLURM_CPUS_PER_TASK="8")
    assert bool(cluster.calls("requeue")) == is_requeued and cluster.calls("srun", "--cpus-per-task=8")
