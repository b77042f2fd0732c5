"""install.sh, with stubs for python3 and uv."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SCRIPT = CHECKOUT / "install.sh"


@pytest.fixture
def venv(machine):
    directory = machine.root / "venv"
    machine.environment["OVTON_JAX_VENV"] = str(directory)
    return directory


def create_venv(machine, venv, version):
    machine.stub("venv_python", f"echo Python {version}")
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to(machine.root / "bin/venv_python")


def test_missing_uv_is_installed_temporarily_and_creates_a_python_3_14_environment(machine, venv):
    machine.stub("uv")
    (machine.root / "bin/uv").rename(machine.root / "uv")
    machine.stub("pip", 'cp "$MACHINE/uv" bin')
    # As pyenv's shim does, this fails in a directory whose .python-version names a missing interpreter.
    machine.stub("python3", '[[ ! -e .python-version ]]; mkdir bin; cp "$MACHINE/bin/pip" bin')
    (machine.root / ".python-version").write_text("3.14\n")

    result = machine.run(SCRIPT, "demo,cuda")

    assert result.returncode == 0, result.stderr
    assert machine.calls("uv", "venv", "--seed", "3.14", str(venv))
    assert machine.calls("uv", "install", str(venv), rf"{CHECKOUT}\[demo,cuda\]")
    assert not list((machine.root / "tmp").iterdir())


def test_an_existing_environment_is_reused(machine, venv):
    machine.stub("uv")
    create_venv(machine, venv, "3.14.8")
    assert machine.run(SCRIPT).returncode == 0
    assert machine.calls("uv") == [["uv", "pip", "install", "--python", str(venv), "--editable", str(CHECKOUT)]]


def test_an_environment_with_another_python_is_refused_and_kept(machine, venv):
    machine.stub("uv")
    create_venv(machine, venv, "3.11.7")
    result = machine.run(SCRIPT)
    assert result.returncode == 1 and "not a Python 3.14 environment" in result.stderr
    assert (venv / "bin/python").exists() and not machine.calls("uv")
