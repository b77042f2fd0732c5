"""Training photos: folders and drawings, split, mixed and shuffled with Grain."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grain
import numpy as np

from ovton_jax.data.garment_pairs import GarmentPair, PersonRecord, draw_pair
from ovton_jax.data.layout import PhotoFolder
from ovton_jax.data.records import RecordSet, is_record_set, splits_of
from ovton_jax.errors import InputError
from ovton_jax.io.files import as_path, in_bucket
from ovton_jax.io.images import PHOTO_SUFFIXES, read_image
from ovton_jax.labels import UNLABELLED, LabelledPhoto, Size, Tree

HELD_OUT_EVERY = 20
MakeExample = Callable[[Any, np.random.Generator], Tree]


@dataclass(frozen=True, kw_only=True)
class Source:
    """One entry of `config.data.sources`.

    `kind` is "folder" (what `prepare` writes), "nobody" (any photos without a person, at any depth), "drawn_people" or
    "drawn_flats"; or for `GarmentPair`s, "pairs" or "drawn_pairs".

    `count` is how many drawings to make, or how many photos to use (0 for all). With `views`, each
    record has that many fixed augmentations, so that its frozen features can be cached; with 0, each is new.
    `wearing` narrows a folder to people in the named categories.
    """

    kind: str = "folder"
    folder: str = ""
    weight: float = 1.0
    count: int = 0
    views: int = 0
    wearing: tuple[str, ...] = ()
    split: str = "train"


class PairedPeople:
    """Each person of `people`, as a `GarmentPair` where the set has the product image. `only_pairs` omits the rest."""

    def __init__(self, people: PhotoFolder | RecordSet, *, only_pairs: bool) -> None:
        self._people = people
        self._indices = np.flatnonzero([not only_pairs or people.has_product(index) for index in range(len(people))])

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, position: int) -> PersonRecord:
        index = int(self._indices[position])
        person = self._people[index]
        if not self._people.has_product(index):
            return person
        return GarmentPair(person=person, product=self._people.read_product(index))


def _photo_of_nobody(path: Path) -> LabelledPhoto:
    image, _ = read_image(path)
    size = image.shape[:2]
    return LabelledPhoto(image=image, parse=np.full(size, UNLABELLED, np.uint8), body=np.zeros(size, np.uint8))


def prepared_photos(
    folder: Path, split: str, needs: Sequence[str] = (), wearing: Sequence[str] = ()
) -> RecordSet | PhotoFolder:
    """The photos that `prepare` wrote, as records or in the plain layout, which has no splits.

    The need "person" leaves out product shots, which have no joints.
    """
    has_joints = is_record_set(folder) or (folder / "joints.json").exists()
    needs = ["joints" if need == "person" else need for need in needs if need != "person" or has_joints]
    splits = splits_of(folder)
    if not is_record_set(folder):
        if in_bucket(folder):
            raise InputError(f"{folder} holds no records: `python -m ovton_jax.prepare --dataset` writes them.")
        return PhotoFolder(folder, needs, wearing)
    if split not in splits:
        raise InputError(f"{folder} has no {split} split: to train on another, pass --config.data.split={splits[0]}.")
    return RecordSet(folder, split, needs, wearing)


def open_source(
    source: Source, root: str, size: Size, needs: Sequence[str], *, with_products: bool = False
) -> grain.MapDataset:
    """The source's `LabelledPhoto`s. Photos that lack a label in `needs` are left out.

    `with_products` gives a `GarmentPair` instead for each person whose top's product image is known.
    """
    folder = as_path(root) / source.folder
    match source.kind:
        case "folder" | "pairs":
            people, only_pairs = prepared_photos(folder, source.split, needs, source.wearing), source.kind == "pairs"
            paired = PairedPeople(people, only_pairs=only_pairs) if with_products or only_pairs else people
            if only_pairs and len(paired) < 2:
                raise InputError(f"{folder} needs at least two labelled people with the product image of their top.")
            photos = grain.MapDataset.source(paired)
        case "drawn_people" if with_products:
            photos = grain.MapDataset.range(source.count).map(partial(draw_pair, size=size, full_length=None))
        case "drawn_pairs":
            photos = grain.MapDataset.range(source.count).map(partial(draw_pair, size=size))
        case "nobody":
            paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in PHOTO_SUFFIXES)
            photos = grain.MapDataset.source(paths).map(_photo_of_nobody)
        case "drawn_people" | "drawn_flats":
            from ovton_jax.data.drawn.scenes import draw_flat, draw_person

            draw = draw_person if source.kind == "drawn_people" else draw_flat
            photos = grain.MapDataset.range(source.count).map(partial(draw, size=size))
        case other:
            kinds = "folder, pairs, nobody, drawn_people, drawn_flats or drawn_pairs"
            raise InputError(f"A source's kind must be {kinds}, not {other}.")
    if len(photos) < 2:
        wanted = f" with these labels: {', '.join(needs)}" if needs else ""
        remedy = "without UV, pass --config.model.uv=False" if "uv" in needs else "`ovton_jax.prepare` labels photos"
        raise InputError(f"{folder} needs at least two photos{wanted}; {remedy}.")
    return photos[: source.count or None]


def cache_records(records: grain.MapDataset) -> grain.MapDataset:
    """Decodes each record once in each process."""
    decoded: dict[int, Any] = {}

    def get_record(index: int) -> Any:
        if index not in decoded:
            decoded[index] = records[index]
        return decoded[index]

    return grain.MapDataset.range(len(records)).map(get_record)


def mixed_examples(
    sources: Mapping[str, tuple[Source, grain.MapDataset]], make: MakeExample, *, train: bool, seed: int
) -> grain.MapDataset:
    """Endless examples made from the sources' records: from every 20th record, or for training, from the others."""
    datasets = [_examples(name, source, records, make, train, seed) for name, (source, records) in sources.items()]
    return grain.MapDataset.mix(datasets, [source.weight for source, _ in sources.values()])


def count_held_out(record_count: int) -> int:
    return -(-record_count // HELD_OUT_EVERY)


def scoring_examples(records: grain.MapDataset, make: MakeExample) -> grain.MapDataset:
    """One fixed example of each record, shuffled so that the first few stand for all."""
    return records.shuffle(0).random_map(make, seed=0)


def _examples(
    name: str, source: Source, records: grain.MapDataset, make: MakeExample, train: bool, seed: int
) -> grain.MapDataset:
    held_out = count_held_out(len(records))
    views = source.views if train and source.views else 1
    name_seed = zlib.crc32(name.encode())

    def example(key: int, fresh: np.random.Generator) -> Tree:
        # Arithmetic, since a list of indices would grow with the set.
        rank, view = divmod(key, views)
        index = rank + rank // (HELD_OUT_EVERY - 1) + 1 if train else rank * HELD_OUT_EVERY
        fixed = source.views or not train
        return make(records[index], np.random.default_rng([name_seed, index, view]) if fixed else fresh)

    keys = grain.MapDataset.range((len(records) - held_out if train else held_out) * views)
    keys = keys.shuffle((seed + name_seed) % 2**31 if train else 0)
    return keys.repeat().random_map(example, seed=(seed + name_seed + 1) % 2**31)
