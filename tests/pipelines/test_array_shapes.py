"""The records that pass between the stages have the shapes and dtypes that their annotations state."""

from dataclasses import fields

import numpy as np
import pytest
from jaxtyping import AbstractArray, jaxtyped

from ovton_jax.labels import SHORT_SLEEVE_TOP, SKIRT, TROUSERS
from ovton_jax.perception.garment import GarmentAnalysis
from ovton_jax.perception.person import PersonAnalysis
from ovton_jax.rendering.compositing import Layer, RenderedImage
from ovton_jax.warping.warped_garment import WarpedGarment, WarpedPiece
from tests.pipelines.drawings import BLUE, RED, person_in, shot

RECORDS = {PersonAnalysis, GarmentAnalysis, WarpedGarment, WarpedPiece, Layer, RenderedImage}


def check_arrays(record):
    with jaxtyped("context"):
        for field in fields(record):
            if isinstance(field.type, type) and issubclass(field.type, AbstractArray):
                assert isinstance(getattr(record, field.name), field.type), (type(record), field.name)


def test_every_record_of_an_outfit_matches_its_annotations(tryon, monkeypatch):
    created = []
    for record_class in RECORDS:

        def record_init(self, *arguments, initialize=record_class.__init__, **keywords):
            initialize(self, *arguments, **keywords)
            created.append(self)

        monkeypatch.setattr(record_class, "__init__", record_init)
    top = shot(SHORT_SLEEVE_TOP, RED)[1:]  # an image that no other test has put in the cache
    tryon(person_in(SHORT_SLEEVE_TOP, TROUSERS).image, top=top, bottom=shot(SKIRT, BLUE))
    assert set(map(type, created)) == RECORDS
    for record in created:
        check_arrays(record)


def test_mismatched_shapes_are_found():
    piece = WarpedPiece(texture=np.zeros((4, 4, 3), np.uint8), flow=np.zeros((2, 8, 6)), opacity=np.zeros((6, 8)))
    with pytest.raises(AssertionError, match="opacity"):
        check_arrays(piece)
