"""Scores O-VITON's online optimisation on real photos: each mode's steps, time, stop and fall in loss.

DIR holds `viton-hd/`, in VITON-HD's layout.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np

from ovton_jax import TryOn, runtime
from ovton_jax.controls import REFINE_MODES
from ovton_jax.image.fields import signed_distance
from ovton_jax.image.sheets import contact_sheet
from ovton_jax.io.image_writing import write_image
from ovton_jax.io.images import read_image
from ovton_jax.labels import Picture
from ovton_jax.perception.cutout import cut_out
from ovton_jax.weights.exported import BUNDLED


def refinement(check: Path, tryon: TryOn, mode: str, count: int = 8) -> tuple[dict[str, float], list[Picture]]:
    """The `count` product shots whose colours vary most, each on another person."""
    folder = check / "viton-hd" / "test"

    def variety(path: Path) -> float:
        picture = read_image(path)[0]
        return float(picture[signed_distance(cut_out(picture) > 0.5) > 10].std(0).mean())

    tops = sorted(sorted((folder / "cloth").iterdir()), key=variety, reverse=True)[:count]
    results, seconds = [], []
    for person, top in zip(sorted((folder / "image").iterdir()), tops, strict=False):
        started = time.perf_counter()
        results.append(tryon(person, top=top, method="oviton", refine=mode))
        seconds.append(time.perf_counter() - started)
    runs = [result.refinements[0] for result in results]
    steps, ratios = [run["steps"] for run in runs], [run["loss_after"] / run["loss_before"] for run in runs]
    scores = {"mean_steps": np.mean(steps), "least_steps": min(steps), "most_steps": max(steps)}
    scores |= {
        "mean_loss_ratio": np.mean(ratios),
        "worst_loss_ratio": max(ratios),
        "median_seconds": np.median(seconds[1:]),  # the first call compiles
        **Counter(run["stop"] for run in runs),
    }
    return scores, [result.picture for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outfits", description=__doc__)
    parser.add_argument("check", type=Path, metavar="DIR")
    parser.add_argument("--weights", default=BUNDLED)
    parser.add_argument("--sheets", type=Path, metavar="FOLDER", help="writes the results there")
    flags = parser.parse_args()
    runtime.use_compile_cache()
    rows = []
    for mode in REFINE_MODES:
        scores, pictures = refinement(flags.check, TryOn.load(flags.weights), mode)
        print(mode, json.dumps({key: round(float(value), 3) for key, value in scores.items()}), flush=True)
        rows.append(pictures)
    if flags.sheets:
        write_image(flags.sheets / "refinement.png", contact_sheet(rows, 400))


if __name__ == "__main__":
    main()
