"""The bundled appearance weights and the real VGG-16, on tops as `--method oviton --refine` meets them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import jax
import numpy as np

from benchmarks.cases.paper import drawn_people
from benchmarks.contender import Case
from ovton_jax import runtime
from ovton_jax.conditioning.outfit import plan_outfit
from ovton_jax.data.regions import interior
from ovton_jax.errors import InputError
from ovton_jax.io.images import read_image
from ovton_jax.labels import PAINTED, SHORT_SLEEVE_TOP, Parse, Picture, Tree
from ovton_jax.perception.garment import analyze_garment
from ovton_jax.perception.person import Framing, analyze_person
from ovton_jax.perception.person_reader import PersonReader
from ovton_jax.perception.products import GarmentReader
from ovton_jax.pipelines.appearance import AppearanceStage
from ovton_jax.pipelines.online import Pair
from ovton_jax.pipelines.oviton import OViton
from ovton_jax.weights.exported import BUNDLED, load_network

_GARMENTS = 3
_PATTERNED = 35  # the least deviation of a top's colours, in levels of 255


def _in_patterned_tops() -> Iterator[Picture]:
    for person in drawn_people(SHORT_SLEEVE_TOP):
        assert person.parse is not None
        if person.image[(person.parse == Parse.TOP) & interior(person.parse, 4)].std(0).mean() > _PATTERNED:
            yield person.image


def _pairs(stage: AppearanceStage, pictures: Iterator[Picture]) -> Iterator[Pair]:
    """Each person gets the next one's top."""
    people, garments, oviton = PersonReader(BUNDLED), GarmentReader(BUNDLED), OViton(BUNDLED)
    for person, top in pairwise(pictures):
        if not (reading := people.read(person)).shows_a_person():
            continue
        try:
            wearer = analyze_person(people.closer(reading, reading.padded_figure_box()), Framing.FIGURE)
            slots = {"top": analyze_garment("top", None, people.read(top), None, "the photo", people, garments)}
            outfit = plan_outfit(wearer, slots)
            layout = oviton.predict_layout(wearer, outfit, slots)
            codes, generated = oviton.generate_image(wearer, outfit, layout, slots)
        except InputError:
            continue
        yield stage.pair(replace(wearer, image=generated, parse=layout), codes, slots["top"])[0]


def lite_constants(fields: Tree, size: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The classes that the lite generator paints, and the noise that it draws without a key, coarsest first."""
    constants = {"painted": np.isin(np.arange(len(Parse)), PAINTED).astype(np.float32)}
    for level in reversed(range(len(fields["widths"]) - 1)):
        shape = (1, *(side // fields["cell"] // 2 ** (level + 1) for side in size), fields["noise"])
        constants[f"noise{level}"] = np.array(jax.random.normal(jax.random.fold_in(jax.random.key(0), level), shape))
    return constants


def online_total(tiny: bool, photos: Path | None = None) -> Case:
    """`tiny` takes one garment, and few steps."""
    runtime.use_compile_cache()  # nothing in this process is timed
    stage, exported = AppearanceStage(BUNDLED), load_network(BUNDLED, "oviton_appearance")
    pictures = (read_image(path)[0] for path in sorted(photos.glob("**/image/*"))) if photos else _in_patterned_tops()
    pairs = jax.device_get(list(islice(_pairs(stage, pictures), 1 if tiny else _GARMENTS)))
    if not pairs:
        raise InputError(f"No two photos in {photos} show a person and a top.")
    config = {"model": exported.fields, **exported.settings}
    config["perceptual"]["weights"] = tuple(config["perceptual"]["weights"])
    if tiny:
        config["online"]["max_steps"] = 12
    network = {"params": {part: exported.variables["params"][part] for part in ("generator", "discriminator")}}
    return Case(
        config=config,
        weights={"network": network, "vgg": jax.device_get(stage.online[2])},
        inputs={"pairs": [pair._asdict() | lite_constants(exported.fields, pair.masks.shape[1:]) for pair in pairs]},
        notes={"garments": len(pairs), "photos": "real" if photos else "drawn"},
    )
