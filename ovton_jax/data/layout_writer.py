"""Adds labelled images to a directory in the plain layout, without metadata and without destroying other files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ovton_jax.data import layout
from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically
from ovton_jax.io.image_writing import encode_png
from ovton_jax.io.images import read_image
from ovton_jax.io.metadata import read_stripped_jpeg
from ovton_jax.labels import LabelledPhoto, Picture


class PlainLayoutWriter:
    """The caller holds the lock of `directory`. Threads may share a writer if each handles other stems."""

    def __init__(self, directory: Path, *, inputs: Iterable[Path], overwrite: bool) -> None:
        """No file in `inputs` is replaced, even with `overwrite`."""
        self._directory, self._overwrite = directory, overwrite
        self._inputs = {path.resolve() for path in inputs}
        self._stored_joints = layout.read_joints(directory)
        self._may_write_joints = overwrite or not layout.has_foreign_joints(directory)
        self._new_joints: dict[str, np.ndarray | None] = {}
        self._replaced_stems: set[str] = set()
        self._stored_images: dict[str, list[Path]] = {}
        for path in layout.list_photos(directory / "image") if (directory / "image").is_dir() else ():
            self._stored_images.setdefault(path.stem.casefold(), []).append(path)

    def read_stored_labels(self, source: Path, image: Picture) -> LabelledPhoto:
        """`image` with its labels in the directory. Raises InputError if another image there has `source`'s stem."""
        for path in self._stored_images.get(source.stem.casefold(), ()):
            if not _is_same_image(path, image):
                if not self._overwrite or path.resolve() in self._inputs:
                    raise InputError(
                        f"{path} is a different photo from {source}: rename one, choose another output directory, "
                        "or pass --overwrite."
                    )
                self._replaced_stems.add(source.stem)
                return LabelledPhoto(image=image)
        return layout.with_labels(image, self._directory, source.stem, self._stored_joints.get(source.stem))

    def write_image_and_labels(self, source: Path, labelled: LabelledPhoto) -> None:
        """Follows `read_stored_labels`. Joints are buffered until `flush_joints`."""
        stem, is_replaced = source.stem, source.stem in self._replaced_stems
        has_new_joints = is_replaced or (labelled.joints is not None and stem not in self._stored_joints)
        if has_new_joints and not self._may_write_joints:
            raise InputError(
                f"{self._directory / 'joints.json'} was not written by prepare, and lacks {source}: choose another "
                "output directory, or pass --overwrite to add rows to it."
            )
        if is_replaced:  # before the image changes, so that an interrupted run leaves no mismatched labels
            for label in layout.LABEL_FILES:
                while path := layout.find_label(self._directory, label, stem):
                    path.unlink()
        self._write_image(source, labelled.image)
        layout.add_labels(self._directory, stem, labelled)
        if has_new_joints:
            self._new_joints[stem] = labelled.joints

    def flush_joints(self) -> None:
        if self._new_joints:
            layout.add_joints(self._directory, self._new_joints)

    def _write_image(self, source: Path, image: Picture) -> None:
        stored = self._stored_images.get(source.stem.casefold(), [])
        if stored and (not self._overwrite or any(path.resolve() in self._inputs for path in stored)):
            return
        jpeg = read_stripped_jpeg(source, image)
        target = self._directory / "image" / (source.name if jpeg else f"{source.stem}.png")
        write_atomically(target, jpeg or encode_png(image))
        for path in stored:
            if not path.samefile(target):
                path.unlink()


def _is_same_image(path: Path, image: Picture) -> bool:
    try:
        return np.array_equal(read_image(path)[0], image)
    except InputError:
        return False
