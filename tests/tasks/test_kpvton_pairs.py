"""KP-VTON's stages use a set's product images where it has them."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from ovton_jax.data.garment_pairs import GarmentPair, draw_pair
from ovton_jax.data.records import RecordSet
from ovton_jax.data.sets.builder import write_records
from ovton_jax.data.sources import PairedPeople
from ovton_jax.tasks.plans import Plan, Request
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded

PAIRS = [draw_pair(seed, (256, 192)) for seed in range(4)]
MAGENTA = np.uint8([255, 0, 255])


@pytest.fixture(scope="module")
def record_set(tmp_path_factory):
    """The naming of VITON-HD, of VITON and of DressCode, then a person without a product image."""
    names = [("image/1_00", "cloth/1_00"), ("image/2_0", "cloth/2_1"), ("upper_body/3_0", "upper_body/3_1")]
    names.append(("image/4_00", "cloth/5_00"))
    photos = []
    for (person_name, product_name), pair in zip(names, PAIRS, strict=True):
        product = replace(pair.product, image=np.where(pair.product_mask[..., None], MAGENTA, pair.product.image))
        photos += [(f"{person_name}.jpg", pair.person), (f"{product_name}.png", product)]
    write_records(directory := tmp_path_factory.mktemp("pairs") / "set", {"train": photos})
    return directory


def load_task(name, directory):
    (config,) = Plan(Request(config=f"{name}:paper", data=str(directory))).configs
    task = make_task(config)
    ((_, records),) = task._sources.values()
    return task, [records[index] for index in range(len(records))]


def test_a_record_set_pairs_each_person_with_their_own_product_image(record_set):
    first, second, unpaired, third = PairedPeople(RecordSet(record_set, "train", ("joints",)), only_pairs=False)
    for record, expected in zip((first, second, third), PAIRS, strict=False):
        assert np.array_equal(record.person.parse, expected.person.parse)
        assert np.array_equal(record.product_mask, expected.product_mask)
    assert not isinstance(unpaired, GarmentPair)


def test_the_keypoint_network_reads_the_product_image_s_landmarks(record_set):
    task, (pair, *_) = load_task("kpvton_keypoints", record_set)
    (top,) = pair.product.garments
    stretched = replace(pair, product=replace(pair.product, garments=(top.at(top.points * [2, 1]),)))
    narrow, wide = (task.example(record, np.random.default_rng(0))["flat"] for record in (pair, stretched))
    assert np.ptp(wide[:, 0]) / np.ptp(narrow[:, 0]) == pytest.approx(2, rel=0.05)


def test_the_try_on_module_gets_the_product_image_warped_onto_the_worn_top(record_set):
    task, records = load_task("kpvton_tryon", record_set)
    batch = stack_padded([task.example(record, np.random.default_rng(0)) for record in records], 4)
    batch = jax.device_get(jax.jit(task.preprocess)({}, batch, jax.random.key(0)))
    warped, worn = batch["outline"] > 0.5, batch["garment_mask"]
    assert ((warped & worn).sum((1, 2)) > 0.7 * (warped | worn).sum((1, 2))).all()
    is_magenta = (np.abs(batch["garment"] - MAGENTA.astype(int)) < 70).all(-1)
    fractions = (is_magenta & warped).sum((1, 2)) / warped.sum((1, 2))
    assert fractions.round(1).tolist() == [1, 1, 0, 1]
