"""Labels photos for training, and turns data sets into records: parse maps, body parts, joints and landmarks."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ovton_jax.batch.hosts import Hosts
from ovton_jax.commands import add_weights_flag, fail, parse_count
from ovton_jax.data.sets.layouts import LAYOUTS
from ovton_jax.errors import TryOnError
from ovton_jax.io.files import as_path, in_bucket
from ovton_jax.io.label_maps import PARSE_SCHEMES
from ovton_jax.labels import CATEGORIES

if TYPE_CHECKING:
    from ovton_jax.preprocessing.labelling import Labeller

_KINDS = {category.name.replace(" ", "-"): category for category in CATEGORIES}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m ovton_jax.prepare",
        description=__doc__,
        epilog="Exit status: 0 all done, 1 something was skipped or failed, 2 wrong call.",
        allow_abbrev=False,
    )
    add, add_source = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add_source("--dataset", type=Path, metavar="DIR", help="a data set or one of its splits; writes records")
    add_source("--photos", type=Path, metavar="DIR", help="photos, here or in DIR/image; writes the plain layout")
    add("--layout", choices=LAYOUTS, metavar="NAME", help="how --dataset is arranged: %(choices)s")
    add("--output", required=True, metavar="DIR", help="where to write; with --dataset, it may be gs://")
    add("--keep-labels", action="store_true", help="use the labels that --photos has, as --dataset always does")
    add("--overwrite", action="store_true", help="with --photos, replace conflicting files in --output")
    add(
        "--own-data", action="store_true", help="you may use these images and labels commercially; add none that bar it"
    )
    add("--parse-labels", choices=PARSE_SCHEMES, metavar="NAME", help="the parse ids, if not as usual: %(choices)s")
    add(
        "--garment",
        nargs="+",
        default=[],
        choices=_KINDS,
        metavar="KIND",
        help=f"each of --photos shows one of these, and nobody: {', '.join(_KINDS)}",
    )
    add("--limit", type=parse_count, metavar="N", help="only the first N photos of each directory of each split")
    add("--distributed", action="store_true", help="this is one of several hosts, which share the labelling")
    add_weights_flag(add)
    flags = parser.parse_args(arguments)
    if not (source := flags.dataset or flags.photos).is_dir():
        parser.error(f"{source} is not a folder")
    if bool(flags.dataset) != bool(flags.layout):
        parser.error("--dataset and --layout go together")
    if flags.photos and in_bucket(flags.output):
        parser.error("only records can go to a bucket: use --dataset DIR --layout photos")
    if flags.photos and flags.parse_labels and not flags.keep_labels:
        parser.error("--parse-labels needs --keep-labels")
    if flags.dataset and (flags.garment or flags.overwrite):
        parser.error("--garment and --overwrite go with --photos")
    if flags.photos and (flags.limit or flags.distributed):
        parser.error("--limit and --distributed go with --dataset")
    return flags


def _report(reason: str) -> None:
    tqdm.write(f"Skipped: {reason}", sys.stderr)


def _write_folder(flags: argparse.Namespace, labeller: "Labeller") -> int:
    from ovton_jax.preprocessing.preparation import prepare_folder

    done, skipped = prepare_folder(
        flags.photos,
        Path(flags.output),
        labeller,
        keep_labels=flags.keep_labels,
        scheme=flags.parse_labels,
        garment=[_KINDS[kind] for kind in flags.garment],
        overwrite=flags.overwrite,
    )
    for reason in skipped:
        _report(reason)
    print(f"Labelled {done} of {done + len(skipped)} photos in {flags.output}")
    return len(skipped)


def _write_set(flags: argparse.Namespace, labeller: "Labeller", hosts: Hosts) -> int:
    if not in_bucket(flags.output):  # a bucket may need the credentials that this check finds
        os.environ.setdefault("NO_GCE_CHECK", "true")
    from ovton_jax.preprocessing.set_preparation import SetPreparation

    output = as_path(flags.output)
    preparation = SetPreparation(flags.dataset, flags.layout, output, labeller, flags.parse_labels, flags.limit)
    if hosts.count > 1:
        with hosts.together():
            preparation.check_source()
        hosts.check_shared(output)
        with hosts.together():
            preparation.record_terms()
        with hosts.together():
            preparation.label_share(hosts.index, hosts.count)
    with hosts.together():
        tally = None if hosts.index else preparation.build(_report, hosts.count if hosts.count > 1 else 0)
    if tally is None:
        return 0
    done, splits = tally.records.total(), ", ".join(f"{count} {split}" for split, count in tally.records.items())
    print(f"Wrote {done} of {done + tally.skipped} photos to {flags.output}: {splits}")
    if tally.lacking:
        print(f"{tally.lacking} have only their own labels, since they show a crowd or nobody was found.")
    return tally.skipped


def main(arguments: Sequence[str] | None = None) -> int:
    flags = _parse(arguments)

    # Imported late, so that --help and wrong calls do not wait for JAX.
    from ovton_jax import runtime
    from ovton_jax.preprocessing.labelling import Labeller
    from ovton_jax.weights.exported import BUNDLED

    try:
        hosts = Hosts.join() if flags.distributed else Hosts()
        runtime.use_compile_cache()
        labeller = Labeller(flags.weights or BUNDLED, is_own_data=flags.own_data)
        skipped = _write_set(flags, labeller, hosts) if flags.dataset else _write_folder(flags, labeller)
    except TryOnError as error:
        return fail(error)
    return 1 if skipped else 0


if __name__ == "__main__":
    sys.exit(main())
