"""Scores and previews of the held-out examples."""

from contextlib import closing
from functools import reduce

import jax
import numpy as np
from clu import metrics
from flax import struct

from ovton_jax import runtime
from ovton_jax.image.sheets import contact_sheet
from ovton_jax.labels import Picture, Tree
from ovton_jax.training.batches import batches
from ovton_jax.training.step import Steps
from ovton_jax.training.task import Batch, Scores, Variables

SCORE_PREFIX = "held_out/"
_PREVIEW_ROWS = 8


@struct.dataclass
class _Ratios(metrics.Metric):
    """A task's `Scores`, summed over batches."""

    sums: Scores

    def merge(self, other: "_Ratios") -> "_Ratios":
        return jax.tree.map(np.add, self, other)

    def compute(self) -> Tree:
        return {
            f"{SCORE_PREFIX}{name}": float(np.mean(numerator[denominator > 0] / denominator[denominator > 0]))
            for name, (numerator, denominator) in self.sums.items()
            if np.any(denominator > 0)
        }


class Scorer:
    def __init__(self, steps: Steps) -> None:
        self._task, self._placement = steps.task, steps.placement
        self._examples = steps.task.examples(train=False)
        self._batch_size = -(-steps.task.config.batch_size // steps.compute.microbatches)

        def evaluate(variables: Variables, frozen: Tree, batch: Batch) -> tuple[Scores, Tree]:
            batch = steps.task.preprocess(frozen, batch, jax.random.key(0))
            scores, outputs = steps.evaluate(variables, frozen, batch)
            return scores, jax.tree.map(lambda leaf: leaf[:_PREVIEW_ROWS], (batch, outputs))

        self._evaluate = runtime.jit_convolutions(evaluate, out_shardings=self._placement.replicated)

    def __call__(self, variables: Variables, frozen: Tree) -> tuple[dict[str, float], Picture]:
        """The scores, and a sheet of the first few examples. Every host must call it."""
        ratios: list[_Ratios] = []
        previews: list[list[Picture]] = []
        size, placement = self._batch_size, self._placement
        rows, numbers = placement.local_rows(placement.padded(size)), range(-(-len(self._examples) // size))
        with closing(batches(self._examples, size, rows, numbers, self._task.config.data.threads)) as stream:
            for batch in stream:
                scores, shown = jax.device_get(self._evaluate(variables, frozen, placement.global_batch(batch)))
                ratios.append(_Ratios(scores))
                for row in range(min(int(shown[0]["rows"].sum()), _PREVIEW_ROWS - len(previews))):
                    previews.append(self._task.preview(*jax.tree.map(lambda leaf, row=row: leaf[row], shown)))
        sheet = contact_sheet([list(stage) for stage in zip(*previews, strict=True)], 256)
        return reduce(_Ratios.merge, ratios).compute(), sheet
