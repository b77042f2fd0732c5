import numpy as np
import pytest

from ovton_jax import labels
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.geometry.frames import Frame
from ovton_jax.labels import Parse, Visibility
from ovton_jax.landmarks.fit_worn import fit_worn


def fit(photo):
    return fit_worn(photo.parse, photo.body, photo.joints)


@pytest.fixture(scope="module")
def person():
    return draw_person(100, category=labels.SHORT_SLEEVE_TOP, full_length=True)


@pytest.mark.parametrize("category", labels.CATEGORIES, ids=lambda category: category.name)
def test_landmarks_are_near_the_drawn_ones(category):
    errors = []
    for seed in range(3):
        photo = draw_person(100 * category.id + seed, category=category, full_length=True)
        truth = photo.garments[0]
        (found,) = (garment for garment in fit(photo) if garment.category.parse == category.parse)
        # Vests and slings differ only in the width of a strap, which a halter neck leaves open.
        assert found.category.landmarks == category.landmarks
        distances = np.linalg.norm(found.points - truth.points, axis=1)
        errors.append(distances.mean() / np.ptp(truth.points, axis=0).max())
    assert np.mean(errors) < 0.055


def test_a_mirrored_and_turned_photo_gives_the_same_landmarks(person):
    frame = Frame.around(np.array([0, 0, 384, 512]), (700, 700), margin=0.1, degrees=20, mirror=True)
    for before, after in zip(fit(person), fit(frame.photo(person)), strict=True):
        assert after.category == before.category
        assert np.linalg.norm(after.moved(frame.inverse).points - before.points, axis=1).mean() < 2


def test_a_shoulder_under_hair_is_estimated_and_hidden(person):
    clear = fit(person)[0]
    x, y = clear["shoulder_l"].astype(int)
    parse = person.parse.copy()
    parse[y - 20 : y + 25, x - 14 : x + 10] = Parse.HAIR
    covered = fit_worn(parse, person.body, person.joints)[0]
    index = clear.category.landmarks.index("shoulder_l")
    assert (clear.visibility[index], covered.visibility[index]) == (Visibility.VISIBLE, Visibility.HIDDEN)
    assert np.linalg.norm(covered["shoulder_l"] - clear["shoulder_l"]) < 8


def test_hems_far_below_the_frame_are_unknown(person):
    rows = int(person.joints[labels.JOINTS.index("left_hip"), 1]) + 60
    trousers = fit_worn(person.parse[:rows], person.body[:rows], person.joints)[-1]
    assert trousers.category == labels.TROUSERS
    assert (trousers.visibility[trousers.category.indices("hem_outer_l", "hem_inner_r")] == Visibility.UNKNOWN).all()


def test_no_clothes_or_no_skeleton_gives_no_garments(person):
    assert fit_worn(np.zeros_like(person.parse), person.body, person.joints) == ()
    assert fit_worn(person.parse, person.body, np.zeros_like(person.joints)) == ()


def test_nonsense_labels_give_finite_landmarks():
    rng = np.random.default_rng(0)
    for _ in range(40):
        parse = rng.choice([0, 2, 5, 6, 7, 9, 12, 14], (4, 3)).astype(np.uint8).repeat(32, 0).repeat(32, 1)
        body = rng.integers(0, 25, (4, 3), np.uint8).repeat(32, 0).repeat(32, 1)
        for garment in fit_worn(parse, body, rng.uniform(-20, 140, (len(labels.JOINTS), 3))):
            assert np.isfinite(garment.points).all()
