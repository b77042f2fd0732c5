"""Where each kind of data set keeps its photos and labels."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ovton_jax.data import layout
from ovton_jax.data.layout import find_file
from ovton_jax.data.sets.entry import Entry
from ovton_jax.errors import InputError
from ovton_jax.labels import CATEGORIES, LOWER_CLOTHES, UPPER_CLOTHES, Category, Parse

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_DEPTH = 3  # archives unpack into a folder or two of their own


def _categories(*labels: Parse) -> tuple[Category, ...]:
    return tuple(category for category in CATEGORIES if category.parse in labels)


_DRESSCODE = {
    "upper_body": _categories(Parse.TOP, Parse.COAT),
    "lower_body": _categories(*LOWER_CLOTHES),
    "dresses": _categories(Parse.DRESS),
}


def _photos_in(folder: Path, split: str, prefix: str) -> Iterator[tuple[str, Entry]]:
    """Each photo's stem and bare entry."""
    paths = layout.list_photos(folder) if folder.is_dir() else []
    stems = Counter(path.stem.casefold() for path in paths)
    for path in paths:
        clash = stems[path.stem.casefold()] > 1
        fault = f"{path} shares its name with another photo, and their labels would clash." if clash else ""
        yield path.stem, Entry(split=split, name=f"{prefix}{path.name}", image=path, fault=fault)


def _folders(root: Path, wanted: Callable[[Path], bool], depth: int = _DEPTH) -> list[Path]:
    """`root` if it is wanted, or else the wanted folders below it."""
    if wanted(root):
        return [root]
    below = sorted(path for path in root.iterdir() if not path.name.startswith((".", "__")) and path.is_dir())
    return [found for folder in below if depth for found in _folders(folder, wanted, depth - 1)]


def _split_of(folder: Path) -> str | None:
    return _SPLITS.get(folder.name.lower().removesuffix("_images").removesuffix("_segmentations"))


def _by_split(folders: list[Path], root: Path) -> dict[str, Path]:
    """A folder of any name is the training split if the user points at it."""
    splits: dict[str, Path] = {}
    for folder in folders:
        split = _split_of(folder) or ("train" if folder == root else None)
        if split is None:
            raise InputError(f"{folder} is not named train, validation or test: rename it, or give it as --dataset.")
        if splits.setdefault(split, folder) != folder:
            raise InputError(f"Both {splits[split]} and {folder} look like the {split} split: give --dataset one set.")
    return splits


def _splits(root: Path, *insides: str) -> dict[str, Path]:
    return _by_split(_folders(root, lambda folder: any((folder / name).is_dir() for name in insides)), root)


def unlabelled(root: Path) -> Iterator[Entry]:
    return (entry for _, entry in _photos_in(root / "image" if (root / "image").is_dir() else root, "train", ""))


def photos(root: Path) -> Iterator[Entry]:
    joints = layout.read_joints(root)
    for entry in unlabelled(root):
        stem = entry.image.stem
        parse, body, garments = (layout.find_label(root, label, stem) for label in ("parse", "body", "garments"))
        mask = find_file(root, [f"mask/{stem}.png"])
        yield replace(entry, parse=parse, body=body, garments=garments, joints=joints.get(stem), mask=mask)


def _try_on_set(root: Path, scheme: str, parses: str, bodies: str, poses: str) -> Iterator[Entry]:
    """The last three list the names that a label's folder goes by, the best first."""
    for split, folder in _splits(root, "image", "cloth").items():
        for stem, entry in _photos_in(folder / "image", split, "image/"):
            body_files = (f"{name}/{stem}.{suffix}" for name in bodies.split() for suffix in ("npy", "png", "jpg"))
            yield replace(
                entry,
                person=True,
                scheme=scheme,
                parse=find_file(folder, (f"{name}/{stem}.png" for name in parses.split())),
                body=find_file(folder, body_files),
                pose=find_file(folder, (f"{name}/{stem}_keypoints.json" for name in poses.split())),
            )
        for stem, entry in _photos_in(folder / "cloth", split, "cloth/"):
            mask = find_file(folder, (f"cloth-mask/{stem}.png", f"cloth-mask/{stem}.jpg"))
            yield replace(entry, garment=_categories(*UPPER_CLOTHES), mask=mask)


def get_product_stem(name: str) -> str:
    """From a person's entry name without its suffix to that of their top's product image, or "" if it has none."""
    directory, _, stem = name.partition("/")
    product_stem = f"{stem[:-2]}_1" if stem.endswith("_0") else stem  # VITON-HD gives both files one stem
    if directory == "image":
        return f"cloth/{product_stem}"
    return f"{directory}/{product_stem}" if directory == "upper_body" and product_stem != stem else ""


def dresscode(root: Path) -> Iterator[Entry]:
    for folder in _folders(root, lambda folder: (folder / "images").is_dir()):
        lists = {"train": "train_pairs.txt", "test": "test_pairs_paired.txt"}
        splits = {
            Path(word).stem: split
            for split, name in lists.items()
            for path in (folder.parent / name, folder / name)
            if path.exists()
            for word in path.read_text("utf-8-sig", "replace").split()
        }
        for stem, entry in _photos_in(folder / "images", "train", f"{folder.name}/"):
            item, _, kind = stem.rpartition("_")
            entry = replace(entry, split=splits.get(stem, "train"))
            if kind not in ("0", "1"):
                yield replace(entry, fault=f"{entry.image} is named neither ID_0, a person, nor ID_1, a garment.")
            elif splits and stem not in splits:
                yield replace(entry, fault=f"{entry.image} is in neither {' nor '.join(lists.values())}.")
            elif kind == "1":
                mask = find_file(folder, [f"masks/{stem}.png"])
                yield replace(entry, garment=_DRESSCODE.get(folder.name, CATEGORIES), mask=mask)
            else:
                yield replace(
                    entry,
                    person=True,
                    scheme="atr",
                    pose=find_file(folder, [f"keypoints/{item}_2.json"]),
                    parse=find_file(folder, [f"label_maps/{item}_4.png"]),
                    body=find_file(folder, [f"dense/{item}_5.png"]),
                    uv=find_file(folder, [f"dense/{item}_5_uv.npz"]),
                    rescale_body=True,
                )


def deepfashion2(root: Path) -> Iterator[Entry]:
    for split, folder in _splits(root, "image").items():
        for stem, entry in _photos_in(folder / "image", split, "image/"):
            yield replace(entry, garments=find_file(folder, [f"annos/{stem}.json"]))


def lip(root: Path) -> Iterator[Entry]:
    def named(suffix: str, top: Path) -> dict[str, Path]:
        # Testing_images/ only holds testing_images/.
        return _by_split(_folders(top, lambda at: at.name.endswith(suffix) and bool(layout.list_photos(at))), top)

    images = named("_images", root)
    # Given one split's photos, its maps lie beside it, or in the other archive's folder.
    tops = root.parents[:_DEPTH] if root in images.values() else [root]
    for split, folder in images.items():
        name = folder.name.replace("_images", "_segmentations")
        places = (name, f"TrainVal_parsing_annotations/{name}", f"{'TrainVal_parsing_annotations/' * 2}{name}")
        maps = next(filter(None, (find_file(top, places) for top in tops)), None)
        maps = maps or named("_segmentations", root).get(split)
        for stem, entry in _photos_in(folder, split, ""):
            yield replace(entry, person=True, scheme="lip", parse=maps and find_file(maps, [f"{stem}.png"]))


def cihp(root: Path) -> Iterator[Entry]:
    for split, folder in _splits(root, "Images").items():
        for stem, entry in _photos_in(folder / "Images", split, ""):
            yield replace(
                entry,
                person=True,
                crowded=True,
                scheme="cihp",
                parse=find_file(folder, (f"Category_ids/{stem}.png", f"Categories/{stem}.png")),
                people=find_file(folder, [f"Human_ids/{stem}.png"]),
            )


LAYOUTS: Mapping[str, Callable[[Path], Iterator[Entry]]] = {
    "photos": photos,
    "viton-hd": partial(
        _try_on_set,
        scheme="cihp",
        parses="image-parse-v3 image-parse",
        bodies="image-densepose",
        poses="openpose_json openpose-json",
    ),
    "viton": partial(
        _try_on_set, scheme="cp-vton-plus", parses="image-parse-new image-parse", bodies="densepose", poses="pose"
    ),
    "dresscode": dresscode,
    "deepfashion2": deepfashion2,
    "lip": lip,
    "cihp": cihp,
}


def entries(root: Path, layout_name: str, scheme: str | None = None) -> Iterator[Entry]:
    """The photos at or below `root`. `scheme` replaces the layout's own for parse maps."""
    try:
        for entry in LAYOUTS[layout_name](Path(os.path.abspath(root))):  # noqa: PTH100 - a link keeps its own name
            yield replace(entry, scheme=scheme or entry.scheme)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {(error.strerror or str(error)).lower()}.") from error
