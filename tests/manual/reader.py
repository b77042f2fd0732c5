"""Follows the manual's commands and snippets in the current folder, with a rule for each program.

Inference is run. Other work is cut off once its arguments are accepted, or with `thorough`, is run at a tiny size if
this machine can. Nothing is installed or submitted, and no bucket or cluster is contacted.
"""

import argparse
import importlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from ovton_jax import demo, evaluate, infer, prepare, train
from ovton_jax.batch.hosts import Hosts
from ovton_jax.pipelines.appearance import AppearanceStage
from ovton_jax.pipelines.online import Refinement
from ovton_jax.weights.exported import BUNDLED
from tests.launch.conftest import Machine
from tests.manual.files import write_answers, write_record_set
from tests.manual.pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
_NOT_COMMANDS = ("csv", "json", "text")
_TINY_TRAINING = ("--stages=kpvton_keypoints", "--config.steps=2", "--config.batch_size=2", "--config.data.held_out=2")
_prepare_main, _train_main = prepare.main, train.main  # within a snippet, the rules take their places


class _AcceptedError(BaseException):
    """No command catches it."""


def _stop(*arguments, **keywords):
    raise _AcceptedError


def _status(main, arguments):
    try:
        return main(arguments)
    except SystemExit as stop:
        return stop.code


def _run(main, arguments):
    assert _status(main, arguments) == 0, f"{shlex.join(arguments)} failed"


def _accepts(main, arguments, work, stop=_stop):
    """Calls `main` up to the function named by `work`."""
    with patch(work, stop), suppress(_AcceptedError):
        status = _status(main, arguments)
        assert "--help" in arguments and status == 0, f"{shlex.join(arguments)} was refused"


def _parses(main, arguments):
    parse = argparse.ArgumentParser.parse_args
    _accepts(main, arguments, "argparse.ArgumentParser.parse_args", lambda *given: _stop(parse(*given)))


def _value(arguments, flag):
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def _in_a_bucket(arguments):
    return any("://" in word for word in arguments)


def commands_in(text):
    """Each command's words, without redirection. Absolute paths move into the current folder."""
    for line in text.replace("\\\n", " ").splitlines():
        for joins, words in groupby(shlex.split(line, comments=True), "&&".__eq__):
            words = [re.sub(r"^(--[\w.-]+=)?/", r"\1", word) for word in words]
            if not joins:
                yield words[:-2] if words[-2:-1] == [">"] else words


class Reader:
    def __init__(self, *, thorough=False):
        self._thorough = thorough
        self._rules = {
            "python -m ovton_jax.infer": self._infer,
            "python -m ovton_jax.prepare": self._prepare,
            "python -m ovton_jax.train": self._train,
            "python -m ovton_jax.evaluate": self._evaluate,
            "python -m ovton_jax.demo": _demo,
            "python -m pytest": _pytest,
            "./install.sh": _check_install_script,
            "uv venv --python": _check_python_version,
            "uv build --wheel": _nothing_more,
            "uv pip install": _check_distribution,
            "source .venv/bin/activate": _nothing_more,
            "pip install": _pip_install,
            "docker build": _docker_build,
            "docker push IMAGE": _nothing_more,
            "launch/local.sh": self._launch_here,
            **{f"launch/{name}.sh": partial(_dry_run, f"{name}.sh") for name in ("tpu", "gke", "slurm")},
            **{f"python -m {module}": partial(_benchmark, module) for module in _benchmarks()},
        }

    def follow(self, block):
        if block.language == "bash":
            for words in commands_in(block.text):
                self.command(words)
        elif block.language == "python":
            self._snippet(block)
        else:
            assert block.language in _NOT_COMMANDS, f"No rule covers the language of {block}"

    def command(self, words):
        words = [re.sub(r"^\.venv/bin/|(?<=^python)3$", "", words[0]), *words[1:]]
        for start, rule in self._rules.items():
            if words[: len(start.split())] == start.split():
                return rule(words[len(start.split()) :])
        raise AssertionError(f"No rule covers {shlex.join(words)}")

    def _snippet(self, block):
        if "RecordSet" in block.text:
            write_record_set()
        with ExitStack() as patches:
            patches.enter_context(patch.object(prepare, "main", self._prepare))
            patches.enter_context(patch.object(train, "main", self._train))
            if not self._thorough:
                unrefined = None, Refinement(stop="max_steps", losses=np.zeros(0), reference_losses=np.zeros(0))
                patches.enter_context(patch.object(AppearanceStage, "refine", return_value=unrefined))
            exec(compile(block.text, block.place, "exec"), {})

    def _infer(self, arguments):
        if "--help" in arguments:
            return _run(infer.main, arguments)
        refines = any(word.startswith("--refine") for word in arguments)
        if "--distributed" in arguments or (refines and not self._thorough):
            with patch.object(Hosts, "join", Hosts):
                return _accepts(infer.main, arguments, "ovton_jax.infer._load_dresser")
        _provide_weights(arguments)
        before = _pictures()
        _run(infer.main, arguments)
        assert _pictures() - before, f"{shlex.join(arguments)} wrote no picture"

    def _prepare(self, arguments):
        if self._thorough and not _in_a_bucket(arguments) and "--own-data" not in arguments:
            return _run(_prepare_main, arguments)
        _accepts(_prepare_main, arguments, "ovton_jax.preprocessing.labelling.Labeller")

    def _train(self, arguments):
        _train_accepts(arguments)
        # test_commercial_use.py runs the route that starts from the shop's set.
        if (
            self._thorough
            and {"--distributed", "--export-step", "sets/shop"}.isdisjoint(arguments)
            and not _in_a_bucket(arguments)
        ):
            _run(_train_main, [*arguments, *_TINY_TRAINING])

    def _evaluate(self, arguments):
        _parses(evaluate.main, arguments)
        if not self._thorough:
            return
        command = arguments[0]
        if command == "tally":
            write_answers(_value(arguments, "--key"))
            arguments = [str(path) for word in arguments for path in (Path().glob(word) if "*" in word else [word])]
        if command == "calibrate":  # it needs more pairs than the reader has
            return
        if command in ("compare", "labels", "pairs", "groups"):
            arguments = [*arguments, "--limit=2"]
        if command not in ("compare", "labels", "study", "tally"):  # the other networks are large, or not on the hub
            arguments = [*arguments, "--metrics", "ssim", "dinov2"]
        _provide_weights(arguments)
        _run(evaluate.main, arguments)

    def _launch_here(self, arguments):
        _dry_run("local.sh", arguments)
        if self._thorough:
            command = ["env", f"PATH={Path(sys.executable).parent}:/usr/bin:/bin", ROOT / "launch/local.sh"]
            subprocess.run([*command, *arguments, *_TINY_TRAINING], check=True, timeout=300)


def _pictures():
    return {(path, path.stat().st_mtime_ns) for path in Path().rglob("*") if path.suffix in (".png", ".webp")}


def _provide_weights(arguments):
    """The bundled ones stand in for those of a run that has not been made."""
    folder = _value(arguments, "--weights")
    if folder == "bundled":
        folder = _value(arguments, "bundled")
    if folder and not Path(folder).exists():
        shutil.copytree(BUNDLED, folder)


def _train_accepts(arguments):
    arguments = [re.sub(r"^(--config=)?(?=configs/)", rf"\1{ROOT}/", word) for word in arguments]
    method = "export_checkpoints" if "--export-step" in arguments else "run"
    with patch("ovton_jax.runtime.start_distributed"):
        _accepts(_train_main, arguments, f"ovton_jax.tasks.plans.Plan.{method}")


def _demo(arguments):
    with patch("signal.signal"):
        _accepts(demo.main, arguments, "ovton_jax.demo.serve")


def _dry_run(script, arguments):
    if sys.platform != "linux":
        pytest.skip("the launchers' hosts run Linux")
    with tempfile.TemporaryDirectory() as folder:
        result = Machine(Path(folder)).run(script, "--dry-run", *arguments)
    assert result.returncode == 0, result.stderr
    _train_accepts([*arguments[arguments.index("--") + 1 :], "--distributed"])


def _benchmarks():
    scripts = [path for path in ROOT.glob("benchmarks/*.py") if "\ndef main(" in path.read_text()]
    return [f"benchmarks.{path.stem}".removesuffix(".__main__") for path in scripts]


def _benchmark(module, arguments):
    main = importlib.import_module(module if "." in module else f"{module}.__main__").main
    with patch.object(sys, "argv", [module, *arguments]):
        _parses(lambda _: main(), arguments)


def _nothing_more(arguments):
    assert not arguments, f"No rule covers {arguments}"


def _pytest(arguments):
    if marker := _value(arguments, "-m"):
        markers = [line.split(":")[0] for line in PROJECT["tool"]["pytest"]["ini_options"]["markers"]]
        assert marker in markers, f"There is no marker {marker}"
    for path in set(arguments) - {"-m", marker}:
        assert (ROOT / path).exists(), f"There is no {path}"


def _pip_install(arguments):
    *options, target = arguments
    assert options in ([], ["-e"]) or (options[0] == "-c" and (ROOT / " ".join(options[1:])).is_file()), options
    match = re.fullmatch(r"\.(?:\[(.+)\])?", target)
    assert match, f"{target} is not the checkout"
    for extra in filter(None, (match[1] or "").split(",")):
        assert extra in PROJECT["project"]["optional-dependencies"], f"There is no extra called {extra}"


def _check_install_script(arguments):
    assert len(arguments) <= 1, "install.sh takes one comma-separated list of extras"
    _pip_install([f".[{arguments[0]}]" if arguments else "."])


def _check_python_version(arguments):
    assert arguments == (ROOT / ".python-version").read_text().split(), f"{arguments} differs from .python-version"


def _check_distribution(arguments):
    (target,) = arguments
    assert re.fullmatch(r"git\+file://\S+|\S*dist/ovton_jax-\*\.whl", target), f"{target} is not built from a clone"


def _docker_build(arguments):
    name, _, extra = _value(arguments, "--build-arg").partition("=")
    assert f"\nARG {name}=" in (ROOT / _value(arguments, "-f")).read_text(), f"The Dockerfile takes no {name}"
    _pip_install([f".[{extra}]"])
