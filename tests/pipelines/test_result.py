import io
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from ovton_jax import Result, TryOn, TryOnError
from ovton_jax.io.images import read_image
from ovton_jax.io.result_writer import TryOnIdentity
from ovton_jax.pipelines import tryon as tryon_module
from ovton_jax.pipelines.stages import PipelineOutput

SYNTHETIC_MARK = b"compositeWithTrainedAlgorithmicMedia"
PERSON = Mock(alpha=None, other_people=None)


def build_output(image):
    return PipelineOutput([Mock(rendered=Mock(image=image))], dict)


def open_binary(name):
    (file := io.BytesIO(Path(name).read_bytes())).name = name
    return file


@pytest.fixture
def dress(tmp_path, monkeypatch):
    """A `TryOn` without networks, whose pixels differ in every call, as they may on an accelerator."""
    monkeypatch.chdir(tmp_path)
    for name, colour in {"me": "grey", "red": "red", "blue": "blue"}.items():
        Image.new("RGB", (6, 8), colour).save(f"{name}.png")
    rng = np.random.default_rng(0)
    monkeypatch.setattr(tryon_module, "Analyzer", lambda *_: Mock(find_person=lambda *_: PERSON))
    monkeypatch.setattr(TryOn, "_dress_person", lambda *_: build_output(rng.integers(0, 256, (8, 6, 3), np.uint8)))
    tryon = TryOn.load()
    return lambda person, top: tryon(person, top=top, method="oviton")


@pytest.mark.parametrize("load", [str, Image.open, open_binary])
@pytest.mark.parametrize("overwrite", [False, True])
def test_save_never_replaces_an_input(dress, load, overwrite):
    result = dress(load("me.png"), load("red.png"))
    for name in ("me.png", "red.png"):
        before = Path(name).read_bytes()
        with pytest.raises(TryOnError, match="one of the inputs"):
            result.save(name, overwrite=overwrite)
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    "load", [str, Image.open, lambda name: Path(name).read_bytes(), lambda name: read_image(name)[0]]
)
def test_save_replaces_only_a_result_of_the_same_inputs(dress, load):
    for _ in range(2):
        (result := dress(load("me.png"), load("red.png"))).save("out.png")
    other = dress(load("me.png"), load("blue.png"))
    shutil.copy("me.png", "mine.png")
    for name in ("out.png", "mine.png"):
        with pytest.raises(TryOnError, match="overwrite=True"):
            other.save(name)
    np.testing.assert_array_equal(read_image("out.png")[0], result.picture)
    other.save("mine.png", overwrite=True)
    np.testing.assert_array_equal(read_image("mine.png")[0], other.picture)


@pytest.fixture
def result():
    return Result(PERSON, build_output(np.full((16, 16, 3), 90, np.uint8)), None, Mock(), TryOnIdentity(), 0)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif", "avif", "heic"])
def test_pil_image_saves_the_synthetic_mark(result, tmp_path, suffix):
    result.image.save(path := tmp_path / f"out.{suffix}")
    with Image.open(path) as image:
        assert SYNTHETIC_MARK in image.info["xmp"]


def test_derived_images_keep_the_mark_and_the_callers_metadata(result):
    (chunks := PngImagePlugin.PngInfo()).add_text("Title", "mine")
    for image in (result.image.resize((4, 4)).convert("L"), pickle.loads(pickle.dumps(result.image))):
        image.save(encoded := io.BytesIO(), "PNG", pnginfo=chunks)
        assert encoded.getvalue().count(SYNTHETIC_MARK) == 1 and Image.open(encoded).info["Title"] == "mine"


def test_notebook_images_carry_the_synthetic_mark(result):
    for content in (result._repr_png_(), result.image._repr_png_(), result.image._repr_jpeg_()):
        assert SYNTHETIC_MARK in content


@pytest.mark.parametrize("image_format", ["png", "JPEG", "webp"])
def test_to_bytes_encodes_the_format_with_the_synthetic_mark(result, image_format):
    with Image.open(io.BytesIO(result.to_bytes(image_format))) as image:
        assert image.format == image_format.upper() and SYNTHETIC_MARK in image.info["xmp"]
        np.testing.assert_allclose(image, result.picture, atol=2)
    with pytest.raises(TryOnError, match="png, jpeg or webp"):
        result.to_bytes("gif")
