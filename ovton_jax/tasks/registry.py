"""Finds the task that a config names, and trains it."""

import importlib
from copy import deepcopy
from pathlib import Path
from threading import Event

from ml_collections import ConfigDict

from ovton_jax import runtime
from ovton_jax.errors import InputError
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.tasks.derived_settings import count_steps, lacks_uv
from ovton_jax.training.step import TrainState
from ovton_jax.training.trainer import Trainer

PAPER_TASKS = {
    "parser": "ParserTask",
    "body": "BodyTask",
    "detector": "DetectorTask",
    "landmarks": "LandmarksTask",
    "kpvton_keypoints": "KeypointsTask",
    "kpvton_tryon": "TryOnTask",
    "oviton_shape": "ShapeTask",
    "oviton_appearance": "AppearanceTask",
}
TASKS = PAPER_TASKS | {"warp": "WarpTask", "renderer": "RendererTask"}


def make_task(config: ConfigDict) -> NetworkTask:
    if config.task not in TASKS:
        raise InputError(f"The task must be one of {', '.join(TASKS)}, not {config.task}.")
    return getattr(importlib.import_module(f"ovton_jax.tasks.{config.task}"), TASKS[config.task])(config)


def derive_settings(config: ConfigDict) -> list[str]:
    """Sets what `config` leaves to its data, and returns those settings' names."""
    derived = []
    if config.task == "oviton_shape" and config.model.uv and lacks_uv(config):
        config.model.uv = False
        derived.append("model.uv")
        runtime.say("The shape stage will see body parts without UV, which the data lacks.")
    if not config.steps and config.epochs > 0:
        config.steps = count_steps(config, make_task(config).count_records())
        derived.append("steps")
    return derived


def train(
    config: ConfigDict,
    workdir: Path | str,
    export_folder: Path | str | None = None,
    stop: Event | None = None,
    *,
    overwrite: bool = False,
    allow_changes: bool = False,
) -> TrainState:
    derive_settings(config := deepcopy(config))
    trainer = Trainer(make_task(config), workdir, stop)
    return trainer.run(export_folder, overwrite=overwrite, allow_changes=allow_changes)
