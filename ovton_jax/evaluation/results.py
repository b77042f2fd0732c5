"""Folders of results."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ovton_jax.data.layout import list_photos
from ovton_jax.data.sets.layouts import get_product_stem
from ovton_jax.errors import InputError, OverwriteError
from ovton_jax.io.locking import LOCK_NAME, lock_directory


def pictures_by_stem(folder: Path) -> dict[str, Path]:
    """Those in `folder`, or in its `image/`, without the sheets that `infer --debug` writes."""
    pictures: dict[str, Path] = {}
    for path in list_photos(folder / "image" if (folder / "image").is_dir() else folder):
        if not path.name.lower().endswith(".debug.png") and pictures.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {pictures[path.stem]} share a name: remove one.")
    if not pictures:
        raise InputError(f"{folder} holds no pictures.")
    return pictures


def key_by_person(results: Mapping[str, Path], people: Iterable[str]) -> dict[str, Path]:
    """Renames `infer --dataset`'s `<person>_<top>` to `<person>`, where that is the person's own top."""
    own_ids = {f"{name}_{Path(get_product_stem(f'image/{name}')).name}": name for name in people if name not in results}
    return {own_ids.get(name, name): path for name, path in results.items()}


@contextmanager
def claim_directory(directory: Path, *, overwrite: bool) -> Iterator[None]:
    """Locks `directory`, which must be empty without `overwrite`: another run's images would pass for this one's."""

    def check_empty() -> None:
        if not overwrite and directory.is_dir() and any(path.name != LOCK_NAME for path in directory.iterdir()):
            raise OverwriteError(f"{directory} is not an empty folder: choose a new one, or pass --overwrite.")

    check_empty()  # so that a refused directory gets no lock file
    with lock_directory(directory):
        check_empty()
        yield
