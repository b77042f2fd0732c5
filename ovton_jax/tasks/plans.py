"""What one `train` command does: a task or a method's stages, set up for the user's data, and run in order."""

import difflib
import json
import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from pathlib import Path
from threading import Event

import jax
from absl import flags
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict, config_flags

from ovton_jax import runtime
from ovton_jax.configs.common import source
from ovton_jax.errors import InputError
from ovton_jax.io.files import as_path
from ovton_jax.tasks.derived_settings import fit_batch_to_devices, lacks_uv
from ovton_jax.tasks.dry_run import describe_settings, estimate_cost
from ovton_jax.tasks.registry import TASKS, derive_settings, make_task, train
from ovton_jax.training.changed_settings import check_settings
from ovton_jax.training.leader import call_on_leader
from ovton_jax.training.outputs import RunOutputs, copy_missing_networks, has_checkpoints
from ovton_jax.training.task import Task
from ovton_jax.training.trainer import Trainer
from ovton_jax.weights.exported import BUNDLED, PERCEPTION_NAMES, has_network, load_network, read_terms
from ovton_jax.weights.hub import find_file

STAGES = {
    "kpvton": (*PERCEPTION_NAMES, "kpvton_keypoints", "kpvton_tryon"),
    "oviton": (*PERCEPTION_NAMES, "oviton_shape", "oviton_appearance"),
    "auto": tuple(TASKS),
}
_FINE_TUNING_RATE = 0.1  # of a new run's


@dataclass(frozen=True, kw_only=True)
class Request:
    """The flags of `python -m ovton_jax.train`. `overrides` maps a setting's dotted name to its value, as typed."""

    config: str
    stages: Sequence[str] = ()
    data: str = ""
    held_out: str = ""
    finetune: bool = False
    overwrite: bool = False
    allow_changes: bool = False
    overrides: Mapping[str, str] = field(default_factory=dict)


class Plan:
    """Making one reads only config files. A wrong request raises `InputError`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        name, _, preset = request.config.partition(":")
        self._method = STAGES.get(name, ())
        if not set(request.stages) <= set(self._method):
            raise InputError(f"--stages takes a method's stages: {', '.join(self._method or ['this is no method'])}.")
        names = [stage for stage in self._method if stage in (request.stages or self._method)] or [name]
        self._sources: dict[str, dict[str, str]] = defaultdict(dict)  # for each task, the flag that set a setting
        self.configs = [self._adapted(_load(name, preset)) for name in names]
        if request.finetune and preset in ("paper", "pod", "tiny") and "start_from" not in request.overrides:
            raise InputError(f"--finetune starts from the bundled weights, which need {name}:lite.")
        self._override()

    def _adapted(self, config: ConfigDict) -> ConfigDict:
        request, sources = self._request, self._sources[config.task]
        if request.data:
            config.data.root, config.data.sources = request.data, _one_photo_source(config.data.sources.to_dict())
            sources |= dict.fromkeys(("data.root", "data.sources"), "--data")
        if request.held_out:
            config.data.held_out_root = request.held_out
            sources["data.held_out_root"] = "--held-out"
        if request.finetune:
            config.start_from = BUNDLED
            sources["start_from"] = "--finetune"
            for name, settings in config.optimizers.items():
                settings.learning_rate *= _FINE_TUNING_RATE
                sources[f"optimizers.{name}.learning_rate"] = "--finetune"
        return config

    def _override(self) -> None:
        """A setting goes to every stage that has it, or with a stage's name before it, to that one alone."""
        unused = set(self._request.overrides)
        for config in self.configs:
            values = {}
            for prefix in ("", f"{config.task}."):
                for name, value in self._request.overrides.items():
                    if name.startswith(prefix) and _has(config, name.removeprefix(prefix)):
                        values[name.removeprefix(prefix)] = value
                        self._sources[config.task][name.removeprefix(prefix)] = f"--config.{name}"
                        unused.discard(name)
            if "epochs" in values and "steps" not in values:
                config.steps = 0
            _set(config, values)
        if unused:
            names = {name for config in self.configs for name in flatten_dict(config.to_dict(), sep=".")}
            names |= {f"{task}.{name}" for task in self._method for name in names}
            nearest = difflib.get_close_matches(min(unused), sorted(names), 1)
            suggestion = f": did you mean {nearest[0]}?" if nearest else "."
            raise InputError(f"There is no setting called {min(unused)}{suggestion}")

    def describe_run(self, workdir: str, export_directory: str | None = None) -> Iterator[str]:
        """Yields the lines of a dry run. It raises where `run` would before its first step, and writes nothing."""
        stages, export = self._resolve_stages(workdir), _get_export_path(workdir, export_directory)
        for config, directory in deepcopy(stages):
            yield f"{config.task}:"
            yield from describe_settings(json.loads(config.to_json()), self._sources[config.task], self._request.config)
            if "cache_features" in config.data:
                config.data.cache_features = False  # reading an example would fill that cache
            task = self._check_stage(config, directory, export)
            if config.get("start_from"):
                load_network(config.start_from, config.task)
            elif config.get("pretrained"):
                find_file(config.pretrained, "model.safetensors")
            yield f"  {estimate_cost(task)}"

    def _check_stage(self, config: ConfigDict, workdir: Path, export: Path) -> Task:
        RunOutputs(config, workdir, export, self._request.overwrite).check()
        check_settings(workdir, config, allow_changes=self._request.allow_changes)
        task = make_task(config)
        task.examples(train=True), task.examples(train=False), task.frozen()
        return task

    def run(self, workdir: str, export_folder: str | None = None, stop: Event | None = None) -> Path:
        """Trains what is not trained yet, and returns the directory of weights. It is usable after every stage."""
        stages, export = self._resolve_stages(workdir), _get_export_path(workdir, export_folder)
        options = {"overwrite": self._request.overwrite, "allow_changes": self._request.allow_changes}
        for stage in stages[1:]:  # so that missing labels, missing models or conflicts do not surface days later
            self._check_stage(*stage, export)
        for config, directory in stages:
            train(config, directory, export, stop, **options)
            call_on_leader(partial(self._complete, export))
        runtime.say(f"The export's terms are {read_terms(str(export))}.")
        return export

    def export_checkpoints(self, name: str, workdir: str, export_directory: str | None = None) -> Path:
        """Exports each stage's checkpoint `name`, which is a step, "latest" or "best". Stages with none are skipped."""
        stages, export = self._resolve_stages(workdir), _get_export_path(workdir, export_directory)
        options = {"overwrite": self._request.overwrite, "allow_changes": self._request.allow_changes}
        if not (begun := [stage for stage in stages if has_checkpoints(stage[1])]):
            raise InputError(f"{workdir} holds no checkpoint of {self._request.config}.")
        for config, directory in begun:
            step = Trainer(make_task(config), directory).export_checkpoint(name, export, **options)
            runtime.say(f"Exported step {step} of {config.task}.")
        call_on_leader(partial(self._complete, export))
        return export

    def _resolve_stages(self, workdir: str) -> list[tuple[ConfigDict, Path]]:
        """Each stage's work directory, and its config with what follows from the devices and the data."""
        root = as_path(workdir)
        stages = [(config, root / config.task if self._method else root) for config in self.configs]
        for config, directory in stages:
            if config.get("scales_batch") and "batch_size" not in self._sources[config.task]:
                fit_batch_to_devices(config, directory)
                self._sources[config.task]["batch_size"] = f"{jax.device_count()} devices, or the run so far"
        self._override()  # a flag outranks what the batch has scaled
        for config, _ in stages:
            sources = self._sources[config.task]
            if config.task == "oviton_shape" and config.model.uv:
                if "model.uv" in sources:
                    make_task(config).examples(train=True)  # raises if the data has no UV
                elif self._method and not self._trains_uv():
                    config.model.uv, sources["model.uv"] = False, "the body network"
                    runtime.say("The shape stage will see body parts without UV, which the body network will lack.")
            sources |= dict.fromkeys(derive_settings(config), "the data")
        return stages

    def _trains_uv(self) -> bool:
        return any(config.task == "body" and config.model.uv and not lacks_uv(config) for config in self.configs)

    def _complete(self, export: Path) -> None:
        """Adds the networks that `infer` needs and that this run has not trained."""
        origin = self.configs[0].get("start_from") if self._request.finetune else BUNDLED
        bundled = [task for task in TASKS if has_network(BUNDLED, task)]
        required = bundled if self._request.finetune and origin == BUNDLED else self._method
        if required and (missing := copy_missing_networks(origin, required, export, self._request.overwrite)):
            name = "the bundled weights (non-commercial)" if origin == BUNDLED else origin
            runtime.say(f"Copied {', '.join(missing)} from {name}. A stage that this run trains replaces its copy.")


def _get_export_path(workdir: str, export_directory: str | None) -> Path:
    return as_path(export_directory or as_path(workdir) / "export")


def _load(name: str, preset: str) -> ConfigDict:
    """A bare task name means the installed config, for users without a checkout."""
    path = Path(str(resources.files("ovton_jax.configs") / f"{name}.py") if name in TASKS else name)
    if not path.is_file():
        raise InputError(f"{name} is not a config file, a method ({', '.join(STAGES)}) or a task ({', '.join(TASKS)}).")
    return runpy.run_path(str(path))["get_config"](*([preset] if preset else []))


def _one_photo_source(sources: Mapping[str, Mapping]) -> ConfigDict:
    """One set in place of all the photo folders. Drawings keep their share, unless they only stood in for photos."""
    folders = [fields for fields in sources.values() if fields["kind"] in ("folder", "pairs")]
    if not folders:
        paired = any(fields["kind"] == "drawn_pairs" for fields in sources.values())
        return ConfigDict({"photos": source("pairs" if paired else "folder")})
    drawn = {name: fields for name, fields in sources.items() if fields["kind"].startswith("drawn")}
    largest, weight = max(folders, key=lambda fields: fields["weight"]), sum(fields["weight"] for fields in folders)
    return ConfigDict({"photos": source(largest["kind"], weight=weight, views=largest["views"]), **drawn})


def _has(config: ConfigDict, name: str) -> bool:
    first, _, rest = name.partition(".")
    return first in config and (not rest or (isinstance(config[first], ConfigDict) and _has(config[first], rest)))


def _set(config: ConfigDict, values: Mapping[str, str]) -> None:
    """ml_collections reads each value as its setting's type."""
    parser, argv = flags.FlagValues(), ["train", *(f"--config.{name}={value}" for name, value in values.items())]
    config_flags.DEFINE_config_dict("config", config, flag_values=parser, sys_argv=argv)
    try:
        parser(argv)
    except (flags.Error, config_flags.config_flags.UnsupportedOperationError) as error:
        raise InputError(str(error)) from error
