"""Turns a folder of photos into the plain training layout."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ovton_jax.data import layout
from ovton_jax.data.layout_writer import PlainLayoutWriter
from ovton_jax.data.sets import layouts
from ovton_jax.data.sets.entry import Entry
from ovton_jax.errors import InputError
from ovton_jax.inference.devices import map_in_threads
from ovton_jax.io.images import read_image
from ovton_jax.io.locking import lock_directory
from ovton_jax.labels import SKIRT, VEST, Category, LabelledPhoto, Picture
from ovton_jax.preprocessing.labelling import Labeller, from_top_mask


def prepare_folder(
    photos: Path,
    output: Path,
    labeller: Labeller,
    *,
    keep_labels: bool = False,
    scheme: str | None = None,
    garment: Sequence[Category] = (),
    overwrite: bool = False,
) -> tuple[int, list[str]]:
    """Labels the photos in `photos`, or in its `image/`. Returns how many it labelled, and why it skipped the others.

    No file in `output` is replaced, except that a joints.json written by this function gains rows, so a second run only
    does what is left. With `overwrite`, images are rewritten, a different image of the same stem is replaced together
    with its labels, and any joints.json gains rows. An input file is never replaced.
    With `keep_labels`, labels that `photos` holds in the plain layout are used too, and masks of tops in `mask/`.
    `scheme` names the ids of its parse maps, and `garment` says that each photo shows one of those, and nobody.
    """
    sources = list(layouts.photos(photos) if keep_labels else layouts.unlabelled(photos))
    if not sources:
        raise InputError(f"{photos} holds no photos.")
    with lock_directory(output):
        writer = PlainLayoutWriter(output, inputs=[entry.image for entry in sources], overwrite=overwrite)
        labeller.begin_set(photos, output, is_public=False)

        def prepare_entry(entry: Entry) -> str | None:
            """Returns the reason if the entry is skipped."""
            try:
                if entry.fault:
                    raise InputError(entry.fault)
                image, alpha = read_image(entry.image)
                stored = writer.read_stored_labels(entry.image, image)
                given, alpha = given_labels(replace(entry, scheme=scheme, garment=garment), image, alpha)
                labelled = labeller.complete(stored.filled_from(given), alpha, name=str(entry.image), garment=garment)
                if labelled is None:
                    raise InputError(f"{entry.image} shows neither a person nor a garment.")
                writer.write_image_and_labels(entry.image, labelled)
            except InputError as error:
                return str(error)
            return None

        try:
            with closing(map_in_threads(prepare_entry, sources)) as reasons:
                skipped = [reason for reason in tqdm(reasons, total=len(sources), unit="photo", disable=None) if reason]
        finally:
            writer.flush_joints()
    return len(sources) - len(skipped), skipped


def given_labels(entry: Entry, picture: Picture, alpha: np.ndarray | None) -> tuple[LabelledPhoto, np.ndarray | None]:
    """The entry's own labels, and its alpha. A top's mask gives all its labels; another garment's serves as alpha."""
    photo = entry.read(picture)
    if entry.mask is None:
        return photo, alpha
    mask = layout.read_mask(entry.mask, picture.shape[:2])
    if entry.garment and (VEST not in entry.garment or SKIRT in entry.garment):
        return photo, mask * np.uint8(255)
    return photo.filled_from(from_top_mask(picture, mask)), alpha
