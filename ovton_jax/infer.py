"""Dresses a person in one garment or a whole outfit. With no photos, it runs the bundled example."""

import argparse
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP, __version__
from ovton_jax.batch.hosts import Hosts
from ovton_jax.batch.jobs import Dresser, run_job
from ovton_jax.batch.outputs import OutputFiles
from ovton_jax.batch.runner import run_batch
from ovton_jax.commands import add_overwrite_flag, add_weights_flag, fail
from ovton_jax.controls import CHOICES, MAP_NAMES, Controls, check_outfit, is_keep, is_none
from ovton_jax.data.catalogue import build_catalogue_jobs
from ovton_jax.data.manifest import Job, read_manifest
from ovton_jax.data.sets.pairs import PAIRS_NAME, dataset_jobs
from ovton_jax.errors import InputError, OverwriteError, TryOnError
from ovton_jax.io.files import code_stamp, stamp_of
from ovton_jax.io.image_writing import FORMAT_SUFFIXES, get_save_options
from ovton_jax.io.result_writer import ResultWriter, TryOnIdentity
from ovton_jax.labels import KEEP, NONE, SLOTS

_RESULTS = Path("results")
_IMAGE_HELP = {
    "person": "who to dress; directories give every pairing",
    "top": "a product shot, or someone wearing it",
    "bottom": "trousers, shorts or a skirt",
    "dress": "in place of a top and a bottom",
    "jacket": f"or {NONE} to take it off, or {KEEP} (the default)",
    "hat": f"or {NONE} to take it off",
    "mask": "only its white part may change",
    "parse": "a corrected parse map of the person photo",
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _build_parser()
    flags = parser.parse_args(arguments)
    for name in _IMAGE_HELP:
        if len(getattr(flags, name) or ()) > 1:
            parser.error(f"--{name} takes one photo: for several try-ons, use a directory or --manifest")
    given = {name: values[0] for name in _IMAGE_HELP if (values := getattr(flags, name))}
    listed = flags.manifest or flags.dataset
    if listed:  # each row's jacket is kept unless the row says otherwise
        given = {name: value for name, value in given.items() if not is_keep(value)}
    if sum(map(bool, (flags.manifest, flags.dataset, given))) > 1:
        parser.error("give only one of --manifest, --dataset, and --person with garments")
    if flags.pairs and not flags.dataset:
        parser.error("--pairs needs --dataset")
    if given and not ("person" in given and given.keys() & set(SLOTS)):
        parser.error("--person and at least one garment go together")
    job = _build_job(given)
    is_batch = listed or any(map(os.path.isdir, job.photos.values()))
    if flags.distributed and not is_batch:
        parser.error("--distributed needs --manifest, --dataset or a directory")
    if job.maps and os.path.isdir(job.photos["person"]):  # noqa: PTH112 (it never raises)
        parser.error("--mask and --parse belong to one person photo: for several, use --manifest")
    for path in filter(None, (listed, flags.pairs, flags.output)):
        if "://" in path:
            return fail(InputError(f"Cannot use {path}: mount its bucket with gcsfuse and give the local path."), 2)
    try:
        controls = Controls.parse_values(vars(flags))
        if not listed:
            check_outfit(job.outfit, controls.method)
    except InputError as error:
        return fail(error, 2)
    try:
        return _dress_batch(flags, controls, job) if is_batch else _dress_one(flags, controls, job)
    except OverwriteError as error:
        return fail(error, 2)
    except TryOnError as error:
        return fail(error)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m ovton_jax.infer",
        usage="%(prog)s [--person PHOTO --top PHOTO | --manifest CSV] [options]",
        description=__doc__,
        epilog="Exit status: 0 all done, 1 something failed, 2 wrong call.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    for name, description in _IMAGE_HELP.items():
        add(f"--{name}", action="append", metavar="IMAGE" if name in MAP_NAMES else "PHOTO", help=description)
    for name, choices in CHOICES.items():
        switch: dict[str, Any] = {"nargs": "?", "const": "yes"} if name == "refine" else {}
        add(f"--{name.replace('_', '-')}", metavar="NAME", help=", ".join(choices), **switch)
        if "_" in name:  # as the column and the keyword are spelt
            add(f"--{name}", help=argparse.SUPPRESS)
    add("--manifest", metavar="CSV", help="a batch, with a column for id and any of the above")
    add("--dataset", metavar="FOLDER", help="a batch from VITON-HD, VITON or DressCode, with the set's own labels")
    add("--pairs", metavar="FILE", help=f"the data set's list of people and garments ({PAIRS_NAME})")
    add("--output", metavar="PATH", help="a .png, .jpg or .webp file, or a batch's folder (in results/)")
    add("--format", type=str.lower, choices=FORMAT_SUFFIXES, metavar="NAME", help="png (the default), jpeg or webp")
    add("--save-maps", action="store_true", help="also write <output>.mask.png and <output>.parse.png, to edit")
    add("--debug", action="store_true", help="also write <output>.debug.png, with every stage")
    add_overwrite_flag(add)
    add_weights_flag(add)
    add("--distributed", action="store_true", help="split a batch between hosts, which all run this same command")
    add("--version", action="version", version=f"ovton_jax {__version__}")
    return parser


def _build_job(given: Mapping[str, str]) -> Job:
    if not given:
        return Job(id="example", photos={"person": EXAMPLE_PERSON, "top": EXAMPLE_TOP})
    job = Job(
        id="",
        photos={},
        taken_off=tuple(slot for slot in SLOTS if is_none(given.get(slot))),
        kept=tuple(slot for slot in SLOTS if is_keep(given.get(slot))),
        maps={name: Path(given[name]) for name in MAP_NAMES if name in given},
    )
    photos = {name: Path(value) for name, value in given.items() if name not in (*job.outfit, *job.maps)}
    name = "_".join([*(photo.stem for photo in photos.values()), *(f"no-{slot}" for slot in job.taken_off)])
    return replace(job, id=name, photos=photos)


def _get_extra_kinds(flags: argparse.Namespace) -> tuple[str, ...]:
    return ("debug",) * flags.debug + MAP_NAMES * flags.save_maps


def _dress_one(flags: argparse.Namespace, controls: Controls, job: Job) -> int:
    suffix = FORMAT_SUFFIXES[flags.format or "png"]
    output = Path(flags.output or _RESULTS / f"{job.id}{suffix}")
    identity = TryOnIdentity.from_inputs({**job.photos, **dict.fromkeys(job.taken_off, NONE)}, job.maps.values())
    writer = ResultWriter(identity.job_keys, identity.input_paths, overwrite=flags.overwrite)
    files, has_fixed_name = OutputFiles(output, _get_extra_kinds(flags)), bool(flags.output or flags.overwrite)
    try:
        if get_save_options(output) != get_save_options(f"result{suffix}") and flags.format:
            raise InputError(f"--format is {flags.format}, so --output must end in {suffix}.")
        if has_fixed_name:
            (files := files.without_input_maps(writer)).check_paths(writer)
    except InputError as error:
        return fail(error, 2)
    result = run_job(_load_dresser(flags, controls), job)
    if has_fixed_name:
        files.write_result(writer, result)
    else:
        output = files.write_numbered_result(writer, result)
    for message in dict.fromkeys((*result.notes, *result.warnings.values())):
        print(message, file=sys.stderr)
    for refinement in result.refinements:
        print("Refined the {garment} in {steps} steps ({stop})".format_map(refinement))
    print(f"Quality {result.quality:.2f}\nWrote {output}")
    return 0


def _dress_batch(flags: argparse.Namespace, controls: Controls, template: Job) -> int:
    directory, suffix = Path(flags.output or _RESULTS), FORMAT_SUFFIXES[flags.format or "png"]
    try:
        hosts = Hosts.join() if flags.distributed else Hosts()
        with hosts.together():
            sources, jobs = _list_jobs(flags, template, directory)
        if not hosts.agree_on(repr((jobs, controls, _get_extra_kinds(flags), suffix, flags.overwrite))):
            raise InputError(f"The hosts differ in {sources[0]} or in their flags: give all the same file and command.")
    except TryOnError as error:
        return fail(error, 2)
    with hosts.together():
        dress = _load_dresser(flags, controls)
        settings = _fingerprint_settings(flags, controls)
    failed, skipped = run_batch(
        dress,
        jobs,
        directory,
        hosts,
        sources=sources,
        settings=settings,
        suffix=suffix,
        extra_kinds=_get_extra_kinds(flags),
        refine=bool(controls.refine_mode),
        overwrite=flags.overwrite,
    )
    earlier = f" ({skipped} in an earlier run)" if skipped else ""
    print(f"Dressed {len(jobs) - failed} of {len(jobs)}{earlier}: see {directory / 'index.html'}")
    return 1 if failed else 0


def _list_jobs(flags: argparse.Namespace, template: Job, directory: Path) -> tuple[list[Path], list[Job]]:
    """The files or directories that define the batch, and its rows."""
    if flags.manifest:
        return [Path(flags.manifest)], read_manifest(Path(flags.manifest))
    if flags.dataset:
        dataset, pairs = Path(flags.dataset), Path(flags.pairs or PAIRS_NAME)
        pairs = pairs if flags.pairs and pairs.exists() and not (dataset / pairs).exists() else dataset / pairs
        return [pairs, dataset], dataset_jobs(dataset, pairs)
    sources = list(template.photos.values())
    if directory.resolve() in (source.resolve() for source in sources):
        raise InputError(f"The results in {directory} would be taken for inputs: choose another --output.")
    if directory.suffix.lower() in FORMAT_SUFFIXES.values():
        raise InputError(f"Directories give several images, so --output must be a directory, not {directory}.")
    return sources, build_catalogue_jobs(template.photos, template)


def _fingerprint_settings(flags: argparse.Namespace, controls: Controls) -> str:
    from ovton_jax.weights.exported import BUNDLED, weights_stamp

    return stamp_of(code_stamp(), weights_stamp(flags.weights or BUNDLED), controls)


def _load_dresser(flags: argparse.Namespace, controls: Controls) -> Dresser:
    # Imported late, so that --help and wrong calls do not wait for JAX.
    from ovton_jax import runtime
    from ovton_jax.pipelines.tryon import TryOn

    runtime.use_compile_cache()
    return partial(TryOn.load(flags.weights), **vars(controls))


if __name__ == "__main__":
    # KeyboardInterrupt would wait for the rows under way, and for the other hosts.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(main())
