"""The training loop: when to log, save and stop."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from threading import Event

import jax
import jax.numpy as jnp
import numpy as np
from clu import metrics
from jax.experimental import multihost_utils
from tqdm import tqdm

from ovton_jax import runtime
from ovton_jax.errors import InputError, Preempted, TrainingError
from ovton_jax.io.files import as_path, in_bucket
from ovton_jax.labels import Tree
from ovton_jax.training.batches import batches, stack_padded
from ovton_jax.training.checkpoints import Checkpoints
from ovton_jax.training.logs import Logs
from ovton_jax.training.outputs import RunOutputs
from ovton_jax.training.provenance import record_provenance
from ovton_jax.training.scoring import SCORE_PREFIX, Scorer
from ovton_jax.training.step import Steps, Terms, TrainState
from ovton_jax.training.task import Batch, Task
from ovton_jax.training.time_limit import TimeLimit

_PROFILED = (4, 9)  # five steps, once compiling is over


class Trainer:
    """Trains a task on every device of every host. Setting `stop` on any host makes all save and raise `Preempted`."""

    def __init__(self, task: Task, workdir: Path | str, stop: Event | None = None) -> None:
        self.task, self.config, self._stop = task, task.config, stop or Event()
        self.workdir = as_path(workdir) if in_bucket(workdir) else Path(workdir).resolve()
        for name in ("steps", "batch_size", "log_every", "checkpoint_every", "keep_checkpoints"):
            if self.config.get(name, 1) < 1:
                raise InputError(f"{name} must be at least 1, not {self.config[name]}.")
        self._time_limit = TimeLimit(self.config.get("time_limit", 0))
        self._steps = Steps(task, runtime.data_mesh())
        self._placement = self._steps.placement
        self._frozen = jax.device_put(task.frozen(), self._placement.replicated)
        self._examples, self._score = task.examples(train=True), Scorer(self._steps)

    def run(
        self, export_folder: Path | str | None = None, *, overwrite: bool = False, allow_changes: bool = False
    ) -> TrainState:
        """Trains to `config.steps`, from the last checkpoint if there is one, and exports the weights."""
        if multihost_utils.process_allgather(self._stop.is_set()).any():
            raise Preempted(f"Stopped before {self.config.task}: the same command resumes.")
        outputs = self._get_outputs(export_folder, overwrite)
        with outputs.claim():
            state = self._train(outputs, allow_changes)
            self._export(state, outputs)
        return state

    def export_checkpoint(
        self, name: str, export_directory: Path | str | None, *, overwrite: bool = False, allow_changes: bool = False
    ) -> int:
        """Exports the checkpoint `name` (a step, "latest" or "best") without training, and returns its step."""
        outputs = self._get_outputs(export_directory, overwrite)
        with outputs.claim(), closing(Checkpoints(self.workdir, self.config)) as checkpoints:
            state = checkpoints.restore_step(name, self._plan_start()[0], allow_changes=allow_changes)
            self._provenance = record_provenance(self.config, self.workdir, is_resumed=True)
            self._export(state, outputs)
        return int(state.step)

    def _get_outputs(self, export_directory: Path | str | None, overwrite: bool) -> RunOutputs:
        return RunOutputs(self.config, self.workdir, as_path(export_directory or self.workdir / "export"), overwrite)

    def _export(self, state: TrainState, outputs: RunOutputs) -> None:
        provenance = self._provenance | {"step": int(state.step)}
        outputs.export(partial(self.task.export, self._placement.on_host(state.variables), provenance=provenance))

    def _train(self, outputs: RunOutputs, allow_changes: bool) -> TrainState:
        with closing(Checkpoints(self.workdir, self.config)) as checkpoints:
            shapes, build_state = self._plan_start()
            state = checkpoints.restore(shapes, allow_changes=allow_changes) or build_state()
            self._provenance = record_provenance(self.config, self.workdir, is_resumed=int(state.step) > 0)
            if (step := int(state.step)) >= self.config.steps:
                runtime.say(f"{self.workdir} has already reached step {step}: raise --config.steps to go on.")
            else:
                checkpoints.record_config()
                state = self._loop(state, checkpoints, outputs)
        if (step := int(state.step)) < self.config.steps and not self._time_limit.expired:
            raise Preempted(f"Saved step {step} of {self.config.task} and stopped: the same command resumes.")
        return state

    def _plan_start(self) -> tuple[TrainState, Callable[[], TrainState]]:
        """The state's shapes and shardings, and a function that builds it for step 0."""
        batch, key = stack_padded([self._examples[0]], 1), jax.random.key(self.config.seed)
        # It runs once, and LLVM takes seconds to optimise each random initialiser.
        options = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}
        init = jax.jit(self._steps.init, out_shardings=self._placement.replicated, compiler_options=options)
        shapes = jax.eval_shape(self._steps.start, init.eval_shape(self._frozen, batch, key))
        start = jax.jit(self._steps.start, out_shardings=self._placement.of_state(shapes))
        return start.eval_shape(shapes.variables), lambda: start(
            self.task.with_pretrained(init(self._frozen, batch, key))
        )

    def _score_state(self, state: TrainState, logs: Logs | None) -> dict[str, float]:
        scores, sheet = self._score(state.variables, self._frozen)
        if logs:
            logs.preview(int(state.step), sheet)
        return scores

    def _select_score(self, row: Mapping[str, float]) -> float | None:
        """The one that ranks checkpoints, with higher as better."""
        name, sign = self.task.selection_score
        return sign * row[SCORE_PREFIX + name] if SCORE_PREFIX + name in row else None

    def _advance(
        self, state: TrainState, frozen: Tree, batch: Batch, key: jax.Array, asked: jax.Array, rate_scale: jax.Array
    ) -> tuple[TrainState, Terms, jax.Array]:
        """A step, and whether to stop after the next. The hosts agree on that within the step, at no extra wait."""
        state, logged = self._steps.train(state, frozen, batch, key, rate_scale)
        return state, logged, asked.any() | ~jnp.isfinite(logged["loss"] + logged["gradient_norm"])

    def _loop(self, state: TrainState, checkpoints: Checkpoints, outputs: RunOutputs) -> TrainState:
        config, placement, first = self.config, self._placement, int(state.step)
        advance = runtime.jit_convolutions(
            self._advance,
            donate_argnums=0,
            out_shardings=(placement.of_state(state), placement.replicated, placement.replicated),
        )
        key, leading = jax.random.key(config.seed + 1), jax.process_index() == 0
        rows = placement.local_rows(placement.padded(config.batch_size, self._steps.compute.microbatches))
        reading = range(first, config.steps), config.data.threads, config.data.get("workers", 0)

        def summarize_steps() -> dict[str, float]:
            row = _averages(jax.device_get(pending))
            return row | {"examples_per_second": len(pending) * config.batch_size / (time.monotonic() - started)}

        with ExitStack() as stack:
            stream = stack.enter_context(closing(batches(self._examples, config.batch_size, rows, *reading)))
            logs = stack.enter_context(closing(Logs(self.workdir, first))) if leading else None
            bar = stack.enter_context(tqdm(total=config.steps, initial=first, desc=config.task, disable=not leading))
            pending: list[Terms] = []
            initial_scores = None if first else self._score_state(state, logs)
            started, verdict = time.monotonic(), np.False_
            for step, local in enumerate(stream, first + 1):
                if logs and self._steps.compute.profile and step - first in _PROFILED:
                    (logs.start_profile if step - first == _PROFILED[0] else logs.stop_profile)()
                batch, asked = placement.global_batch((local, np.full(len(rows), self._stop.is_set())))
                earlier_verdict, rate_scale = verdict, self._time_limit.advance(step - first)
                state, logged, verdict = advance(state, self._frozen, batch, key, asked, rate_scale)
                # Waiting for the step before this one keeps the devices busy.
                stopping = bool(earlier_verdict)
                pending.append(logged)
                if logs and initial_scores is not None and step == 1:  # the first loss is that of the initial weights
                    logs.scalars(0, summarize_steps() | initial_scores)
                bar.update()
                final = step == config.steps or self._time_limit.expired
                scoring = step % config.checkpoint_every == 0 or final
                if not (stopping or scoring or step % config.log_every == 0):
                    continue
                row = summarize_steps()
                if not all(map(math.isfinite, row.values())) or ((stopping or scoring) and not _is_finite(state)):
                    raise TrainingError(f"The loss stopped being finite by step {step}; earlier checkpoints are kept.")
                if scoring and (not stopping or final):
                    row |= self._score_state(state, logs)
                if logs:
                    logs.scalars(step, row)
                if stopping or scoring:
                    checkpoints.save(step, state, self._select_score(row))
                    if logs:
                        logs.upload()
                if stopping or final:
                    break
                if scoring and self._time_limit.seconds:  # such a machine may be reclaimed at any time
                    self._export(state, outputs)
                bar.set_postfix(loss=f"{row['loss']:.4g}")
                pending, started = [], time.monotonic()
        return state


@jax.jit
def _is_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _averages(rows: list[dict[str, np.ndarray]]) -> dict[str, float]:
    return {
        name: float(metrics.Average.from_model_output(np.array([row[name] for row in rows])).compute())
        for name in rows[0]
    }
