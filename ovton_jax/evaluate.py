"""Scores results against real photos, or runs one of the commands below."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ovton_jax.commands import add_overwrite_flag, add_weights_flag, fail, parse_count
from ovton_jax.data.sets.layouts import LAYOUTS
from ovton_jax.data.sets.pairs import PAIRS_NAME
from ovton_jax.errors import OverwriteError, TryOnError
from ovton_jax.evaluation import protocols
from ovton_jax.evaluation.report import Report, as_json, is_signed_report, notes, sign_report
from ovton_jax.evaluation.results import claim_directory, key_by_person, pictures_by_stem
from ovton_jax.evaluation.settings import INCEPTION_2015, METRICS, CheckOptions, Settings
from ovton_jax.evaluation.study import QUESTION, write_study
from ovton_jax.evaluation.tally import tally
from ovton_jax.evaluation.variants import VARIANTS
from ovton_jax.io.files import stamp_of, write_atomically
from ovton_jax.io.locking import lock_directory
from ovton_jax.io.result_writer import ResultWriter
from ovton_jax.labels import Size

if TYPE_CHECKING:
    from ovton_jax.evaluation.scorer import Scorer

_DRAWINGS = 100
_BUNDLED_NAME = "bundled"
_OWN_LABELS = "Any labels that `prepare` added to this set came from these networks, and their figures prove nothing."
_EXIT_STATUS = "Exit status: 0 all done, 1 something failed, 2 wrong call."


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser, commands = _parsers()
    named = bool(arguments) and arguments[0] in commands
    flags = commands[arguments[0]].parse_args(arguments[1:]) if named else parser.parse_args(arguments)
    if flags.run is _compare and flags.folder is None:
        # `--weights A DIR` gives that flag both words.
        if len(flags.weights or ()) < 2 or not Path(flags.weights[-1]).is_dir():
            commands["compare"].error("the following arguments are required: DIR")
        flags.folder = Path(flags.weights.pop())
    if flags.run is _compare and "swap" in (flags.checks or ()) and not flags.real:
        commands["compare"].error("the swap check needs --real")
    try:
        if flags.run not in (_study, _tally):
            # What needs JAX is imported late, so that --help and wrong calls do not wait.
            from ovton_jax import runtime

            runtime.use_compile_cache()
        return flags.run(flags)
    except TryOnError as error:
        return fail(error)


def _folders(flags: argparse.Namespace) -> int:
    reference = pictures_by_stem(flags.reference)
    results = key_by_person(pictures_by_stem(flags.results), reference)
    scorer = _scorer(flags, pairs=not flags.unpaired and not results.keys().isdisjoint(reference))
    scores = scorer(results, reference, paired=not flags.unpaired)
    _print({"results": str(flags.results), "reference": str(flags.reference), **scores})
    return 0 if scores["figures"] else 1


def _labels(flags: argparse.Namespace) -> int:
    from ovton_jax.evaluation.labelling import drawings, labelled_photos, score_labels
    from ovton_jax.weights.exported import BUNDLED

    if flags.drawn:
        about, photos = {"drawn": flags.drawn}, islice(drawings(flags.drawn), flags.limit or _DRAWINGS)
    else:
        split, every = labelled_photos(flags.folder, flags.layout)
        about, photos = {"set": str(flags.folder), "split": split}, islice(every, flags.limit)
    figures = score_labels(photos, flags.weights or BUNDLED)
    cautions = [_OWN_LABELS] if flags.folder and flags.layout == "photos" else []
    return _print({**about, "weights": flags.weights or "bundled", "figures": figures, "notes": cautions})


def _compare(flags: argparse.Namespace) -> int:
    from ovton_jax.evaluation.comparison import compare, has_check_layout
    from ovton_jax.evaluation.tables import format_markdown
    from ovton_jax.evaluation.training_overlap import describe_overlap
    from ovton_jax.pipelines.tryon import TryOn

    names = list(dict.fromkeys(flags.weights or [_BUNDLED_NAME]))
    weights = {name if names[1:] else "": None if name == _BUNDLED_NAME else name for name in names}
    variants = [replace(VARIANTS[method], weights=key) for method in dict.fromkeys(flags.methods) for key in weights]
    has_street = has_check_layout(flags.folder)
    checks = flags.checks or ["repaint", *(["swap"] if flags.real else []), *(["street"] if has_street else [])]
    vgg = None if flags.no_lpips else Settings.vgg
    options = CheckOptions(pairs_directory=flags.pairs, real_directory=flags.real, stride=flags.stride, vgg=vgg)
    job_key = stamp_of(flags.folder.resolve(), names, list(flags.methods), list(checks), flags.limit, options)

    def check_report_path() -> None:
        replaces_file = flags.report and os.path.lexists(flags.report)
        if replaces_file and not flags.overwrite and not is_signed_report(flags.report, job_key):
            raise OverwriteError.for_path(flags.report)

    check_report_path()
    writer = ResultWriter([job_key], overwrite=flags.overwrite)
    with ExitStack() as locks:
        if flags.page:
            locks.enter_context(claim_directory(flags.page, overwrite=flags.overwrite))
        if flags.sheets and not (flags.page and flags.page.resolve() == flags.sheets.resolve()):
            locks.enter_context(lock_directory(flags.sheets))
        tryons: dict[str, Callable] = {key: TryOn.load(source) for key, source in weights.items()}
        people = flags.pairs or flags.folder
        is_viton_hd = (people / PAIRS_NAME).exists()
        cautions = [
            note for each in weights.values() for note in describe_overlap(each, people, is_viton_hd=is_viton_hd)
        ]
        report = compare(flags.folder, tryons, variants, checks, flags.limit, flags.sheets, writer, options, flags.page)
    print(format_markdown(report, [variant.name for variant in variants]))
    _print_notes(cautions)
    if flags.report:
        check_report_path()  # the file may have been created during the run
        signed = sign_report({"weights": names if names[1:] else names[0], "notes": cautions, **report}, job_key)
        write_atomically(flags.report, as_json(signed).encode())
    return 0


def _calibrate(flags: argparse.Namespace) -> int:
    from ovton_jax.evaluation.calibration import calibrate_quality
    from ovton_jax.pipelines.tryon import TryOn

    if os.path.lexists(flags.output) and not flags.overwrite:
        raise OverwriteError.for_path(flags.output)
    calibration, report = calibrate_quality(flags.folder, TryOn.load(flags.weights), flags.stride, flags.limit)
    write_atomically(flags.output, calibration.encode_json())
    return _print(report)


def _pairs(flags: argparse.Namespace) -> int:
    from ovton_jax.evaluation.training_overlap import describe_overlap

    planned = protocols.viton_hd_protocols(flags.folder)
    return _run_protocols(flags, planned, describe_overlap(flags.weights, flags.folder, is_viton_hd=True))


def _groups(flags: argparse.Namespace) -> int:
    return _run_protocols(flags, protocols.group_protocols(flags.folder, flags.seed), [])


def _run_protocols(flags: argparse.Namespace, planned: Sequence[protocols.Protocol], cautions: list[str]) -> int:
    with claim_directory(flags.output, overwrite=flags.overwrite):
        return _write_protocols(flags, planned, cautions)


def _write_protocols(flags: argparse.Namespace, planned: Sequence[protocols.Protocol], cautions: list[str]) -> int:
    from ovton_jax.pipelines.tryon import TryOn

    variant = VARIANTS[flags.method]
    dress = partial(TryOn.load(flags.weights), **variant.options)
    scorer = _scorer(flags, pairs=any(protocol.paired for protocol in planned))
    _print_notes(early := [*cautions, *scorer.notes])

    runs: Report = {}
    for protocol in planned:
        if not protocol.jobs:
            runs[protocol.name] = {"notes": [f"Too few people wear the garments for {protocol.name}."]}
        elif not all(variant.can_dress(job.outfit) for job in protocol.jobs if not job.problem):
            runs[protocol.name] = {"notes": [f"{variant.name} cannot dress {protocol.name}."]}
        else:
            first = replace(protocol, jobs=protocol.jobs[: flags.limit])
            directory = flags.output / protocol.name
            runs[protocol.name] = protocols.run_protocol(first, dress, scorer, directory, overwrite=flags.overwrite)
    about = {"set": str(flags.folder), "method": variant.name, "weights": flags.weights or "bundled", "notes": cautions}
    write_atomically(flags.output / "report.json", as_json({**about, **runs}).encode())
    print(as_json({**about, **runs}))
    _print_notes(note for run in runs.values() for note in notes(run) if note not in early)
    return int(any(run.get("failed") for run in runs.values()) or not any("dressed" in run for run in runs.values()))


def _study(flags: argparse.Namespace) -> int:
    paths = flags.manifest, flags.a, flags.b, flags.output, flags.key
    pairs, lacking = write_study(*paths, question=flags.question, seed=flags.seed, overwrite=flags.overwrite)
    if lacking:
        print(f"Left out, for want of a result in both folders: {', '.join(lacking)}", file=sys.stderr)
    print(f"Wrote {pairs} pairs to {flags.output / 'index.html'}. Give raters that folder, and keep {flags.key}.")
    return 0


def _tally(flags: argparse.Namespace) -> int:
    return _print(tally(flags.key, flags.answers))


def _scorer(flags: argparse.Namespace, *, pairs: bool) -> "Scorer":
    from ovton_jax.evaluation.scorer import Scorer

    return Scorer(Settings(**{name: getattr(flags, name) for name in vars(Settings())}), pairs=pairs)


def _print(report: Report) -> int:
    print(as_json(report))
    _print_notes(notes(report))
    return 0


def _print_notes(lines: Iterable[str]) -> None:
    for line in dict.fromkeys(lines):
        print(f"Note: {line}", file=sys.stderr)


def _path(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is not local: mount its bucket with gcsfuse")
    return Path(text)


def _folder(text: str) -> Path:
    if not _path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def _size(text: str) -> Size:
    if not (match := re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3})", text.lower())):
        raise argparse.ArgumentTypeError(f"{text} is not a width and a height, such as 384x512")
    return int(match[2]), int(match[1])


def _add_any_of(add: Callable, flag: str, names: Iterable[str], remark: str = "") -> None:
    choices = tuple(names)
    add(flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=f"of %(choices)s (all){remark}")


def _add_scoring(add: Callable) -> None:
    _add_any_of(add, "--metrics", METRICS, "; inception stands for IS, FID and KID")
    add("--size", type=_size, metavar="WxH", help="resize every picture first")
    inception = f"or a model hub name (%(default)s); {INCEPTION_2015} downloads the only weights that give FID"
    add("--inception", default=Settings.inception, metavar="FILE", help=inception)
    add("--vgg", default=Settings.vgg, metavar="FOLDER", help="or a model hub name, for LPIPS (%(default)s)")
    add("--dinov2", default=Settings.dinov2, metavar="FOLDER", help="or a model hub name (%(default)s)")


def _add_weights(add: Callable) -> None:
    add_weights_flag(add)
    _add_limit(add)


def _add_limit(add: Callable) -> None:
    add("--limit", type=parse_count, metavar="N", help="only the first N photos")


def _add_protocol(add: Callable, folder: str) -> None:
    add("folder", type=_folder, metavar="DIR", help=folder)
    add("--output", type=_path, required=True, metavar="DIR", help="a new folder, for the pictures and report.json")
    add_overwrite_flag(add)
    add("--method", choices=VARIANTS, default="auto", metavar="NAME", help="one of %(choices)s (%(default)s)")
    _add_weights(add)
    _add_scoring(add)


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Not argparse's own sub-commands, which cannot stand in for required flags."""
    program, commands = "python -m ovton_jax.evaluate", {}

    def command(name: str, run: Callable, summary: str) -> Callable:
        commands[name] = argparse.ArgumentParser(f"{program} {name}", description=summary, allow_abbrev=False)
        commands[name].set_defaults(run=run)
        return commands[name].add_argument

    add = command("compare", _compare, "Prints a table of the methods' scores and times on the same photos.")
    add(
        "folder",
        nargs="?",
        type=_folder,
        metavar="DIR",
        help="a prepared set of people, or holds viton-hd/ and street/",
    )
    _add_any_of(add, "--methods", VARIANTS)
    check_help = "of %(choices)s (all; swap needs --real)"
    add("--checks", nargs="+", choices=("repaint", "swap", "street"), metavar="NAME", help=check_help)
    add("--pairs", type=_folder, metavar="DIR", help="replaces viton-hd/; may hold image/, cloth/ and parse/ instead")
    add("--real", type=_folder, metavar="DIR", help="real photos, for the swap check's realism ratio")
    add("--stride", type=parse_count, default=1, metavar="N", help="only every Nth photo, before --limit")
    add("--no-lpips", action="store_true", help="omit LPIPS, the slowest score")
    add("--sheets", type=_path, metavar="DIR", help="also write the pictures, side by side")
    add("--report", type=_path, metavar="JSON", help="also write every score, with its protocol")
    add("--page", type=_path, metavar="DIR", help="a new directory, for a page of every photo's results and scores")
    add_overwrite_flag(add)
    weights_help = f"model hub names or `{_BUNDLED_NAME}` too; the others are compared with the first"
    add("--weights", nargs="+", action="extend", metavar="DIR", help=weights_help)
    _add_limit(add)

    add = command("calibrate", _calibrate, "Fits the quality score to pairs that the weights were not trained on.")
    add("folder", type=_folder, metavar="DIR", help="as compare's --pairs")
    add("--output", type=_path, required=True, metavar="JSON", help="quality.json, in the weights' directory")
    add("--stride", type=parse_count, default=1, metavar="N", help="only every Nth pair, before --limit")
    add_overwrite_flag(add)
    _add_weights(add)

    add = command("pairs", _pairs, "Dresses and scores VITON-HD's paired and unpaired protocols.")
    _add_protocol(add, "holds test_pairs.txt and test/")

    add = command("groups", _groups, "Dresses and scores O-VITON's groups: tops, one garment and two.")
    _add_protocol(add, "people in the plain layout, with parse maps")
    add("--seed", type=partial(parse_count, minimum=0), default=0, help="for who gets whose garments")

    add = command("labels", _labels, "Scores parser IoU, detector AP and landmark accuracy.")
    add_source = commands["labels"].add_mutually_exclusive_group(required=True).add_argument
    add_source("folder", nargs="?", type=_folder, metavar="DIR", help="a labelled set, or records")
    add_source("--drawn", choices=("people", "garments"), help=f"new drawings instead: {_DRAWINGS}, or --limit")
    add("--layout", choices=LAYOUTS, default="photos", metavar="NAME", help="DIR's: %(choices)s (%(default)s)")
    _add_weights(add)

    add = command("study", _study, "Writes a page on which raters choose between two methods' results.")
    add("--manifest", type=_path, required=True, metavar="CSV", help="the try-ons, as for infer")
    add("--a", type=_folder, required=True, metavar="DIR", help="one method's results, named by id")
    add("--b", type=_folder, required=True, metavar="DIR", help="the other's")
    add("--output", type=_path, required=True, metavar="DIR", help="a new folder, for the raters")
    add("--key", type=_path, required=True, metavar="JSON", help="a new file that says which side is which")
    add_overwrite_flag(add)
    add("--question", default=QUESTION, metavar="TEXT", help="replaces the one on realism and detail")
    add(
        "--seed", type=partial(parse_count, minimum=0), help="for the order and the sides (random, and kept in the key)"
    )

    add = command("tally", _tally, "Counts the raters' answers, with a confidence interval.")
    add("--key", type=_path, required=True, metavar="JSON", help="the file that study wrote")
    add("answers", nargs="+", type=_path, metavar="ANSWERS", help="a downloaded file from each rater")

    listing = "".join(f"  {name:11}{each.description}\n" for name, each in commands.items())
    parser = argparse.ArgumentParser(
        program,
        description=__doc__,
        epilog=f"commands, each with its own --help:\n{listing}\n{_EXIT_STATUS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=_folders)
    add = parser.add_argument
    add("--results", type=_folder, required=True, metavar="DIR", help="any method's pictures")
    add("--reference", type=_folder, required=True, metavar="DIR", help="real photos; a result's pair has its name")
    add("--unpaired", action="store_true", help="the results show other garments, so leave out SSIM and LPIPS")
    _add_scoring(add)
    return parser, commands


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # KeyboardInterrupt would wait for the try-ons under way
    sys.exit(main())
