import numpy as np
import pytest

from ovton_jax.labels import BODY_GROUPS, BODY_MIRROR, CATEGORIES, JOINT_MIRROR, JOINTS, KPVTON_CATEGORIES


def test_categories_follow_deepfashion2():
    assert [category.offset for category in CATEGORIES] == [0, 25, 58, 89, 128, 143, 158, 168, 182, 190, 219, 256, 275]
    assert all(len(set(category.landmarks)) == len(category.landmarks) for category in CATEGORIES)


@pytest.mark.parametrize("category", KPVTON_CATEGORIES)
def test_flip_pairs_follow_deepfashion2(category):
    count = len(category.landmarks)
    assert list(np.add(category.mirror, 1)) == [1, 6, 5, 4, 3, 2, *(count + 7 - i for i in range(7, count + 1))]


def test_mirroring_swaps_sides():
    def other(name):
        return name.replace("left", "@").replace("right", "left").replace("@", "right")

    assert [JOINTS[index] for index in JOINT_MIRROR] == [other(name) for name in JOINTS]
    for name, parts in BODY_GROUPS.items():
        assert {BODY_MIRROR[part] for part in parts} == set(BODY_GROUPS[other(name)])
