"""Each host's share of the batches.

Batch `n` is examples `n * batch_size` onwards, and an example depends only on its index. So the step number is the
whole state of the input, on any number of hosts.
"""

import shutil
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import grain
import jax
import numpy as np
from tqdm import tqdm

from ovton_jax.labels import Tree

_SHARED_MEMORY = Path("/dev/shm")
_BATCHES_PER_WORKER = 6  # in shared memory at a time, with a margin


def read_rows(examples: Sequence[Tree] | grain.MapDataset, batch_size: int, rows: np.ndarray, number: int = 0) -> Tree:
    """Some rows of a batch. Those past its end copy a real one: made-up rows could give NaN even at a weight of 0."""
    first = number * batch_size
    real = rows < min(batch_size, len(examples) - first)
    read = [examples[first + int(row)] for row in rows[real]] or [examples[first]]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *read, *[read[0]] * (len(rows) - len(read)))
    return {**batch, "rows": real.astype(np.float32)}


def stack_padded(examples: Sequence[Tree], size: int) -> Tree:
    return read_rows(examples, len(examples), np.arange(size))


def batches(
    examples: grain.MapDataset, batch_size: int, rows: np.ndarray, numbers: range, threads: int, workers: int = 0
) -> grain.DatasetIterator:
    """The given rows of the batches with these numbers, read ahead by `threads` in each of `workers` processes."""
    dataset = grain.MapDataset.range(numbers.start, numbers.stop).map(partial(read_rows, examples, batch_size, rows))
    if workers and numbers and not _fits_shared_memory(dataset[0], workers):
        tqdm.write(f"{_SHARED_MEMORY} is too small for {workers} input workers, so threads read the data.", sys.stderr)
        threads, workers = threads * workers, 0
    stream = dataset.to_iter_dataset(grain.ReadOptions(threads, threads + 1))
    if workers:
        stream = stream.mp_prefetch(grain.MultiprocessingOptions(workers), worker_init_fn=_start_worker)
    return stream.__iter__()


def _fits_shared_memory(batch: Tree, workers: int) -> bool:
    """A container has 64 MB by default, and a worker that exceeds it dies of SIGBUS."""
    needed_bytes = workers * _BATCHES_PER_WORKER * sum(leaf.nbytes for leaf in jax.tree.leaves(batch))
    return not _SHARED_MEMORY.is_dir() or shutil.disk_usage(_SHARED_MEMORY).free > needed_bytes


def _start_worker(index: int, count: int) -> None:
    jax.config.update("jax_platforms", "cpu")  # the accelerators are the trainer's
    # Schedulers signal every process of a job, and the trainer still needs a few batches before it saves.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
