"""Keeps each photo's labels until its set is built, and for the next run."""

import hashlib
import io
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ovton_jax.data import records
from ovton_jax.data.layout import outermost_top
from ovton_jax.data.sets.layouts import get_product_stem
from ovton_jax.errors import InputError
from ovton_jax.io.files import digest_of, in_bucket
from ovton_jax.io.image_writing import encode_png
from ovton_jax.io.images import JPEG_SUFFIXES, read_image
from ovton_jax.io.locking import lock_directory
from ovton_jax.io.metadata import read_stripped_jpeg
from ovton_jax.labels import LabelledPhoto
from ovton_jax.runtime import cache_folder

DATABASE_NAME = "labels.sqlite"
_SCHEMA = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS labelled (
        split, name, stamp, traits, {", ".join(records.LABELS)}, image, PRIMARY KEY (split, name)
    );
    CREATE TEMP TABLE kept (split, name, path, digest, size, PRIMARY KEY (split, name));
"""
_KEPT = "FROM kept JOIN labelled USING (split, name)"


def _upright_file(path: Path) -> bytes:
    """The image without metadata. A lossy file is never stored as PNG, which would be several times larger."""
    picture = read_image(path)[0]
    if jpeg := read_stripped_jpeg(path, picture):
        return jpeg
    if path.suffix.lower() not in (*JPEG_SUFFIXES, ".webp", ".avif"):
        return encode_png(picture)
    Image.fromarray(picture).save(encoded := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return encoded.getvalue()


class Staging:
    """A SQLite file, which a kill cannot tear. A stamp stands for all that a photo's labels were made from.

    Labels outlive the run. Which photos are in the set is decided anew by each run, through `keep`.
    """

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._run = folder, database.execute

    def has(self, split: str, name: str, stamp: str) -> bool:
        query = "SELECT 1 FROM labelled WHERE split = ? AND name = ? AND stamp = ?"
        return self._run(query, (split, os.fsencode(name), stamp)).fetchone() is not None

    def put(self, split: str, name: str, stamp: str, photo: LabelledPhoto, *, with_image: bool = False) -> None:
        labels, top = records.encode_labels(photo).values(), outermost_top(photo.garments)
        traits = bytes([*map(bool, labels), top.id if top else 0])
        row = (split, os.fsencode(name), stamp, traits, *labels, encode_png(photo.image) if with_image else b"")
        self._run(f"REPLACE INTO labelled VALUES ({', '.join('?' * len(row))})", row)

    def merge_labels(self, database_path: Path) -> None:
        """Takes the labels of another staging's database."""
        self._run("ATTACH ? AS other", (os.fspath(database_path),))
        self._run("REPLACE INTO main.labelled SELECT * FROM other.labelled")
        self._run("DETACH other")

    def keep(self, split: str, name: str, path: Path | None = None, digest: str = "") -> bool:
        """Puts the photo in the set, to be read from `path`, unless it has no label at all."""
        key = (split, os.fsencode(name))
        sizes = " + ".join(f"length({column})" for column in (*records.LABELS, "image"))
        [size] = self._run(f"SELECT {sizes} FROM labelled WHERE split = ? AND name = ?", key).fetchone()
        if size:
            source = (os.fsencode(path), digest, size + path.stat().st_size) if path else (None, None, size)
            self._run("INSERT INTO kept VALUES (?, ?, ?, ?, ?)", (*key, *source))
        return size > 0

    def stamp(self) -> str:
        """Stands for the whole set."""
        digest = hashlib.sha256(b"pairs, without metadata")  # so that builds of 0.4.0 do not match
        for row in self._run(f"SELECT split, name, stamp {_KEPT} ORDER BY split, name"):
            digest.update(repr(row).encode())
        return digest.hexdigest()[:16]

    def shards(self, most_bytes: int) -> dict[str, list[tuple[bytes, int]]]:
        """For each split, the first name and the length of each shard."""
        shards: dict[str, list[tuple[bytes, int]]] = {}
        room = 0
        for split, name, size in self._run("SELECT split, name, size FROM kept ORDER BY split, name"):
            if split not in shards or size > room:
                shards.setdefault(split, []).append((name, 0))
                room = most_bytes
            first, length = shards[split][-1]
            shards[split][-1], room = (first, length + 1), room - size
        return shards

    def examples(self, split: str, first: bytes, length: int) -> Iterator[tuple[bytes, dict[str, Any]]]:
        columns = f"name, path, digest, image, {', '.join(records.LABELS)}"
        query = f"SELECT {columns} {_KEPT} WHERE split = ? AND name >= ? ORDER BY name LIMIT ?"
        for name, source, digest, image, *labels in self._run(query, (split, first, length)):
            if source:
                image = _upright_file(path := Path(os.fsdecode(source)))
                if digest_of(path) != digest:
                    raise InputError(f"{path} changed while the set was being prepared: run the command again.")
            yield name, records.to_example(name, image, dict(zip(records.LABELS, labels, strict=True)))

    def samples(self, split: str) -> list[str]:
        query = f"SELECT name {_KEPT} WHERE split = ? ORDER BY stamp LIMIT 20"
        return [os.fsdecode(name) for (name,) in self._run(query, (split,))]

    def lacking(self) -> int:
        """How many kept photos lack a parse, a body map or landmarks."""
        return self._run(f"SELECT count(*) {_KEPT} WHERE x'' IN (parse, body, garments)").fetchone()[0]

    def index(self, split: str) -> np.ndarray:
        """A row of `records.INDEX_COLUMNS` for each record."""
        rows = self._run(f"SELECT traits {_KEPT} WHERE split = ? ORDER BY name", (split,))
        return np.fromiter((tuple(traits) for (traits,) in rows), (np.uint8, len(records.INDEX_COLUMNS)))

    def find_product_rows(self, split: str) -> np.ndarray:
        """For each record, the row of the labelled product image of the top that it shows, or -1."""
        rows = self._run(f"SELECT name, parse != x'' {_KEPT} WHERE split = ? ORDER BY name", (split,))
        stems = [(os.fsdecode(name).rpartition(".")[0], has_parse) for name, has_parse in rows]
        row_by_stem = {stem: row for row, (stem, has_parse) in enumerate(stems) if has_parse and stem}
        return np.array([row_by_stem.get(get_product_stem(stem), -1) for stem, _ in stems], np.int32)


@contextmanager
def open_staging(output: Path) -> Iterator[Staging]:
    """The staging of the set at `output`: inside it, or for a bucket in the user's cache. One run holds it."""
    folder = output / records.STAGING
    if in_bucket(output):
        folder = cache_folder() / "sets" / hashlib.sha256(os.fsencode(output)).hexdigest()[:16]
    with lock_directory(folder if in_bucket(output) else output):
        try:
            folder.mkdir(exist_ok=True)
            with closing(_open_database(folder / DATABASE_NAME)) as database:
                yield Staging(folder, database)
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot keep labels in {folder}: {error}.") from error
        except OSError as error:
            raise InputError(f"Cannot write {output}: {error}.") from error


def _open_database(path: Path) -> sqlite3.Connection:
    """Replaces a damaged database with an empty one, since every label in it can be computed again."""
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        database.executescript(_SCHEMA)
        if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
            return database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            database.close()
            raise
    database.close()
    for suffix in ("-wal", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    database.executescript(_SCHEMA)
    return database
