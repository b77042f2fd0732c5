from collections import Counter

import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import polygon2mask

from ovton_jax import labels
from ovton_jax.data.drawn.scenes import draw_flat, draw_pair, draw_person
from ovton_jax.labels import BODY_GROUPS, CATEGORIES, JOINTS, Parse, Visibility, mask_of

SIZE = (256, 192)
every_category = pytest.mark.parametrize("category", CATEGORIES, ids=lambda category: category.name)


def at(array, points):
    x, y = np.floor(points).astype(int).T
    return array[y, x]


@pytest.fixture(scope="module")
def people():
    return [draw_person(seed, SIZE) for seed in range(30)]


def test_a_seed_fixes_the_pictures():
    for first, again, other in zip(*(draw_pair(seed, (64, 48)) for seed in (5, 5, 6)), strict=True):
        np.testing.assert_array_equal(first.image, again.image)
        assert not np.array_equal(first.image, other.image)


@pytest.mark.parametrize("size", [(64, 48), (17, 9), (40, 90)])
def test_any_size(size):
    person, flat = draw_pair(0, size)
    assert person.image.shape == flat.image.shape == (*size, 3)
    assert person.parse.shape == person.body.shape == person.uv.shape[:2] == flat.parse.shape == size
    assert person.image.dtype == person.parse.dtype == person.body.dtype == np.uint8
    assert person.uv.dtype == person.joints.dtype == person.garments[0].points.dtype == np.float32


def test_size_scales_the_scene_and_changes_only_wrinkles():
    for small, large in zip(draw_pair(2, (64, 48)), draw_pair(2, SIZE), strict=True):
        np.testing.assert_allclose(4 * small.garments[0].points, large.garments[0].points, atol=2)


def test_tops_are_over_half_of_all_garments():
    counts = Counter(draw_flat(seed, (16, 12)).garments[0].category for seed in range(200))
    assert set(counts) == set(CATEGORIES)
    assert 0.45 < sum(counts[category] for category in labels.KPVTON_CATEGORIES) / 200 < 0.65


@every_category
def test_a_flat_is_one_whole_garment_with_its_landmarks_on_it(category):
    for seed in range(3):
        flat = draw_flat(seed, SIZE, category=category)
        (garment,) = flat.garments
        assert garment.category == category and not garment.worn and not flat.body.any()
        assert set(np.unique(flat.parse)) == {0, category.parse}
        ((rows, columns),) = ndimage.find_objects((flat.parse > 0).astype(int))
        assert garment.box.tolist() == [columns.start, rows.start, columns.stop, rows.stop]
        assert at(ndimage.distance_transform_edt(flat.parse == 0), garment.points).max() <= 2
        x = dict(zip(category.landmarks, garment.points[:, 0], strict=True))
        assert all(x[name] <= x[name[:-1] + "r"] for name in x if name.endswith("_l"))


@pytest.mark.parametrize("category", [*labels.KPVTON_CATEGORIES, labels.TROUSERS, labels.LONG_SLEEVE_DRESS])
def test_landmarks_trace_the_outline_in_order(category):
    overlaps = []
    for seed in range(6):
        flat = draw_flat(seed, SIZE, category=category)
        points = flat.garments[0].points
        if "neck_back" in category.landmarks:
            points = np.vstack([points[:2], points[6:], points[5]])
        else:
            points = np.vstack([points[2::-1], points[3:]])
        traced, mask = polygon2mask(SIZE, points[:, ::-1] - 0.5), flat.parse > 0
        overlaps.append((traced & mask).sum() / (traced | mask).sum())
    assert min(overlaps) > 0.8 and np.mean(overlaps) > 0.88


def test_the_back_shows_through_a_flats_neck_and_skin_through_a_worn_one():
    deep = 0
    for seed in range(12):
        person, flat = draw_pair(seed, SIZE, category=labels.SHORT_SLEEVE_TOP)
        laid, worn = flat.garments[0], person.garments[0]
        assert at(flat.parse, (laid["neck_back"] + 3 * laid["neck_front"]) / 4) == Parse.TOP
        if worn["neck_front"][1] - worn["neck_l"][1] > 10:
            deep += 1
            assert at(person.parse, worn["neck_front"] - [0, 5]) != Parse.TOP
            assert worn.visibility[0] == Visibility.HIDDEN
    assert deep >= 5


@every_category
def test_a_pair_shares_its_garment(category):
    person, flat = draw_pair(category.id, SIZE, category=category)
    assert person.garments[0].category == category and person.garments[0].worn
    worn, laid = (photo.image[photo.parse == category.parse].mean(0) for photo in (person, flat))
    np.testing.assert_allclose(worn, laid, atol=20)


def test_visibility_agrees_with_the_parse(people):
    seen = Counter()
    for person in people:
        for garment in person.garments:
            inside = ((garment.points >= 0) & (garment.points < SIZE[::-1])).all(1)
            np.testing.assert_array_equal(garment.visibility != Visibility.UNKNOWN, inside)
            distance = at(
                ndimage.distance_transform_edt(person.parse != garment.category.parse), garment.points[inside]
            )
            covered = at(
                ndimage.minimum_filter(mask_of(person.parse, (*labels.ARMS, Parse.FACE)), 5), garment.points[inside]
            )
            assert (garment.visibility[inside][covered] == Visibility.HIDDEN).all()
            visible = garment.visibility[inside] == Visibility.VISIBLE
            seen.update(covered=covered.sum(), visible=visible.sum(), astray=(distance[visible] > 3).sum())
    assert seen["covered"] > 10
    assert seen["astray"] < 0.03 * seen["visible"]


def test_body_lies_inside_the_person_and_under_all_bare_skin(people):
    for person in people:
        skin = mask_of(person.parse, (Parse.FACE, Parse.NECK, *labels.ARMS, Parse.LEFT_LEG, Parse.RIGHT_LEG))
        assert (person.body[skin] > 0).all()
        assert (person.parse[person.body > 0] > 0).mean() > 0.99
        assert person.uv.min() >= 0 and person.uv.max() <= 1 and not person.uv[person.body == 0].any()
        assert np.ptp(person.uv[person.body == 2], axis=0).min() > 0.6


def test_sides_are_the_persons_own():
    for seed in range(6):
        person = draw_person(seed, SIZE, full_length=True)
        joints = dict(zip(JOINTS, person.joints[:, :2], strict=True))
        assert joints["left_shoulder"][0] > joints["nose"][0] > joints["right_shoulder"][0]
        assert at(person.parse, joints["nose"]) == Parse.FACE
        for side in ("left", "right"):
            assert (
                at(person.body, (joints[f"{side}_knee"] + joints[f"{side}_ankle"]) / 2) in BODY_GROUPS[f"{side}_shin"]
            )
            arm = [part for name in ("upper_arm", "forearm", "hand") for part in BODY_GROUPS[f"{side}_{name}"]]
            assert mask_of(person.body, arm)[person.parse == Parse[f"{side.upper()}_ARM"]].mean() > 0.9
            assert mask_of(person.body, BODY_GROUPS[f"{side}_foot"])[
                person.parse == Parse[f"{side.upper()}_SHOE"]
            ].all()


def test_skin_tones_span_dark_to_light(people):
    brightness = [np.median(person.image[person.parse == Parse.FACE]) for person in people]
    assert min(brightness) < 70 and max(brightness) > 180
