"""Trains one network, or every stage of a method. The same command resumes it."""

import argparse
import signal
import sys
from collections.abc import Sequence
from dataclasses import fields
from threading import Event

from ovton_jax.commands import add_overwrite_flag, fail
from ovton_jax.errors import InputError, Preempted, TryOnError

PREEMPTED = 42  # the launch scripts restart on it


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    try:
        flags, others = parser.parse_known_args(arguments)
        if not flags.config or not flags.workdir:
            raise InputError("Both --config and --workdir are needed.")
        overrides = _overrides(others)
    except (InputError, argparse.ArgumentError) as error:
        return fail(f"{error}\nSee --help.", 2)
    stop = Event()
    earlier_handler = signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        return _train(flags, overrides, stop)
    finally:
        # A second signal on the way out must not replace the exit status.
        signal.signal(signal.SIGTERM, signal.SIG_IGN if stop.is_set() else earlier_handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m ovton_jax.train",
        usage="%(prog)s --config NAME:PRESET --workdir DIR [options]",
        description=__doc__,
        epilog="--config.NAME=VALUE overrides a setting, as in --config.steps=500; --config.STAGE.NAME=VALUE does so "
        f"for one stage. Exit status: 0 done, 1 failed, 2 wrong call, {PREEMPTED} saved and stopped after SIGTERM.",
        allow_abbrev=False,
        exit_on_error=False,
    )
    add = parser.add_argument
    add(
        "--config",
        metavar="NAME:PRESET",
        help="auto, kpvton, oviton, a task or a config file; paper, pod, lite or tiny",
    )
    add("--workdir", metavar="DIR", help="takes checkpoints, logs, previews and export/; each folder may be gs://")
    add("--data", default="", metavar="DIR", help="what `prepare` wrote; replaces the config's photos")
    add("--held-out", default="", metavar="DIR", help="another prepared set, for scores and previews only")
    add("--export", metavar="DIR", help="writes the trained weights there, not to export/")
    add("--finetune", action="store_true", help="start from the bundled weights, with the lite preset")
    add(
        "--stages", type=lambda names: names.split(","), default=(), metavar="A,B", help="only these stages of a method"
    )
    add_overwrite_flag(add)
    add("--allow-changes", action="store_true", help="resume although a setting that alters the results has changed")
    add("--export-step", metavar="STEP", help="export that checkpoint, or `best` or `latest`, and train nothing")
    add("--dry-run", action="store_true", help="print the settings and the cost, check the inputs, and write nothing")
    add("--distributed", action="store_true", help="this is one of several hosts")
    return parser


def _overrides(arguments: Sequence[str]) -> dict[str, str]:
    """Takes `--config.NAME=VALUE` and `--config.NAME VALUE`, and for a switch, `--config.NAME` or `--noconfig.NAME`."""
    overrides, rest = {}, list(arguments)
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        prefix, _, name = flag.partition(".")
        if prefix not in ("--config", "--noconfig"):
            raise InputError(f"Unknown argument {flag}.")
        if not equals:
            value = rest.pop(0) if rest and not rest[0].startswith("--") else str(prefix == "--config")
        overrides[name] = value
    return overrides


def _train(flags: argparse.Namespace, overrides: dict[str, str], stop: Event) -> int:
    # Imported late, so that --help does not wait for JAX.
    from ovton_jax import runtime
    from ovton_jax.tasks.plans import Plan, Request

    chosen = {field.name: getattr(flags, field.name) for field in fields(Request) if field.name != "overrides"}
    try:
        plan = Plan(Request(**chosen, overrides=overrides))
        if flags.distributed and not flags.dry_run:
            runtime.start_distributed()
    except InputError as error:
        return fail(f"{error}\nSee --help.", 2)
    try:
        if flags.dry_run:
            for line in plan.describe_run(flags.workdir, flags.export):
                print(line)
            return 0
        runtime.use_compile_cache()
        if flags.export_step:
            runtime.say(f"The weights are in {plan.export_checkpoints(flags.export_step, flags.workdir, flags.export)}")
            return 0
        runtime.say(f"Training on {runtime.describe_devices()}.")
        runtime.say(f"The weights are in {plan.run(flags.workdir, flags.export, stop)}")
    except TryOnError as error:
        return fail(str(error), PREEMPTED if isinstance(error, Preempted) else 1)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
