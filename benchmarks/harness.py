"""Runs the contenders of a workload in turn, each in a process of its own."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pkgutil import resolve_name
from typing import Any

from benchmarks.agreement import MismatchError, check_as_low, check_equal
from benchmarks.contender import Case, Contender, Figures, Outputs
from benchmarks.memory import peak_gigabytes
from benchmarks.workloads import CUDA_VARIANTS, Workload


def _alone(function: Callable, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _seconds(function: Callable[[], None]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _warm_runs(contender: Contender, repeats: int) -> Figures:
    runs = [_seconds(contender.run) for _ in range(repeats)]
    device_peak = contender.device_peak_bytes()
    return {
        "median_s": statistics.median(runs),
        "spread_s": max(runs) - min(runs),
        "runs_s": runs,
        "peak_gb": peak_gigabytes() if device_peak is None else device_peak / 1e9,
        **contender.figures(),
    }


def _prepare(workload: Workload, options: dict[str, Any]) -> tuple[Case, Figures]:
    case, device = workload.make_case(**options), resolve_name("benchmarks.ours.device:describe")()
    flops = resolve_name("benchmarks.pytorch.baseline:count_flops")(workload, case) if workload.same_work else None
    return case, {**case.notes, **device, "flops": flops}


def _time_ours(workload: Workload, case: Case, repeats: int, precision: str) -> tuple[Figures, Outputs]:
    """The outputs are empty at a reduced precision, as they are not compared."""
    with resolve_name("benchmarks.ours.device:use_precision")(precision):
        contender = workload.ours(case)
        first, outputs = _seconds(contender.first_run), contender.outputs() if precision == "float32" else {}
        return {"first_call_s": first, **_warm_runs(contender, repeats)}, outputs


def _time_baseline(
    workload: Workload, case: Case, variant: str, device: str, ours: Outputs, repeats: int, precision: str
) -> Figures:
    with resolve_name("benchmarks.pytorch.baseline:use_precision")(precision, device):
        contender = workload.baseline(case, variant, device)
        first = _seconds(contender.first_run)
        try:
            distances = check_equal(ours, contender.outputs(), contender.looser_tolerances()) if ours else {}
        except MismatchError as error:
            raise MismatchError(f"Against {variant}: {error}") from error
        if variant in CUDA_VARIANTS:
            contender.run()  # the second call records the graphs
        return {"first_call_s": first, **_warm_runs(contender, repeats), "distances": distances}


def compete(
    workload: Workload,
    variants: Sequence[str],
    repeats: int | None,
    options: dict[str, Any],
    show: Callable[[str, Figures], None],
    precisions: Sequence[str] = (),
) -> Figures:
    """The workload's entry in the JSON file. `options` are its case's, and `show` gets each contender's figures.

    The outputs are checked in float32. Each of the reduced `precisions` is then timed, under its name in the entry.
    """
    repeats = repeats or workload.repeats
    case, facts = _alone(_prepare, workload, options)
    device = facts["pytorch_device"]
    variants = [name for name in variants if device == "cuda" or name not in CUDA_VARIANTS]

    def time_precision(precision: str) -> Figures:
        def noted(name: str, figures: Figures) -> Figures:
            if facts["flops"] and precision == "float32":
                figures["share_of_peak"] = facts["flops"] / figures["median_s"] / facts["peak_flops_per_s"]
            show(name if precision == "float32" else f"{name}, {precision}", figures)
            return figures

        ours, outputs = _alone(_time_ours, workload, case, repeats, precision)
        result = {"ours_s": ours["median_s"], "baseline_s": None, "ours": noted("ours", ours)}
        if not variants:
            return result | {"no_baseline": "none was asked for"}
        if not device:
            return result | {"no_baseline": f"this PyTorch cannot run on the {facts['device']}"}
        baselines = {
            name: noted(name, _alone(_time_baseline, workload, case, name, device, outputs, repeats, precision))
            for name in variants
        }
        best = min(baselines, key=lambda name: baselines[name]["median_s"])
        if not workload.same_work:
            check_as_low(ours["reference_losses"], baselines[best]["reference_losses"])
        return result | {"baseline_s": baselines[best]["median_s"], "best_baseline": best, "baselines": baselines}

    return time_precision("float32") | facts | {name: time_precision(name) for name in precisions if workload.same_work}
