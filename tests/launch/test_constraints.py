import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
LINES = [line for line in (ROOT / "launch/constraints.txt").read_text().splitlines() if not line.startswith("#")]
PINS = dict(line.split("==") for line in LINES)


def test_every_line_is_a_name_and_a_version():
    assert [line for line in LINES if not re.fullmatch(r"[a-z0-9-]+==[0-9][0-9a-z.]*", line)] == []
    assert len(PINS) == len(LINES)


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("pyproject.toml", r'requires-python = ">=([\d.]+)"'),
        ("launch/Dockerfile", r"FROM python:([\d.]+)"),
        ("launch/tpu_worker.sh", r"--python ([\d.]+)"),
        ("launch/constraints.txt", r"--python-version ([\d.]+)"),
    ],
)
def test_every_installer_uses_the_same_python_version(path, pattern):
    assert re.findall(pattern, (ROOT / path).read_text()) == [PYTHON_VERSION]


def test_every_dependency_has_a_floor():
    dependencies = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert [requirement.name for requirement in dependencies if ">=" not in str(requirement.specifier)] == []


def test_the_pins_satisfy_the_package_and_each_other():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pending = [Requirement(text) for text in project["dependencies"]]
    seen = set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        assert name in PINS, f"{name} is not pinned"
        assert PINS[name] in requirement.specifier, requirement
        # Only the pinned release's own metadata says what that release needs.
        installed = next(iter(metadata.distributions(name=name)), None)
        if requirement in seen or installed is None or installed.version != PINS[name]:
            continue
        seen.add(requirement)
        for needed in map(Requirement, installed.requires or []):
            machines = [{"python_version": PYTHON_VERSION, "extra": extra} for extra in requirement.extras | {""}]
            if needed.marker is None or any(map(needed.marker.evaluate, machines)):
                pending.append(needed)
