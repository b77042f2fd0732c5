"""`prepare --dataset` on photos whose labels need no network: kills, changes, bad files and other people's files."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image
from tensorflow_datasets.core.utils import gcs_utils

from ovton_jax.data import layout
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.data.records import MANIFEST, RecordSet, is_record_set, splits_of
from ovton_jax.data.sets import builder, staging
from ovton_jax.errors import InputError
from ovton_jax.io import files
from ovton_jax.io.locking import lock_directory
from ovton_jax.labels import Parse
from ovton_jax.prepare import main
from ovton_jax.preprocessing import set_preparation
from tests.data.set_files import TO_ATR, iuv, save

PEOPLE = {name: draw_person(seed, (128, 96)) for seed, name in enumerate("abcd")}
KILLED_AT_CALL = """
import importlib, itertools, os, signal, sys
from ovton_jax.prepare import main
module, name, last, calls = importlib.import_module(sys.argv[1]), sys.argv[2], int(sys.argv[3]), itertools.count(1)
real = getattr(module, name)
setattr(module, name, lambda *args: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == last else real(*args))
main(sys.argv[4:])
"""


def add(folder, stem, person):
    save(folder / "image" / f"{stem}.png", person.image)
    save(folder / "parse" / f"{stem}.png", person.parse)
    save(folder / "body" / f"{stem}.png", iuv(person))
    layout.write_joints(folder, layout.read_joints(folder) | {stem: person.joints})


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in "abc":
        add(tmp_path / "source", name, PEOPLE[name])
    return tmp_path / "source"


@pytest.fixture
def labelled(monkeypatch):
    """The stems of the photos that this process labels."""
    stems, real = [], set_preparation._labelled
    monkeypatch.setattr(
        set_preparation, "_labelled", lambda entry, *rest: stems.append(entry.image.stem) or real(entry, *rest)
    )
    return stems


def flags(source):
    return [f"--dataset={source}", "--layout=photos", f"--output={source.parent / 'set'}"]


def assert_holds(source, people):
    records = RecordSet(source.parent / "set", "train", ("uv", "garments"))
    for ours, name in zip(records, people, strict=True):
        np.testing.assert_array_equal(ours.image, PEOPLE[name].image)
        np.testing.assert_array_equal(ours.parse, PEOPLE[name].parse)
        np.testing.assert_allclose(ours.joints, PEOPLE[name].joints, atol=0.01)


def test_kills_lose_no_labels_and_leave_nothing_that_reads_as_whole(source, labelled):
    for module, function, call in (
        ("preprocessing.set_preparation", "_labelled", 3),
        ("data.sets.builder", "_move", 3),
    ):
        command = [sys.executable, "-c", KILLED_AT_CALL, f"ovton_jax.{module}", function, str(call), *flags(source)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
        assert not is_record_set(source.parent / "set")
        with pytest.raises(InputError, match="not finished"):
            splits_of(source.parent / "set")
        if function == "_labelled":
            add(source, "d", PEOPLE["d"])
            with staging.open_staging(source.parent / "set") as staged:
                assert staged._run("SELECT name FROM labelled").fetchall() == [(b"a.png",), (b"b.png",)]
    assert main(flags(source)) == 0
    assert labelled == []
    assert_holds(source, "abcd")


def test_a_rerun_follows_the_source_and_labels_only_what_changed(source, labelled):
    output = source.parent / "set"
    assert main(flags(source)) == 0
    before = {path: path.stat().st_mtime_ns for path in output.glob("ovton_*/*")}
    assert main(flags(source)) == 0
    assert {path: path.stat().st_mtime_ns for path in output.glob("ovton_*/*")} == before
    assert labelled == list("abc")

    notes = [output / "notes.txt", next(output.glob("ovton_records-*")) / "notes.txt"]
    for path in notes:
        path.write_text("mine")
    times = {path: path.stat().st_mtime_ns for path in source.rglob("*.png")}
    add(source, "b", PEOPLE["d"])
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    add(source, "e", PEOPLE["b"])
    (source / "image" / "c.png").unlink()
    assert main(flags(source)) == 0
    assert labelled[3:] == list("be")
    assert_holds(source, "adb")
    assert [path.read_text() for path in notes] == ["mine"] * 2

    [shard] = output.glob("*/*array_record*")
    shard.write_bytes(b"")
    assert main(flags(source)) == 0
    assert_holds(source, "adb")


def test_preparing_again_keeps_a_build_until_its_reader_ends(source):
    output = source.parent / "set"
    assert main(flags(source)) == 0
    reader = RecordSet(output, "train")
    add(source, "a", PEOPLE["d"])
    assert main(flags(source)) == 0
    np.testing.assert_array_equal(reader[0].image, PEOPLE["a"].image)
    assert_holds(source, "dbc")
    del reader
    assert main(flags(source)) == 0
    assert len(list(output.glob("ovton_records-*"))) == 1


@pytest.mark.parametrize("pattern", ["*/*array_record*", "*/labels.sqlite"])
def test_preparing_again_rebuilds_a_zeroed_file(source, pattern):
    assert main(flags(source)) == 0
    [path] = (source.parent / "set").glob(pattern)
    path.write_bytes(path.read_bytes()[:200].ljust(path.stat().st_size, b"\0"))
    assert main(flags(source)) == 0
    assert_holds(source, "abc")


def test_a_set_is_not_prepared_into_a_directory_that_has_a_writer(source):
    with lock_directory(source.parent / "set"):
        assert main(flags(source)) == 1
    assert not is_record_set(source.parent / "set")


def test_a_changed_label_or_scheme_is_not_served_stale(source):
    assert main(flags(source)) == 0
    for name in "abc":
        save(source / "parse" / f"{name}.png", TO_ATR[PEOPLE[name].parse])
    face = PEOPLE["a"].parse == Parse.FACE
    for options, expected in (([], Parse.SCARF), (["--parse-labels=atr"], Parse.FACE)):
        assert main([*flags(source), *options]) == 0
        assert (RecordSet(source.parent / "set", "train")[0].parse[face] == expected).all()


def test_each_bad_file_is_reported_by_every_run(source, capsys):
    for stem in ("cut", "range", "size", "twin", "landmarks"):
        add(source, stem, PEOPLE["d"])
    (source / "image/cut.png").write_bytes((source / "image/cut.png").read_bytes()[:999])
    save(source / "parse/range.png", PEOPLE["d"].parse + 10)
    save(source / "body/size.png", PEOPLE["d"].body[::2, ::2])
    save(source / "image/twin.jpg", PEOPLE["d"].image)
    files.write_atomically(source / "landmarks/landmarks.json", b"[1")
    for _ in range(2):
        assert main(flags(source)) == 1
        reports = capsys.readouterr().err.splitlines()
        names = ("cut.png", "landmarks.json", "parse/range.png", "body/size.png", "twin.jpg", "twin.png")
        assert all(name in line for name, line in zip(names, reports, strict=True))
        assert_holds(source, "abc")


def test_a_sideways_jpeg_is_stored_upright(source):
    (source / "image/a.png").unlink()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save(source / "image/a.JPG", np.rot90(PEOPLE["a"].image), quality=98, subsampling=0, exif=exif)
    assert main(flags(source)) == 0
    assert np.abs(RecordSet(source.parent / "set", "train")[0].image.astype(int) - PEOPLE["a"].image).mean() < 3


def test_another_set_another_run_and_a_foreign_manifest_are_left_alone(source, capsys):
    output = source.parent / "set"
    assert main(flags(source)) == 0
    add(source.parent / "other", "d", PEOPLE["d"])
    assert main(flags(source.parent / "other")) == 1
    with staging.open_staging(output):
        assert main(flags(source)) == 1
    assert_holds(source, "abc")
    (output / MANIFEST).write_text("mine")
    assert main(flags(source)) == 1
    assert (output / MANIFEST).read_text() == "mine"
    causes = ("other photos", "Another process", "not a record set")
    assert all(cause in line for cause, line in zip(causes, capsys.readouterr().err.splitlines(), strict=True))


def test_a_bucket_gets_only_the_finished_files(source, monkeypatch):
    """A local folder stands in for the bucket."""
    bucket = source.parent / "set"
    for module in (builder, staging):
        monkeypatch.setattr(module, "in_bucket", lambda path: path.is_relative_to(bucket))
    assert main(flags(source)) == 0
    assert sorted(path.name[:9] for path in bucket.iterdir()) == ["ovton_rec", "ovton_set", "ovton_ter"]
    assert_holds(source, "abc")


def test_writing_and_reading_reach_no_host(source, monkeypatch):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("no network in this test")

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "create_connection"):
        monkeypatch.setattr(socket, name, refuse)
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(gcs_utils, "gcs_path", refuse)  # every look-up in TFDS's own bucket starts here
    assert main(flags(source)) == 0
    assert_holds(source, "abc")
    assert attempts == []


def test_the_plain_layout_keeps_given_uv(source):
    assert main([f"--photos={source}", f"--output={source.parent / 'plain'}", "--keep-labels"]) == 0
    photo = layout.PhotoFolder(source.parent / "plain", ["uv"])[0]
    np.testing.assert_allclose(photo.uv, PEOPLE["a"].uv, atol=0.51 / 255)


@pytest.mark.parametrize(
    "call",
    ["--dataset . --output x", "--photos . --layout lip --output x", "--photos . --parse-labels atr --output x"],
)
def test_wrong_calls_exit_with_2(call):
    with pytest.raises(SystemExit, match="2"):
        main(call.split())
