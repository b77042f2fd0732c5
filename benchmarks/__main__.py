"""Times ours beside PyTorch, on the same weights and inputs, and fails if their outputs differ.

First calls compile afresh, unless JAX_COMPILATION_CACHE_DIR or TORCHINDUCTOR_CACHE_DIR names a cache. The share of peak
is the plain model's FLOPs against the rate of a large matrix product, so saving work can take it past 100%.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from benchmarks.agreement import MismatchError
from benchmarks.contender import Figures
from benchmarks.harness import compete
from benchmarks.workloads import CUDA_VARIANTS, REDUCED_PRECISIONS, VARIANTS, WORKLOADS
from ovton_jax.errors import TryOnError


def _names(known: Collection[str], text: str) -> list[str]:
    names = [name for name in map(str.strip, text.split(",")) if name]
    if unknown := [name for name in names if name not in known]:
        raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(known)}")
    return names


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, variants = parser.add_argument, (*VARIANTS, *CUDA_VARIANTS)
    add("--only", type=partial(_names, WORKLOADS), metavar="NAME,NAME", help=f"of {', '.join(WORKLOADS)}")
    add("--json", type=Path, metavar="FILE", help="maps each name to ours_s, baseline_s and the details")
    add(
        "--baselines",
        type=partial(_names, variants),
        default=variants,
        metavar="NAME,NAME",
        help=f"of {', '.join(variants)} (default: all that the device has); empty for ours alone, unchecked",
    )
    add(
        "--precisions",
        type=partial(_names, REDUCED_PRECISIONS),
        default=(),
        metavar="NAME,NAME",
        help="also time tf32 or bfloat16, after the check in float32",
    )
    add("--paper-batches", action="store_true", help="train O-VITON at batches of 21 and 7, not 2")
    add("--repeats", type=int, metavar="N", help="warm runs of each contender (default: 2 to 9, by workload)")
    add("--photos", type=Path, metavar="DIR", help="online_total takes its people and garments from DIR/**/image/")
    add("--tiny", action="store_true", help="narrow networks and small pictures, to try the command")
    flags = parser.parse_args(arguments)
    if flags.repeats is not None and flags.repeats < 1:
        parser.error("--repeats must be at least 1")
    if flags.json and (flags.json.is_dir() or not flags.json.parent.is_dir()):
        parser.error(f"--json must be a file in a folder that exists, not {flags.json}")
    if flags.photos and len(list(flags.photos.glob("**/image/*"))) < 2:
        parser.error(f"--photos needs at least two photos in {flags.photos}/**/image/")
    return flags


def _show(name: str, figures: Figures) -> None:
    line = "{median_s:8.3f} s, spread {spread_s:.3f} s, first call {first_call_s:.1f} s, peak {peak_gb:.1f} GB"
    if "share_of_peak" in figures:
        line += ", {share_of_peak:.0%} of peak FLOP/s"
    if "steps" in figures:
        line += ", steps {steps} to reference losses " + " ".join(f"{loss:.3f}" for loss in figures["reference_losses"])
    print(f"  {name:25}{line.format(**figures)}", flush=True)


def _verdict(result: Figures) -> str:
    if "error" in result:
        return f"FAILED. {result['error']}"
    if "no_baseline" in result:
        return f"No baseline, so no check of the outputs: {result['no_baseline']}."
    runs = {"float32": result} | {name: result[name] for name in REDUCED_PRECISIONS if name in result}
    speeds = (
        f"{run['baseline_s'] / run['ours_s']:.2f}x PyTorch ({run['best_baseline']}) in {name}"
        for name, run in runs.items()
    )
    return f"{'; '.join(speeds)}, on the {result['device']}."


def main(arguments: Sequence[str] | None = None) -> int:
    flags, results = _parse(arguments), {}
    for name in flags.only or WORKLOADS:
        print(name, flush=True)
        options = {"tiny": flags.tiny} | ({"photos": flags.photos} if name == "online_total" else {})
        if name in ("shape_train", "appearance_train"):
            options["paper_batch"] = flags.paper_batches
        try:
            results[name] = compete(WORKLOADS[name], flags.baselines, flags.repeats, options, _show, flags.precisions)
        except (MismatchError, TryOnError) as error:
            results[name] = {"ours_s": None, "baseline_s": None, "error": str(error)}
        print(f"  {_verdict(results[name])}", flush=True)
        if flags.json:
            flags.json.write_text(json.dumps(results, indent=2) + "\n")
    return int(any("error" in result for result in results.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", empty_cache)
        sys.exit(main())
