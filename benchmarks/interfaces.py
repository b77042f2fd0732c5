"""Times what users call, with the bundled weights, on drawn photos that all differ. Run it on an idle machine."""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
from huggingface_hub.constants import HF_HOME

from ovton_jax import TryOn, infer
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.io.image_writing import write_image
from ovton_jax.io.images import read_image
from ovton_jax.labels import KPVTON_CATEGORIES, TROUSERS

SIZES = {"small": (768, 1024), "1 MP": (864, 1152), "12 MP": (3000, 4000)}
Figures = Iterator[tuple[str, float, str]]  # what was measured, its value and its unit

# Runs `infer`, and prints the spans of time that JAX spent on each step towards a program.
WATCHED_INFER = """
import json, sys, time, jax
from ovton_jax.infer import main
spans = []
def duration(event, seconds, **_):
    if event.endswith("cache_retrieval_time_sec"):
        spans.append((event, time.time() - seconds, time.time()))
jax.monitoring.register_event_duration_secs_listener(duration)
jax.monitoring.register_event_time_span_listener(lambda *span, **_: spans.append(span))
assert main(sys.argv[1:]) == 0
print(json.dumps(spans))
"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Bench:
    """A folder of photos, each drawn when it is first wanted, and a compile cache that starts empty."""

    def __init__(self, folder: Path, flags: argparse.Namespace) -> None:
        self.folder, self.flags = folder, flags
        os.environ.update(XDG_CACHE_HOME=str(folder), HF_HOME=HF_HOME)

    def photo(self, kind: str, index: int, size: str = "small") -> Path:
        path, seed = self.folder / size / kind / f"{index}.jpg", 200_000 + index
        if not path.exists():
            category = TROUSERS if kind == "bottom" else KPVTON_CATEGORIES[index % 3]
            drawn = draw_person(seed, full_length=False) if kind == "person" else draw_flat(seed, category=category)
            write_image(path, cv2.resize(drawn.image, SIZES[size]))
        return path

    def batch(self, pairs: Iterable[tuple[int, int]], size: str = "small") -> list[str]:
        """The flags for a batch of people and garments by their numbers, into a new folder."""
        folder, slot = Path(tempfile.mkdtemp(dir=self.folder)), self.flags.slot
        rows = (f"{self.photo('person', person, size)},{self.photo(slot, worn, size)}\n" for person, worn in pairs)
        (folder / "jobs.csv").write_text(f"person,{slot}\n{''.join(rows)}")
        return ["--manifest", str(folder / "jobs.csv"), "--output", str(folder / "out")]

    def single(self, size: str = "small") -> list[str]:
        person, top = self.photo("person", 0, size), self.photo("top", 0, size)
        return ["--person", str(person), "--top", str(top), "--output", str(self.folder / "single.png")]

    def python(self, *arguments: object) -> tuple[float, str]:
        """A new process's seconds and output."""
        started = time.perf_counter()
        output = subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)
        return time.perf_counter() - started, output.stdout


def calls(bench: Bench) -> Figures:
    """`TryOn` on arrays, so without reading or writing files. The sizes take turns, on the same drawings."""
    tryon, count = TryOn.load(), bench.flags.count
    cases = {"auto, a top": ("auto", ["top"]), "auto, an outfit": ("auto", ["top", "bottom"])}
    for case, (name, (method, slots)) in enumerate({**cases, "oviton, a top": ("oviton", ["top"])}.items()):
        times: dict[tuple[str, str], list[float]] = {}
        for turn, size in product(range(count + 1), ("1 MP", "12 MP")):
            if turn or size == "1 MP":  # the first turn only compiles
                index = case * (count + 1) + turn
                person, *garments = (read_image(bench.photo(kind, index, size))[0] for kind in ("person", *slots))
                call = partial(tryon, person, **dict(zip(slots, garments, strict=True)), method=method)
                for state in ("new photos", "known photos") if turn else ("compiling",):
                    times.setdefault((size, state), []).append(seconds(call))
        medians = {key: statistics.median(values) for key, values in times.items() if key[1] != "compiling"}
        yield from ((f"{name}, {size}, {state}", median, "s") for (size, state), median in medians.items())
        yield f"{name}, 12 MP over 1 MP", medians["12 MP", "new photos"] / medians["1 MP", "new photos"], "x"


def batches(bench: Bench) -> Figures:
    """`infer --manifest` in this process, once it has compiled. Each batch loads the weights and remembers nothing."""

    def per_picture(pairs: list[tuple[int, int]]) -> float:
        flags = bench.batch(pairs)
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            started, status = time.perf_counter(), infer.main(flags)
        assert status == 0, errors.getvalue()
        return (time.perf_counter() - started) / len(pairs)

    side, count = bench.flags.side, bench.flags.unrelated or bench.flags.side**2
    per_picture([(0, 0)])
    unrelated = per_picture([(index, index) for index in range(count)])
    yield f"{count} unrelated pairs", unrelated, "s a picture"
    # By garment, which is the order that has to be changed.
    grid = per_picture([(person, garment) for garment, person in product(range(side), repeat=2)])
    yield f"{side} people by {side} garments", grid, "s a picture"
    yield "the second over the first", grid / unrelated, "x"


def memory(bench: Bench) -> Figures:
    """One batch's peak resident memory, after a tenth of its rows and after all. Each row is another pair."""
    rows = bench.flags.rows
    flags = bench.batch(divmod(row, 10) for row in range(rows))
    command, peaks = [sys.executable, "-m", "ovton_jax.infer", *flags], {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            done = len(list(Path(flags[-1]).glob("*.png")))
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peaks[rows if done > rows // 10 else rows // 10] = int(line.split()[1]) / 2**20
            time.sleep(0.2)
    assert process.returncode == 0
    yield from ((f"peak after {count} rows", peak, "GB") for count, peak in peaks.items())


def compiling(bench: Bench) -> Figures:
    """A single `infer` command, with an empty compile cache and then again."""
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=bench.folder)
    for run in ("first", "second"):
        total, output = bench.python("-c", WATCHED_INFER, *bench.single())
        covered = partial(_covered, json.loads(output.splitlines()[-1]))
        tracing, lowering, loading = "jaxpr_trace_duration", "to_mlir_module_duration", "retrieval_time_sec"
        backend = "backend_compile_duration"  # it includes the loading
        yield f"{run} run", total, "s"
        yield f"{run} run, tracing", covered(tracing), "s"
        yield f"{run} run, lowering", covered(lowering), "s"
        yield f"{run} run, loading from the cache", covered(loading), "s"
        yield f"{run} run, XLA compiling", covered(backend) - covered(loading), "s"
        yield f"{run} run, all four", 100 * covered(tracing, lowering, backend) / total, "%"


def _covered(spans: list[Any], *events: str) -> float:
    """The seconds within any span of those events. Traces lie within one another, and count once."""
    total = reached = 0.0
    for start, end in sorted(span[1:] for span in spans if span[0].endswith(events)):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total


def commands(bench: Bench) -> Figures:
    """Whole commands, with their start and their files, once the compile cache is filled."""
    count = bench.flags.count
    for turn, size in enumerate(("small", "small", "12 MP")):
        indices = range(count if turn else 1)
        batch, folder = bench.batch(zip(indices, indices, strict=True), size), Path(tempfile.mkdtemp(dir=bench.folder))
        (people := folder / "people").mkdir()
        for index in indices:  # under the names of their results
            (people / f"{index + 1}.jpg").write_bytes(bench.photo("person", index, size).read_bytes())
        scoring = "--results", batch[-1], "--reference", people, "--size", "384x512"
        works = {
            "infer": ("infer", *bench.single(size)),
            "infer --method oviton": ("infer", *bench.single(size), "--method", "oviton"),
            f"infer --manifest, {count} rows": ("infer", *batch),
            f"prepare, {count} people": ("prepare", "--photos", people, "--output", folder / "prepared"),
            f"evaluate at 384x512, {count} pairs": ("evaluate", *scoring),
        }
        for name, (module, *flags) in works.items():
            taken, _ = bench.python("-m", f"ovton_jax.{module}", *flags)
            if turn:
                yield f"{name}, {size}", taken, "s"


def refining(bench: Bench) -> Figures:
    for run in ("first", "second"):
        seconds = bench.python("-m", "ovton_jax.infer", *bench.single(), "--method=oviton", "--refine")[0]
        yield f"infer --method oviton --refine, {run} run", seconds, "s"


MEASURES = {measure.__name__: measure for measure in (compiling, calls, batches, memory, commands, refining)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    add = parser.add_argument
    add("--only", default=",".join(MEASURES), metavar="NAME,NAME", help="of %(default)s")
    add("--count", type=int, default=4, help="photos of each size, for calls and commands (%(default)s)")
    add("--side", type=int, default=10, help="people, and garments, in the batch of all by all (%(default)s)")
    add("--unrelated", type=int, help="pairs in the other batch (as many)")
    add("--rows", type=int, default=1000, help="for memory (%(default)s)")
    add("--slot", choices=("top", "bottom"), default="top", help="the garments of every batch")
    flags = parser.parse_args()
    if unknown := set(flags.only.split(",")) - MEASURES.keys():
        parser.error(f"there is no {' or '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), flags)
        for name in flags.only.split(","):
            for work, value, unit in MEASURES[name](bench):
                print(f"{name:11}{work:48}{value:7.2f} {unit}", flush=True)


if __name__ == "__main__":
    main()
