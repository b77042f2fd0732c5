"""The files that one try-on writes."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from ovton_jax.batch.jobs import Dressed
from ovton_jax.errors import OverwriteError
from ovton_jax.io.label_maps import PARSE_PALETTE
from ovton_jax.io.result_writer import ResultWriter

EXTRA_KINDS = ("debug", "mask", "parse")


@dataclass(frozen=True)
class OutputFiles:
    """`kinds` are the `EXTRA_KINDS` to write beside `image`."""

    image: Path
    kinds: tuple[str, ...] = ()

    def get_extra_path(self, kind: str) -> Path:
        return self.image.with_suffix(f".{kind}.png")

    @property
    def paths(self) -> list[Path]:
        return [self.image, *map(self.get_extra_path, self.kinds)]

    def without_input_maps(self, writer: ResultWriter) -> "OutputFiles":
        """A map that was edited in place and given back is left as it is."""
        given = [kind for kind in self.kinds if kind != "debug" and self.get_extra_path(kind) in writer.input_files]
        return replace(self, kinds=tuple(kind for kind in self.kinds if kind not in given))

    def check_paths(self, writer: ResultWriter) -> None:
        for path in self.paths:
            writer.check_path(path)

    def write_result(self, writer: ResultWriter, result: Dressed) -> None:
        """Writes no file if one of them may not be replaced."""
        if self.kinds:
            self.check_paths(writer)
        for kind in self.kinds:
            pixels = result.sheet() if kind == "debug" else np.asarray(getattr(result, kind))
            writer.write_image(self.get_extra_path(kind), pixels, PARSE_PALETTE if kind == "parse" else None)
        writer.write_image(self.image, result.pixels)

    def write_numbered_result(self, writer: ResultWriter, result: Dressed) -> Path:
        """Writes to the first of `image`, `<stem>-2`, `<stem>-3`... that is unused or the job's own, and returns it."""
        numbers, files = count(2), self
        while True:
            try:
                writer.check_path(files.image)  # before the time to encode is spent
                files.without_input_maps(writer).write_result(writer, result)
            except OverwriteError:
                files = replace(self, image=self.image.with_stem(f"{self.image.stem}-{next(numbers)}"))
            else:
                return files.image
