import shlex

import pytest

OPTIONS = {
    "local.sh": "--processes 2",
    "tpu.sh": "--name pod --zone here --type v6e-16",
    "gke.sh": "--name run --cluster c --location l --image i --compute-type v6e-16",
    "slurm.sh": "--nodes 2 --gpus-per-node 4",
}


@pytest.mark.parametrize("script", OPTIONS)
def test_help_names_the_options(machine, script):
    result = machine.run(script, "--help")
    assert result.returncode == 0
    assert all(option in result.stdout for option in [*OPTIONS[script].split()[::2], "--dry-run"])
    assert "pipefail" not in result.stdout


@pytest.mark.parametrize("script", OPTIONS)
def test_a_dry_run_prints_train_as_given_and_does_nothing(machine, awkward, script):
    before = sorted(machine.root.rglob("*"))
    result = machine.run(script, *OPTIONS[script].split(), "--dry-run", "--", *awkward)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(machine.root.rglob("*")) == before
    assert [(call[0], call[-1]) for call in machine.calls()] == [("python", "--dry-run")]

    words = shlex.split(result.stdout, comments=True)
    if commands := [word.removeprefix("--command=") for word in words if word.startswith("--command=")]:
        words = shlex.split(commands[-1])
    assert words[words.index("ovton_jax.train") + 1 :][: len(awkward) + 1] == [*awkward, "--distributed"]


@pytest.mark.parametrize(
    ("script", "arguments", "cause"),
    [
        ("local.sh", "", "after --"),
        ("local.sh", "--", "after --"),
        ("local.sh", "--processes 0 -- x", "--processes takes a whole number"),
        ("local.sh", "--cpu-devices 1+1 -- x", "--cpu-devices takes a whole number"),
        ("local.sh", "--cpu-devices -- x", "--cpu-devices needs a value"),
        ("local.sh", "--cpu-devices= 4 -- x", "--cpu-devices needs a value"),
        ("local.sh", "--dry-run=no -- x", "takes no value"),
        ("local.sh", "--gpus=2 -- x", "Unknown option --gpus"),
        ("slurm.sh", "--partition gpu -- --workdir=run", "--flag=value"),
        ("slurm.sh", "-- x", "--workdir"),
        ("gke.sh", "-- --workdir=run", "--workdir must be a gs://"),
        ("tpu.sh", "-- x", "--workdir must be a gs://"),
        ("tpu.sh", "-- --workdir=gs://b/run --workdir run", "--workdir must be a gs://"),
        ("tpu.sh", "-- --workdir=gs://b/run --export=here", "--export must be a gs://"),
        ("tpu.sh", "--type v9-8 -- --workdir=gs://b/run", "give --runtime"),
        ("tpu.sh", "--name My_pod -- --workdir=gs://b/run", "--name takes"),
    ],
)
def test_a_wrong_call_is_refused_in_one_line(machine, script, arguments, cause):
    result = machine.run(script, *OPTIONS[script].split(), *arguments.split())
    assert (result.returncode, result.stderr.count("\n"), machine.calls()) == (2, 1, [])
    assert cause in result.stderr


@pytest.mark.parametrize("script", OPTIONS)
def test_nothing_is_created_if_trains_dry_run_fails(machine, script):
    arguments = script, *OPTIONS[script].split()
    result = machine.run(*arguments, "--", "--workdir=gs://b/run", CHECK_STATUS="2")
    assert result.returncode == 2 and [call[-1] for call in machine.calls()] == ["--dry-run"]
    assert (
        machine.run(*arguments, "--no-check", "--dry-run", "--", "--workdir=gs://b/run", CHECK_STATUS="2").returncode
        == 0
    )


def test_a_required_option_is_not_taken_from_the_environment(machine):
    result = machine.run("tpu.sh", "--zone=here", "--type=v4-8", "--", "--workdir=gs://b/run", name="stray")
    assert (result.returncode, "--name is needed" in result.stderr) == (2, True)
