"""The input pipeline's speed on a prepared set, and its peak memory on a set ten times as long.

python -m benchmarks.input_pipeline SET
"""

import argparse
import importlib
import itertools
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import grain
import numpy as np

from benchmarks.memory import peak_gigabytes
from ovton_jax.data.records import RecordSet
from ovton_jax.data.sets.builder import write_records
from ovton_jax.tasks.registry import PAPER_TASKS, make_task
from ovton_jax.training.batches import batches

BATCH, THREADS = 8, 2


def examples_of(task: str, folder: Path) -> grain.MapDataset:
    config = importlib.import_module(f"ovton_jax.configs.{task}").get_config("paper")
    config.data.root = str(folder)
    if task == "oviton_shape":
        config.model.uv = False
    return make_task(config).examples(train=True)


def per_second(examples: grain.MapDataset, count: int) -> float:
    examples[0]  # opens the files
    started = time.perf_counter()
    with closing(batches(examples, BATCH, np.arange(BATCH), range(count // BATCH), THREADS)) as stream:
        read = sum(batch["rows"].sum() for batch in stream)
    return read / (time.perf_counter() - started)


def peak_after_an_epoch(folder: Path, count: int) -> float:
    per_second(examples_of("parser", folder), count)
    return peak_gigabytes()


def in_new_process(function: Callable, *arguments: object) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_repeats(source: Path, folder: Path, count: int) -> None:
    records = RecordSet(source, "train")
    photos = itertools.cycle([records[index] for index in range(min(len(records), 50))])
    write_records(folder, {"train": ((str(index), next(photos)) for index in range(count))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="what `prepare --dataset` wrote")
    folder = parser.parse_args().set
    # First, since a child process starts with its parent's peak.
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as scratch:
            in_new_process(write_repeats, folder, Path(scratch), count)
            peak = in_new_process(peak_after_an_epoch, Path(scratch), count)
        print(f"Peak memory after an epoch of {count} records: {peak:.3f} GB", flush=True)
    decoded = grain.MapDataset.source(RecordSet(folder, "train")).shuffle(0).repeat()
    rate = per_second(decoded.map(lambda photo: {"height": len(photo.image)}), 2000)
    print(f"Records decoded in random order: {rate:.0f} a second", flush=True)
    for task in PAPER_TASKS:
        print(f"{task}:paper examples: {per_second(examples_of(task, folder), 320):.0f} a second", flush=True)


if __name__ == "__main__":
    main()
