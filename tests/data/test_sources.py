import grain
import numpy as np

from ovton_jax.data.feature_cache import FeatureCache
from ovton_jax.data.sources import Source, mixed_examples


def examples(train, views=0):
    sources = {
        "a": (Source(weight=3, views=views), grain.MapDataset.range(40)),
        "b": (Source(weight=1, views=views), grain.MapDataset.range(100, 140)),
    }
    return mixed_examples(sources, lambda record, rng: (record, rng.random()), train=train, seed=0)


def test_held_out_records_are_never_trained_on_and_weights_hold():
    trained = [record for record, _ in examples(True)[:400]]
    held_out = {record for record, _ in examples(False)[:16]}
    assert held_out == {0, 20, 100, 120}
    assert set(trained) == {*range(40), *range(100, 140)} - held_out
    assert np.mean(np.array(trained) < 100) == 0.75


def test_views_bound_the_number_of_augmentations():
    assert len(set(examples(True, views=2)[:1000])) == 2 * 76
    assert len(set(examples(True)[:1000])) == 1000


def test_features_are_computed_once_for_each_picture(tmp_path):
    seen = []

    def compute(picture):
        seen.append(picture)
        return picture / 2

    for value in (2, 4, 2):
        assert (FeatureCache(tmp_path, compute)(np.full((2, 2, 3), value, np.uint8)) == value / 2).all()
    assert len(seen) == 2
