"""The papers' protocols: who is dressed in what, and what the results are compared with."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovton_jax.batch.hosts import Hosts
from ovton_jax.batch.jobs import Dresser
from ovton_jax.batch.runner import run_batch
from ovton_jax.data.layout import find_label
from ovton_jax.data.manifest import Job
from ovton_jax.data.sets.pairs import PAIRS_NAME, build_dataset_jobs, read_pairs
from ovton_jax.errors import InputError
from ovton_jax.evaluation.report import Report
from ovton_jax.evaluation.results import pictures_by_stem
from ovton_jax.io.files import write_atomically
from ovton_jax.io.images import read_image
from ovton_jax.io.label_maps import read_parse
from ovton_jax.labels import LOWER_CLOTHES, SLOTS, Parse, mask_of

_LABELS = {"top": (Parse.TOP,), "jacket": (Parse.COAT,), "bottom": LOWER_CLOTHES, "dress": (Parse.DRESS,)}
_LEAST_SHARE = 0.12  # of the figure, for a garment to serve as a reference
_GROUPS = {  # O-VITON, section 4.1
    "tops": (("top",),),
    "one-garment": (("top",), ("jacket",), ("bottom",), ("dress",)),
    "two-garments": (("top", "bottom"), ("top", "jacket")),
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    name: str
    description: str
    jobs: Sequence[Job]
    paired: bool = False


def viton_hd_protocols(dataset: Path) -> list[Protocol]:
    pairs = read_pairs(dataset)

    def build_jobs(outfits: Iterable[tuple[Path, Path]]) -> list[Job]:
        names = dict.fromkeys((person.name, top.name) for person, top in outfits)
        return build_dataset_jobs(dataset, dataset / PAIRS_NAME, dict(enumerate(names, 1)))

    own = {pair.person: pair.own_top for pair in pairs}
    others, source = [pair.listed_top for pair in pairs], "the top on their line of test_pairs.txt"
    if all(pair.listed_top == pair.own_top for pair in pairs):
        others, source = others[1:] + others[:1], "the top on the next line of test_pairs.txt, whose pairs are matched"
    return [
        Protocol(
            name="paired",
            description="Each person gets their own top. The method sees their whole photo, so doing nothing would "
            "score best: the repaint check hides the top first.",
            jobs=build_jobs(own.items()),
            paired=True,
        ),
        Protocol(
            name="unpaired",
            description=f"Each person gets {source}.",
            jobs=build_jobs((pair.person, top) for pair, top in zip(pairs, others, strict=True)),
        ),
    ]


def group_protocols(folder: Path, seed: int) -> list[Protocol]:
    """O-VITON's three groups. Every garment comes from another person, and two garments from two others."""
    people = list(pictures_by_stem(folder).values())
    worn = {person: _worn(person, folder) for person in people}
    wearers = {slot: [person for person in people if slot in worn[person]] for slot in _LABELS}
    protocols = []
    for number, (name, kinds) in enumerate(_GROUPS.items()):
        rng, outfits = np.random.default_rng([seed, number]), []
        for person in people:
            drawn = (_outfit(person, kinds[index], wearers, rng) for index in rng.permutation(len(kinds)))
            if outfit := next(filter(None, drawn), None):
                outfits.append(outfit)
        choices = ", or ".join(" and ".join(f"a {slot}" for slot in kind) for kind in kinds)
        description = f"Each person gets {choices}, from other people drawn with the seed {seed}."
        jobs = [Job(id=f"{index:05}", photos=outfit) for index, outfit in enumerate(outfits, 1)]
        protocols.append(Protocol(name=name, description=description, jobs=jobs))
    return protocols


def _worn(person: Path, folder: Path) -> set[str]:
    if (path := find_label(folder, "parse", person.stem)) is None:
        raise InputError(
            f"{person} has no parse map: `python -m ovton_jax.prepare --photos` writes a folder with them."
        )
    parse = read_parse(path, read_image(person)[0].shape[:2])
    least = _LEAST_SHARE * mask_of(parse, tuple(Parse)[1:]).sum()
    return {slot for slot, labels in _LABELS.items() if mask_of(parse, labels).sum() > least}


def _outfit(
    person: Path, slots: Sequence[str], wearers: dict[str, list[Path]], rng: np.random.Generator
) -> dict[str, Path] | None:
    outfit = {"person": person}
    for slot in slots:
        # One more than the photos in the outfit is enough to find a new one.
        drawn = rng.choice(len(wearers[slot]), min(len(wearers[slot]), len(outfit) + 1), replace=False)
        others = [wearers[slot][index] for index in drawn if wearers[slot][index] not in outfit.values()]
        if not others:
            return None
        outfit[slot] = others[0]
    return outfit


def run_protocol(
    protocol: Protocol, dress: Dresser, scorer: Callable[..., Report], folder: Path, *, overwrite: bool = False
) -> Report:
    """Dresses into `folder` as a batch of `infer` does, and scores the results against the people's own photos."""
    jobs = protocol.jobs
    _write_manifest(folder / "jobs.csv", jobs)
    run_batch(dress, jobs, folder, Hosts(), sources=[folder / "jobs.csv"], overwrite=overwrite)
    rows = map(json.loads, (folder / "results.jsonl").read_bytes().splitlines())
    failed = {row["id"]: row["error"] for row in rows if row["error"]}
    people = {job.id: job.photos["person"] for job in jobs if job.id not in failed}
    results = {name: folder / f"{name}.png" for name in people}
    once_each = {person: name for name, person in people.items()}
    reference = {name: person for person, name in once_each.items()}
    scores = scorer(results, reference, paired=protocol.paired) if results else {}
    return {"protocol": protocol.description, "dressed": len(results), "failed": failed, **scores}


def _write_manifest(path: Path, jobs: Sequence[Job]) -> None:
    """Absolute paths, and an apostrophe before an id that a spreadsheet would take for a formula."""
    writer = csv.DictWriter(text := io.StringIO(), ("id", "person", *SLOTS))
    writer.writeheader()
    for job in jobs:
        paths = {name: photo.absolute() for name, photo in job.photos.items()}
        writer.writerow({"id": "'" * job.id.startswith(tuple("=+-@")) + job.id, **paths})
    write_atomically(path, text.getvalue().encode(errors="surrogateescape"))
