"""What a try-on returns."""

import os
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.geometry.frames import Frame
from ovton_jax.image.fields import brightest, dilated
from ovton_jax.image.sheets import contact_sheet
from ovton_jax.io.image_writing import FORMAT_SUFFIXES, SyntheticImage, encode_result
from ovton_jax.io.images import read_layers
from ovton_jax.io.label_maps import PARSE_PALETTE
from ovton_jax.io.result_writer import ResultWriter, TryOnIdentity
from ovton_jax.labels import Mask, Picture
from ovton_jax.perception.analyzer import FoundPerson
from ovton_jax.pipelines.stages import PipelineOutput
from ovton_jax.quality.assessment import Assessment, Assessor
from ovton_jax.rendering.transparency import restore_transparency

_PARSE_SIDE = 1024  # a parse map is computed at this size at most, which is still finer than the parser's cells


class Result:
    """A try-on, with what each stage made. It shows itself in a notebook."""

    def __init__(
        self,
        person: FoundPerson,
        output: PipelineOutput,
        allowed: Mask | None,
        assessor: Assessor,
        identity: TryOnIdentity,
        seconds_saved: float,
    ) -> None:
        """Only the pixels under `allowed` change. `seconds_saved` is the time that cached analyses had taken."""
        self._person, self._output, self._allowed, self._assessor = person, output, allowed, assessor
        self._assessment: Assessment | None = None
        self.identity, self.seconds_saved = identity, seconds_saved
        self.notes = [person.other_people] if person.other_people else []
        self.refinements = [{"garment": slot, **run.summary()} for slot, run in output.refinements.items()]
        self.loss_curves = {slot: run.losses for slot, run in output.refinements.items()}

        self._edits = [edit if allowed is None else edit.restrict_to(allowed) for edit in output.edits]
        self.picture: Picture = self._edits[-1].rendered.image  # on white, where the person's image is transparent
        self.pixels = self.picture  # RGBA, if the person's image has alpha
        if person.alpha is not None:
            source = np.dstack([read_layers(person.photo.source)[0], person.alpha])  # type: ignore[arg-type]
            self.pixels = restore_transparency(source, self.picture, self._edits, self._edit_mask)

    @cached_property
    def image(self) -> Image.Image:
        """Its `save` writes the synthetic mark."""
        return SyntheticImage.from_array(self.pixels)

    @cached_property
    def _edit_mask(self) -> Mask:
        """Closed, since a redrawn pixel can equal the old one by chance."""
        changed = brightest(cv2.absdiff(self.picture, self._person.reading.picture)) > 0
        radius = max(changed.shape) // 200 + 1
        mask = changed | dilated(dilated(changed, radius), -radius)
        return mask if self._allowed is None else mask & self._allowed

    @cached_property
    def mask(self) -> Image.Image:
        """White on the edited pixels. Outside them, `image` is the input, bit for bit."""
        return Image.fromarray(self._edit_mask * np.uint8(255))

    @cached_property
    def parse(self) -> Image.Image:
        """The parse map of the person's image that this try-on used: `Parse` ids, with LIP's palette."""
        reading = self._output.edits[0].person.reading
        labels = self._person.given_labels.parse
        if labels is None:
            labels = reading.through(Frame.shrunk(reading.picture.shape, _PARSE_SIDE)).parse
            labels = cv2.resize(labels, reading.picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        (image := Image.fromarray(labels)).putpalette(PARSE_PALETTE)
        return image

    def assess_quality(self) -> Assessment:
        """Runs on first use, since it takes one more pass of the backbone."""
        if self._assessment is None:
            self._assessment = self._assessor.assess_edits(self._edits, self._person.other_people)
        return self._assessment

    @property
    def quality(self) -> float:
        """From 0 to 1. A typical studio photo in its own top scores 0.5."""
        return self.assess_quality().quality

    @property
    def warnings(self) -> dict[str, str]:
        """A sentence for each likely fault, by its stable code."""
        return self.assess_quality().warnings

    def to_bytes(self, format: str = "png") -> bytes:
        """The image as a PNG, JPEG or WebP file, whose metadata says that it is synthetic."""
        if (suffix := FORMAT_SUFFIXES.get(str(format).lower())) is None:
            raise InputError(f"The format must be png, jpeg or webp, not {format!r}.", code=ErrorCode.INVALID_OPTION)
        return encode_result(f"result{suffix}", self.pixels)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes a PNG, JPEG or WebP file, whose metadata says that it is synthetic.

        Without `overwrite`, it replaces only an unedited result of the same inputs. It never replaces an input.
        """
        keys, input_paths = self.identity.job_keys, self.identity.input_paths
        writer = ResultWriter(keys, input_paths, overwrite=overwrite, overwrite_option="overwrite=True")
        writer.write_image(Path(path), self.pixels)

    @cached_property
    def stages(self) -> dict[str, Picture]:
        """A picture of each stage, in order."""
        stages = self._output.draw_stages(self.picture)
        return {name: picture.copy() for name, picture in stages.items()}  # some are cached

    def sheet(self) -> Picture:
        """The stages side by side."""
        return contact_sheet([list(self.stages.values())], 512, list(self.stages))

    def _repr_png_(self) -> bytes:
        return encode_result("notebook.png", Frame.shrunk(self.picture.shape, 1024).picture(self.picture))
