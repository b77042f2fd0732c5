"""The model card's figures in brief, from `ovton_jax.evaluate labels` and `compare`, which give them in full."""

import argparse
import json
from pathlib import Path

from ovton_jax import TryOn, runtime
from ovton_jax.evaluation.comparison import compare
from ovton_jax.evaluation.labelling import labelled_photos, score_labels
from ovton_jax.evaluation.variants import VARIANTS
from ovton_jax.weights.exported import BUNDLED


def label_scores(check: Path, weights: str) -> dict[str, dict[str, float]]:
    studio, street = (
        score_labels(labelled_photos(check / folder, layout)[1], weights)
        for folder, layout in (("viton-hd", "viton-hd"), ("street", "photos"))
    )
    figures = {"studio_parse": studio["Parse IoU"], "street_parse": street["Parse IoU"], "body": studio["Body IoU"]}
    return {name: {"mean": figure["value"], **figure["groups"]} for name, figure in figures.items()}


def repaint(check: Path, tryon: TryOn) -> dict[str, float]:
    return compare(check, tryon, [VARIANTS["auto"]], ["repaint"])["repaint"]["methods"]["auto"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("check", type=Path, metavar="DIR", help="holds viton-hd/ and street/")
    parser.add_argument("--weights", default=BUNDLED)
    flags = parser.parse_args()
    runtime.use_compile_cache()
    scores = label_scores(flags.check, flags.weights)
    print(json.dumps({**scores, "repaint": repaint(flags.check, TryOn.load(flags.weights))}, indent=2))


if __name__ == "__main__":
    main()
