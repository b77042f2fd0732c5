"""O-VITON's pairwise A/B study: a page for raters, and a key to its sides that they never see."""

import html
import json
import secrets
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from PIL import Image

from ovton_jax.data.manifest import Job, read_manifest
from ovton_jax.errors import InputError, OverwriteError
from ovton_jax.evaluation.results import claim_directory, pictures_by_stem
from ovton_jax.io.files import write_atomically
from ovton_jax.io.image_writing import encode_png, write_image
from ovton_jax.io.images import read_image
from ovton_jax.io.result_writer import InputFiles
from ovton_jax.labels import SLOTS, Picture
from ovton_jax.metrics.pictures import same_proportions

SIDES = ("left", "right")
QUESTION = "Which result is more realistic, and keeps more of the garments' details?"
_TALLEST = 1024


def write_study(
    manifest: Path,
    a: Path,
    b: Path,
    folder: Path,
    key: Path,
    *,
    question: str = QUESTION,
    seed: int | None = None,
    overwrite: bool = False,
) -> tuple[int, list[str]]:
    """Pairs the results of `manifest` in `a` and `b`. Returns how many pairs, and the ids that lack a result."""
    if key.exists() and not overwrite:
        raise OverwriteError(f"{key} exists, and its study needs it: choose another name, or pass --overwrite.")
    if key.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{key} tells which side is which, so it must lie outside {folder}, which raters get.")
    rows, results = read_manifest(manifest), {"a": pictures_by_stem(a), "b": pictures_by_stem(b)}
    complete = {job.id for job in rows if not job.problem}.intersection(*results.values())
    jobs = [job for job in rows if job.id in complete]
    if not jobs:
        raise InputError(f"No id in {manifest} names a picture in both {a} and {b}.")

    input_paths = [manifest, *results["a"].values(), *results["b"].values()]
    input_files = InputFiles([*input_paths, *(path for job in jobs for path in job.photos.values())])
    names = ("person", *SLOTS, *SIDES)
    for path in (key, *(folder / f"{number + 1}-{name}.png" for number in range(len(jobs)) for name in names)):
        input_files.check_output(path)
    about = {"a": str(a), "b": str(b), "question": question, "seed": secrets.randbits(48) if seed is None else seed}
    with claim_directory(folder, overwrite=overwrite):
        _write_files(folder, key, jobs, results, about)
    return len(jobs), [job.id for job in rows if job.id not in complete]


def _write_files(
    folder: Path, key: Path, jobs: Sequence[Job], results: Mapping[str, Mapping[str, Path]], about: Mapping[str, Any]
) -> None:
    rng, sections, pairs = np.random.default_rng(about["seed"]), [], {}
    a_sides = rng.permutation(np.arange(len(jobs)) + rng.integers(2)) % 2  # as often on the left as on the right
    for number, (index, a_side) in enumerate(zip(rng.permutation(len(jobs)), a_sides, strict=True), 1):
        job = jobs[index]
        _write_pictures(folder, number, job, [results[name][job.id] for name in ("ba" if a_side else "ab")])
        sections.append(_section(number, job))
        pairs[str(number)] = {"id": job.id, "a": SIDES[a_side]}

    study = secrets.token_hex(8)
    content = {"study": study, **about, "pairs": pairs}
    write_atomically(key, json.dumps(content, indent=2).encode())
    page = Template((resources.files(__package__) / "study.html").read_text("utf-8"))
    text = page.substitute(study=study, question=html.escape(about["question"]), pairs="\n".join(sections))
    write_atomically(folder / "index.html", text.encode(errors="replace"))


def _write_pictures(folder: Path, number: int, job: Job, results: Sequence[Path]) -> None:
    """All are encoded anew, and the results at one size, so that no format, metadata or size gives a method away."""
    for name, path in job.photos.items():
        photo = read_image(path)[0]
        write_atomically(folder / f"{number}-{name}.png", encode_png(_resized_like(photo, photo)))
    left, right = (read_image(path)[0] for path in results)
    if not same_proportions(left, right):
        raise InputError(f"{results[0]} and {results[1]} differ in proportions, which would tell them apart.")
    for side, picture in zip(SIDES, (left, right), strict=True):
        write_image(folder / f"{number}-{side}.png", _resized_like(picture, min(left, right, key=np.size)))


def _resized_like(picture: Picture, model: Picture) -> Picture:
    scale = min(1, _TALLEST / len(model))
    width, height = (max(1, round(side * scale)) for side in model.shape[1::-1])
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.LANCZOS))


def _section(number: int, job: Job) -> str:
    def picture(name: str) -> str:
        return f'<img src="{number}-{name}.png" alt="" loading="lazy">'

    given = [f"<figure>{picture(name)}<figcaption>{name.title()}</figcaption></figure>" for name in job.photos]
    given += [f"<p>No {slot}</p>" for slot in job.taken_off]
    choices = (
        f'<label>{picture(side)}<input type="radio" name="{number}" value="{side}"> {side.title()}</label>'
        for side in SIDES
    )
    return f"<fieldset><legend>Pair {number}</legend><div>{''.join(given)}</div>{''.join(choices)}</fieldset>"
