"""The Python API."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import jax

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP
from ovton_jax.controls import NOTHING_TO_REFINE, Controls, check_outfit, is_keep, is_none
from ovton_jax.errors import ErrorCode, InputError, TryOnError, attribute_errors
from ovton_jax.inference.cache import LruCache
from ovton_jax.inference.devices import cached_per_device, map_over_devices
from ovton_jax.io.person_maps import read_edit_mask
from ovton_jax.io.result_writer import TryOnIdentity
from ovton_jax.io.sources import ImageLike, buffer_source
from ovton_jax.labels import SLOTS, LabelledPhoto
from ovton_jax.perception.analyzer import Analyzer, FoundPerson
from ovton_jax.perception.person import Framing
from ovton_jax.pipelines.auto import AutoPipeline
from ovton_jax.pipelines.kpvton import KpVton
from ovton_jax.pipelines.oviton import OViton
from ovton_jax.pipelines.result import Result
from ovton_jax.pipelines.stages import PipelineOutput
from ovton_jax.quality.assessment import Assessor
from ovton_jax.terms import Terms, combine_terms
from ovton_jax.weights.exported import BUNDLED, find_renderer, read_terms

_MEMORY_MB = 640  # for each device: a rail of garments, and the people who are trying them on


class TryOn:
    """Dresses people. Load it once and call it often, from any thread.

    A method's first call loads and compiles its networks. What a call finds out about a person or a garment is
    remembered by the photo's content.
    """

    def __init__(self, weights: str, memory_mb: float | None = None) -> None:
        megabytes = _MEMORY_MB * jax.local_device_count() if memory_mb is None else memory_mb
        self._weights = weights
        self._cache = LruCache(max(round(megabytes * 2**20), 0))
        self._analyzer = Analyzer(weights, self._cache)
        self._assessor = Assessor(weights, self._cache, self._analyzer.compute_features)
        self._kpvton = cached_per_device(partial(KpVton, weights, self._cache))
        self._oviton = cached_per_device(partial(OViton, weights))
        self._auto = cached_per_device(partial(AutoPipeline, weights, self._cache, self._kpvton, self._oviton))

    @classmethod
    def load(cls, weights: str | os.PathLike | None = None, *, memory_mb: float | None = None) -> "TryOn":
        """`weights` is a folder of exported networks or a model hub name. The default is the bundled weights.

        `memory_mb` bounds what is remembered about people and garments. The default is 640 for each device.
        """
        return cls(BUNDLED if weights is None else os.fspath(weights), memory_mb)

    @cached_property
    def terms(self) -> Terms:
        """Of the weights: the most restrictive that any of their networks gives, or the renderer that they borrow."""
        return combine_terms(map(read_terms, (self._weights, find_renderer(self._weights) or self._weights)))

    def __call__(
        self,
        person: ImageLike | LabelledPhoto,
        *,
        top: ImageLike | None = None,
        bottom: ImageLike | None = None,
        dress: ImageLike | None = None,
        jacket: ImageLike | None = None,
        hat: ImageLike | None = None,
        method: str = "auto",
        refine: bool | str = False,
        tuck: bool | str = "auto",
        top_type: str | None = None,
        bottom_type: str | None = None,
        dress_type: str | None = None,
        mask: ImageLike | None = None,
        parse: ImageLike | None = None,
    ) -> Result:
        """Puts the garments on `person`. Each image is a path, bytes, an open file, a PIL image or an array.

        In place of a garment, "keep" leaves the person's own, and "none" takes a jacket or a hat off.
        `refine` is O-VITON's online optimisation: "fast", "paper", or True for the one that suits the weights.
        `tuck` is "auto", "yes" or "no". The types are those of `controls.GARMENT_TYPES`.
        Only the white part of `mask` may change. `parse` replaces the predicted parse map, as do a `LabelledPhoto`'s
        own labels. Raises `TryOnError` for an unusable image or option.
        """
        types = {"top_type": top_type, "bottom_type": bottom_type, "dress_type": dress_type}
        controls = Controls.parse_values({"method": method, "refine": refine, "tuck": tuck, **types})
        slots = zip(SLOTS, (top, bottom, dress, jacket, hat), strict=True)
        outfit = {slot: source for slot, source in slots if source is not None}
        check_outfit(outfit, controls.method)
        outfit = {slot: _buffer_input(slot, source) for slot, source in outfit.items() if not is_keep(source)}
        person, mask, parse = map(_buffer_input, ("person", "mask", "parse"), (person, mask, parse))

        with self._cache.record_usage() as usage:
            found = self._analyzer.find_person(person, parse)
            allowed = None if mask is None else read_edit_mask(mask, found.reading.picture.shape[:2])
            output = self._dress_person(found, outfit, controls)
        identity = TryOnIdentity.from_inputs({"person": person, **outfit}, (mask, parse))
        result = Result(found, output, allowed, self._assessor, identity, usage.seconds_saved)
        if controls.refine_mode and controls.method == "auto" and not result.refinements:
            result.notes.append(NOTHING_TO_REFINE)
        return result

    def run_batch(self, requests: Iterable[Mapping[str, Any]]) -> Iterator[Result | TryOnError]:
        """Runs each request, a mapping of this object's call arguments, on all local devices.

        Yields, in order, each one's result or the error that refused it. It runs only a few ahead of its consumer.
        """
        return map_over_devices(self._run_request, requests, ahead=2)

    def warm_up(self, method: str = "auto") -> None:
        """Loads and compiles the networks of `method` on every device, so that the first request does not wait."""
        outfits = [{"top": EXAMPLE_TOP}, *([{"jacket": EXAMPLE_TOP}] if method == "auto" else [])]
        Controls.parse_values({"method": method})
        for device in jax.local_devices():
            # Each device has to run the analyses itself, and the example should not occupy the cache.
            with jax.default_device(device), self._cache.bypass_entries():
                for outfit in outfits:
                    with suppress(InputError):  # a user's weights may find nobody in the drawn example
                        self(EXAMPLE_PERSON, method=method, **outfit).assess_quality()  # type: ignore[arg-type]

    def _run_request(self, request: Mapping[str, Any]) -> Result | TryOnError:
        try:
            inspect.signature(self.__call__).bind(**request)
        except TypeError as error:
            return InputError(f"The request is not valid: {error}.", code=ErrorCode.INVALID_OPTION)
        try:
            (result := self(**request)).assess_quality()  # here, so that it runs on this thread's device
        except TryOnError as error:
            return error
        return result

    def _dress_person(self, person: FoundPerson, outfit: Mapping[str, ImageLike], controls: Controls) -> PipelineOutput:
        analyze_person = partial(self._analyzer.analyze_person, person)
        garments = {
            slot: None if is_none(source) else self._analyzer.analyze_garment(source, slot, controls.get_category(slot))
            for slot, source in outfit.items()
        }
        if controls.method == "oviton":
            return self._oviton()(analyze_person(Framing.FIGURE), garments, controls.refine_mode)
        if controls.method == "kpvton" and (top := garments["top"]):
            return self._kpvton()(analyze_person(Framing.UPPER_BODY), top)
        return self._auto()(analyze_person, garments, controls, wears_jacket=person.reading.shows_jacket_over_top())


def _buffer_input(slot: str, source: Any) -> Any:
    default_names = {"person": "the photo", "mask": "the mask", "parse": "the parse"}
    with attribute_errors(slot):
        return buffer_source(source, default_names.get(slot, f"the {slot} photo"))
