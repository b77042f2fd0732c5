"""A run's checkpoints and its config.json."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from ovton_jax import runtime
from ovton_jax.errors import TrainingError
from ovton_jax.io.files import write_atomically
from ovton_jax.labels import Tree
from ovton_jax.training.changed_settings import build_mismatch_error, check_settings
from ovton_jax.training.checkpoint_integrity import ITEM_NAME, build_metadata, is_intact, read_score
from ovton_jax.training.leader import call_on_leader
from ovton_jax.training.step import TrainState


class _BestScore(ocp.checkpoint_managers.PreservationPolicy):
    """Orbax's `BestN` would add an item to each checkpoint. This reads `scores`, by step: higher is better."""

    def __init__(self, scores: dict[int, float]) -> None:
        self.scores = scores

    def find_step(self) -> int | None:
        return max(self.scores, key=self.scores.__getitem__, default=None)

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        return [checkpoint.step == self.find_step() for checkpoint in checkpoints]


class Checkpoints:
    """The latest and the best. One counts only once it is whole, so a kill during a save leaves the one before."""

    def __init__(self, workdir: Path, config: ConfigDict) -> None:
        self._workdir, self._config, self._directory = workdir, config, workdir / "checkpoints"
        _require_shared(workdir)
        registry, handler = ocp.handlers.DefaultCheckpointHandlerRegistry(), ocp.StandardCheckpointHandler()
        for arguments_class in (ocp.args.StandardSave, ocp.args.StandardRestore):
            registry.add(ITEM_NAME, arguments_class, handler)
        self._best, latest = _BestScore({}), ocp.checkpoint_managers.LatestN(config.get("keep_checkpoints", 2))
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.AnyPreservationPolicy([latest, self._best]),
            cleanup_tmp_directories=True,
            save_root_metadata=False,  # it needs an empty directory, which a bucket cannot have
        )
        self._manager = ocp.CheckpointManager(self._directory, options=options, handler_registry=registry)
        scores = {step: read_score(self._directory / str(step)) for step in sorted(self._manager.all_steps())}
        self._best.scores |= {step: score for step, score in scores.items() if score is not None}

    def restore(self, expected: TrainState, *, allow_changes: bool = False) -> TrainState | None:
        """The latest intact state, in the shardings of `expected`, or None if there is no checkpoint."""
        if not (steps := sorted(self._manager.all_steps(), reverse=True)):
            return None
        step = call_on_leader(lambda: next((step for step in steps if is_intact(self._directory / str(step))), None))
        if step is None:
            raise TrainingError(
                f"Every checkpoint in {self._directory} is damaged: "
                "restore one from a backup, or move that directory away to train from step 0."
            )
        state = self._read_state(step, expected, allow_changes)
        if damaged_steps := [later for later in steps if later > step]:
            runtime.say(f"The checkpoint of step {damaged_steps[0]} is damaged, so the run resumes from step {step}.")
            for damaged_step in damaged_steps:  # Orbax cannot save a step that exists
                self._manager.delete(damaged_step)
                self._best.scores.pop(damaged_step, None)
        return state

    def restore_step(self, name: str, expected: TrainState, *, allow_changes: bool = False) -> TrainState:
        """`name` is a step's number, "latest" or "best"."""
        steps = sorted(self._manager.all_steps())
        named = {
            "latest": max(steps, default=None),
            "best": self._best.find_step(),
            **{str(step): step for step in steps},
        }
        if (step := named.get(name)) is None:
            raise TrainingError(f"{self._directory} has no checkpoint {name!r}. Its steps are {steps}.")
        if not call_on_leader(lambda: is_intact(self._directory / str(step))):
            raise TrainingError(f"The checkpoint of step {step} in {self._directory} is damaged.")
        return self._read_state(step, expected, allow_changes)

    def _read_state(self, step: int, expected: TrainState, allow_changes: bool) -> TrainState:
        changes = check_settings(self._workdir, self._config, allow_changes=allow_changes)
        if _shapes(self._manager.item_metadata(step).tree) != _shapes(expected):
            raise build_mismatch_error(self._workdir, changes or ["its arrays differ"])
        if changes:
            runtime.say(f"Settings have changed since step {step}: {'; '.join(changes)}.")
        return self._manager.restore(step, args=ocp.args.StandardRestore(expected))

    def record_config(self) -> None:
        multihost_utils.sync_global_devices("every host has read the old config")
        if jax.process_index() == 0:
            write_atomically(self._workdir / "config.json", self._config.to_json(indent=2).encode())

    def save(self, step: int, state: TrainState, score: float | None = None) -> None:
        """Returns once the state is copied; it is written in the background. A higher `score` is better."""
        self._manager.wait_until_finished()
        if score is not None:
            self._best.scores[step] = score
        metadata = build_metadata(state, score)
        self._manager.save(step, args=ocp.args.StandardSave(state), force=True, custom_metadata=metadata)

    def close(self) -> None:
        self._manager.close()


def _require_shared(workdir: Path) -> None:
    """Each host writes its own part of a checkpoint, so on separate disks none would be whole."""
    if jax.process_count() == 1:
        return
    marks = [workdir / f".host{index}" for index in range(jax.process_count())]
    write_atomically(marks[jax.process_index()], b"")
    multihost_utils.sync_global_devices("every host has left its mark")
    shared = multihost_utils.process_allgather(all(mark.exists() for mark in marks)).all()
    marks[jax.process_index()].unlink()
    if not shared:
        raise TrainingError(f"The hosts do not share {workdir}: use a gs:// folder or a network file system.")


def _shapes(tree: Tree) -> list[tuple[int, ...]]:
    """Sorted, since a checkpoint's own tree has plain dicts in place of records."""
    return sorted(tuple(leaf.shape) for leaf in jax.tree.leaves(tree))
