import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grain
import numpy as np
import pytest
import tensorflow_datasets as tfds

from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.records import MANIFEST, RecordSet, is_record_set, splits_of
from ovton_jax.data.sets import builder
from ovton_jax.errors import InputError
from ovton_jax.labels import LONG_SLEEVE_OUTWEAR, VEST, LabelledPhoto

SIZE = (64, 48)
PHOTOS = {
    "a": draw_person(1, SIZE, category=VEST),
    "b": replace(draw_person(2, SIZE, category=LONG_SLEEVE_OUTWEAR), uv=None),
    "c": draw_flat(3, SIZE, category=VEST),
    "d": LabelledPhoto(image=draw_person(4, SIZE).image, garments=()),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "SHARD_BYTES", 12_000)
    builder.write_records(tmp_path, {"train": PHOTOS.items(), "test": [("b", PHOTOS["b"])]})
    assert len(list(tmp_path.glob("*/*train.array_record*"))) > 1
    return tmp_path


def test_records_give_back_the_photos_through_grain_threads_and_pickle(folder):
    assert is_record_set(folder) and set(splits_of(folder)) == {"train", "test"}
    records = RecordSet(folder, "train")
    records[0]
    dataset = grain.MapDataset.source(pickle.loads(pickle.dumps(records))).repeat(8)
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(dataset.__getitem__, range(len(dataset))))
    for ours, truth in zip(read, [*PHOTOS.values()] * 8, strict=True):
        for name in ("image", "parse", "body", "joints"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(truth, name), strict=True)
        assert ours.uv is truth.uv is None or np.abs(ours.uv - truth.uv).max() < 0.51 / 255
        for garment, true in zip(ours.garments, truth.garments, strict=True):
            assert (garment.category, garment.worn) == (true.category, true.worn)
            np.testing.assert_allclose(garment.points, true.points, atol=0.051)


def test_tfds_itself_reads_the_set(folder):
    source = tfds.builder_from_directory(next(folder.glob("ovton_records-*"))).as_data_source("train")
    np.testing.assert_array_equal(source[1]["image"], PHOTOS["b"].image)
    np.testing.assert_array_equal(source[1]["parse"][0][..., 0], PHOTOS["b"].parse)


@pytest.mark.parametrize(
    ("needs", "wearing", "names"),
    [
        (["garments"], [], "abcd"),
        (["parse", "joints"], [], "ab"),
        (["uv"], [], "a"),
        ([], ["vest"], "a"),
        (["body"], ["long sleeve outwear", "skirt"], "b"),
    ],
)
def test_filters_read_no_record(folder, needs, wearing, names):
    records = RecordSet(folder, "train", needs, wearing)
    assert "".join(map(records.name, range(len(records)))) == names
    for shard in folder.glob("*/*array_record*"):
        shard.write_bytes(shard.read_bytes()[:100])
    records = RecordSet(folder, "train", needs, wearing)
    assert len(records) == len(names)
    with pytest.raises(InputError, match="damaged"):
        records[0]


def test_a_missing_split_and_a_later_format_are_refused(folder):
    with pytest.raises(InputError, match="no validation split"):
        RecordSet(folder, "validation")
    (folder / MANIFEST).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        RecordSet(folder, "train")
