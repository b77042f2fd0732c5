"""Splits a repaint report's rows by complexion and build, for the model card. The groups are model-labelled."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from skimage.color import rgb2lab

from ovton_jax.data.layout import PhotoFolder
from ovton_jax.geometry.stature import Stature
from ovton_jax.labels import LabelledPhoto, Parse, body_parts, mask_of

_SCORE_NAMES = ("likeness_ratio", "colour_gap", "arms_right")


def classify_complexion(person: LabelledPhoto) -> str:
    """By the individual typology angle of the face's median colour, in degrees."""
    lightness, _, yellowness = np.median(rgb2lab(person.image[person.parse == Parse.FACE][None])[0], axis=0)
    angle = np.degrees(np.arctan2(lightness - 50, yellowness))
    return "light" if angle > 41 else "medium" if angle > 10 else "dark"


def measure_build(person: LabelledPhoto) -> float:
    """The part map's torso area, in square torso lengths."""
    return mask_of(np.asarray(person.body), body_parts("torso")).sum() / Stature.of(person).torso ** 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.groups", description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIR", help="the scored set, in the plain layout")
    parser.add_argument("report", type=Path, help="from `evaluate compare DIR --checks repaint --methods auto`")
    flags = parser.parse_args()
    rows = {row["photo"]: row for row in json.loads(flags.report.read_text())["repaint"]["rows"]}
    photos = PhotoFolder(flags.directory)
    people = {stem: photos[index] for index in range(len(photos)) if (stem := photos.get_stem(index)) in rows}
    builds = {stem: measure_build(person) for stem, person in people.items()}
    limits, groups = np.quantile(list(builds.values()), (0.25, 0.75)), defaultdict(list)
    for stem, person in people.items():
        build = ("slimmest quarter", "middle half", "broadest quarter")[np.searchsorted(limits, builds[stem])]
        groups[f"complexion: {classify_complexion(person)}"].append(rows[stem])
        groups[f"build: {build}"].append(rows[stem])
    for name, members in sorted(groups.items()):
        columns = [[row[score] for row in members if row[score] is not None] for score in _SCORE_NAMES]
        cells = [f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}" for values in columns]
        print(name, len(members), *cells, sep=" | ")


if __name__ == "__main__":
    main()
