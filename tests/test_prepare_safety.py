"""`prepare` on images whose labels need no network: metadata, files that it did not write, and concurrent runs."""

import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from ovton_jax.data import layout
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.data.records import RecordSet
from ovton_jax.io.images import read_image
from ovton_jax.io.locking import lock_directory
from ovton_jax.prepare import main
from tests.data.set_files import save

FIRST_PERSON, SECOND_PERSON = (draw_person(seed, (128, 96)) for seed in range(2))
SECRET = b"12 Secret Street"


def add_person(directory, name, person, **options):
    stem = name.split(".")[0]
    save(directory / "parse" / f"{stem}.png", person.parse)
    save(directory / "body" / f"{stem}.png", person.body)
    layout.write_joints(directory, layout.read_joints(directory) | {stem: person.joints})
    return save(directory / "image" / name, person.image, **options)


def build_exif():
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSAreaInformation: SECRET}
    return exif.tobytes()


def run_prepare(source, output, *flags):
    return main([f"--photos={source}", f"--output={output}", "--keep-labels", *flags])


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*.*") if path.name != "ovton_terms.json"}


@pytest.mark.parametrize("writes_records", [False, True])
def test_metadata_is_dropped_and_pixels_are_unchanged(tmp_path, monkeypatch, writes_records):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    source, output, exif, text = tmp_path / "source", tmp_path / "output", build_exif(), PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET.decode())
    second_frame = {"format": "MPO", "save_all": True, "append_images": [Image.new("RGB", (8, 8))]}
    paths = [
        add_person(source, "a.jpg", FIRST_PERSON, exif=exif, xmp=SECRET, comment=SECRET),
        add_person(source, "b.jpg", FIRST_PERSON, exif=exif, progressive=True, restart_marker_rows=1),
        add_person(source, "c.jpg", FIRST_PERSON, exif=exif, **second_frame),
        add_person(source, "d.png", FIRST_PERSON, exif=exif, pnginfo=text),
    ]
    for path in paths:
        path.write_bytes(path.read_bytes() + SECRET)  # as phones append a video
    if writes_records:
        assert main([f"--dataset={source}", "--layout=photos", f"--output={output}"]) == 0
        contents = [RecordSet(output, "train")._read_example(index)["image"] for index in range(len(paths))]
    else:
        assert run_prepare(source, output) == 0
        contents = [(output / "image" / path.name).read_bytes() for path in paths]
    for path, content in zip(paths, contents, strict=True):
        assert SECRET not in content
        np.testing.assert_array_equal(Image.open(io.BytesIO(content)), read_image(path)[0])


def test_a_foreign_joints_file_changes_only_with_overwrite_and_keeps_its_rows(tmp_path, capsys):
    source, output, rows = tmp_path / "source", tmp_path / "output", np.full((33, 3), 0.12345).tolist()
    add_person(source, "a.png", FIRST_PERSON)
    output.mkdir()
    (output / "joints.json").write_text(json.dumps({"mine": rows}))
    expected = read_files(output)
    assert run_prepare(source, output) == 1
    assert "joints.json was not written by prepare" in capsys.readouterr().err
    assert read_files(output) == expected
    assert run_prepare(source, output, "--overwrite") == 0
    table = json.loads((output / "joints.json").read_text())
    assert table.keys() == {"mine", "a"} and table["mine"] == rows


def test_a_rerun_adds_rows_to_its_own_joints_file(tmp_path):
    for name, person in (("b.png", FIRST_PERSON), ("a.png", SECOND_PERSON), ("c.png", FIRST_PERSON)):
        add_person(tmp_path / "source", name, person)
        assert run_prepare(tmp_path / "source", tmp_path / "output") == 0
    assert layout.read_joints(tmp_path / "output").keys() == {"a", "b", "c"}


def test_overwrite_replaces_a_different_image_together_with_its_labels(tmp_path):
    source, output = tmp_path / "source", tmp_path / "output"
    add_person(source, "a.png", FIRST_PERSON)
    add_person(output, "a.jpg", SECOND_PERSON)
    expected = read_files(output)
    assert run_prepare(source, output) == 1 and read_files(output) == expected
    assert run_prepare(source, output, "--overwrite") == 0
    [stored] = layout.PhotoFolder(output)
    np.testing.assert_array_equal(stored.image, FIRST_PERSON.image)
    np.testing.assert_array_equal(stored.parse, FIRST_PERSON.parse)
    np.testing.assert_allclose(stored.joints, FIRST_PERSON.joints, atol=0.01)


@pytest.mark.parametrize("is_in_place", [False, True])
def test_overwrite_strips_an_earlier_copy_but_never_an_input(tmp_path, is_in_place):
    source, output = tmp_path / "source", tmp_path / ("source" if is_in_place else "output")
    for directory in (source, output):
        path = add_person(directory, "a.jpg", FIRST_PERSON, exif=build_exif())
    assert run_prepare(source, output, "--overwrite") == 0
    assert (SECRET in path.read_bytes()) == is_in_place


def test_a_second_writer_is_rejected(tmp_path, capsys):
    add_person(tmp_path / "source", "a.png", FIRST_PERSON)
    with lock_directory(tmp_path / "output"):
        assert run_prepare(tmp_path / "source", tmp_path / "output") == 1
    assert "Another process" in capsys.readouterr().err and not read_files(tmp_path / "output")
