"""Writes the sheets on which the model card counts faults. No network was trained on their photos."""

import argparse
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from ovton_jax import TryOn, TryOnError, runtime
from ovton_jax.data.layout import PhotoFolder
from ovton_jax.data.sources import HELD_OUT_EVERY
from ovton_jax.image.sheets import contact_sheet
from ovton_jax.io.image_writing import write_image
from ovton_jax.io.images import read_image
from ovton_jax.labels import LOWER_CLOTHES, Parse, Picture, mask_of

Case = tuple[Path, dict[str, Path]]
_WORN = {"top": (Parse.TOP,), "bottom": LOWER_CLOTHES, "jacket": (Parse.COAT,)}
_FLAT_SLOTS = {"dress": "dress", "outwear": "jacket", "pants": "bottom", "shorts": "bottom", "skirt": "bottom"}
_HEIGHT, _ROWS, _ABREAST = 500, 2, 3


def studio(data: Path, rng: np.random.Generator) -> Iterator[Case]:
    people, tops = (sorted((data / "check/viton-hd/test" / name).iterdir()) for name in ("image", "cloth"))
    for person, top in zip(rng.permutation(people)[:30], cycle(rng.permutation(tops))):
        yield person, {"top": top if top.stem != person.stem else tops[tops.index(top) - 1]}


def street(data: Path, rng: np.random.Generator) -> Iterator[Case]:
    """Everyone gets a top and a bottom, and every fourth a jacket too."""
    folder = data / "check/street"
    paths, parses = sorted((folder / "image").iterdir()), [photo.parse for photo in PhotoFolder(folder, ("parse",))]
    for count, index in enumerate(rng.permutation(len(paths))[:20]):
        others = [(paths[other], parses[other]) for other in rng.permutation(len(paths)) if other != index]
        outfit = {
            slot: next(path for path, parse in others[place::3] if mask_of(parse, labels).sum() > 3500)
            for place, (slot, labels) in enumerate(list(_WORN.items())[: 2 + (count % 4 == 3)])
        }
        yield paths[index], outfit


def flatlay(data: Path, rng: np.random.Generator) -> Iterator[Case]:
    """Tops go on studio photos, and the rest on street photos."""
    garments = sorted((data / "flatlay").rglob("*.jpg"))[::HELD_OUT_EVERY]
    for garment in rng.permutation(garments)[:20]:
        slot = _FLAT_SLOTS.get(garment.parent.name, "top")
        people = data / "check" / ("viton-hd/test/image" if slot == "top" else "street/image")
        yield rng.choice(sorted(people.iterdir())), {slot: garment}


def dressed(tryon: TryOn, person: Path, outfit: dict[str, Path]) -> Picture:
    """The photos in a column, and the result."""
    photos = [read_image(path)[0] for path in (person, *outfit.values())]
    try:
        result = tryon(person, **outfit).picture
    except TryOnError as error:
        print(error)
        result = np.full_like(photos[0], 255)
    return contact_sheet([[contact_sheet([[photo] for photo in photos], _HEIGHT // 2), result]], _HEIGHT)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fault_sheets", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DIR", help="holds check/ and flatlay/")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights")
    flags = parser.parse_args()
    runtime.use_compile_cache()
    tryon = TryOn.load(flags.weights)
    for cases in (studio, street, flatlay):
        tiles = [dressed(tryon, *case) for case in cases(flags.data, np.random.default_rng(flags.seed))]
        rows = [tiles[start : start + _ABREAST] for start in range(0, len(tiles), _ABREAST)]
        for page, start in enumerate(range(0, len(rows), _ROWS), 1):
            sheet = contact_sheet(rows[start : start + _ROWS], _HEIGHT)
            write_image(flags.output / f"{cases.__name__}-{page}.png", sheet)


if __name__ == "__main__":
    main()
