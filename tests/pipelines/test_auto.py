"""What `auto` promises beyond the two papers' methods."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.geometry.stature import WAIST, Stature
from ovton_jax.image.fields import grown, signed_distance
from ovton_jax.labels import (
    LONG_SLEEVE_OUTWEAR,
    LONG_SLEEVE_TOP,
    SHORT_SLEEVE_DRESS,
    SHORT_SLEEVE_TOP,
    SHORTS,
    SKIN,
    SKIRT,
    TROUSERS,
    VEST,
    Parse,
    joint_pair,
    mask_of,
)
from ovton_jax.warping.textures import find_inward_offsets
from tests.pipelines.drawings import (
    BLUE,
    GREEN,
    RED,
    SEED,
    band,
    draw_person_in_open_jacket,
    green,
    leads,
    part,
    person_in,
    shot,
    skin_gap,
)


@pytest.fixture(scope="module")
def person():
    return person_in(SHORT_SLEEVE_TOP, TROUSERS)


def plain(category, colour):
    garment = shot(category, RED)
    garment[..., :3] = colour
    return garment


@pytest.mark.parametrize(
    ("slot", "category", "where"),
    [
        ("bottom", TROUSERS, "shin"),
        ("bottom", SHORTS, "thigh"),
        ("bottom", SKIRT, "thigh"),
        ("dress", SHORT_SLEEVE_DRESS, "torso"),
        ("jacket", LONG_SLEEVE_TOP, "arm"),
    ],
)
def test_every_kind_of_garment_keeps_its_print(tryon, person, slot, category, where):
    garment = plain(category, (220, 30, 30))
    garment[np.arange(len(garment)) // 16 % 2 == 0, :, :3] = (30, 30, 220)
    picture = tryon(green(person, Parse.TOP, Parse.TROUSERS), **{slot: garment}).picture
    cloth = part(person, where) & (picture[..., GREEN] < 50)
    red, blue = (leads(picture, channel)[cloth].mean() for channel in (RED, BLUE))
    assert cloth.sum() > 500
    assert min(red, blue) > 0.25 and red + blue > 0.75  # a blur would be purple


@pytest.mark.slow
def test_an_outfit_s_print_is_sampled_at_the_photo_s_resolution(tryon, person):
    """These stripes are about a pixel wide on the canvas, where they would turn purple."""
    skirt = cv2.resize(shot(SKIRT, RED), None, fx=4, fy=4)
    skirt[..., :3] = np.where(np.arange(len(skirt))[:, None, None] // 8 % 2, [220, 30, 30], [30, 30, 220])
    picture = tryon(cv2.resize(person.image, None, fx=8, fy=8), bottom=skirt).picture
    row, column = (8 * np.argwhere(band(person, 1.25, 1.3)).mean(0)).astype(int)
    assert picture[row - 40 : row + 40, column - 20 : column + 20, RED].std() > 55


def test_sleeves_follow_the_new_garment(tryon, person):
    def covered(category, where):
        return leads(tryon(person.image, top=shot(category, RED)).picture, RED)[where].mean()

    old_sleeves = part(person, "upper_arm") & (person.parse == Parse.TOP) & band(person, 0.1, 1, 1)
    assert covered(VEST, old_sleeves) < 0.3
    assert covered(LONG_SLEEVE_TOP, part(person, "forearm")) > 0.6


def test_a_short_top_leaves_no_gap_above_the_bottoms(tryon):
    person = person_in(LONG_SLEEVE_TOP, TROUSERS)
    photo = np.where((person.parse == Parse.TROUSERS)[..., None], np.uint8([30, 40, 200]), green(person, Parse.TOP))
    cropped = cv2.resize(shot(SHORT_SLEEVE_TOP, RED), None, fx=1, fy=0.6)
    picture = tryon(photo, top=cropped).picture
    assert (leads(picture, RED) | leads(picture, BLUE))[band(person, 0.4, 1.05)].mean() > 0.95


def test_the_photo_s_light_carries_over_but_not_the_old_pattern(tryon, person):
    def chest(old_top):
        photo = np.where((person.parse == Parse.TOP)[..., None], np.uint8(old_top), person.image)
        picture = tryon(photo, top=plain(SHORT_SLEEVE_TOP, (200, 60, 60))).picture
        where = band(person, 0.3, 0.55, 0.17)
        return picture[where][:, RED].reshape(where.any(1).sum(), -1).astype(float)

    rows, columns = np.indices(person.parse.shape)[..., None]
    stature = Stature.of(person)
    slope = 1 + 0.9 * np.clip((columns - stature.middle[0]) / stature.torso, -0.4, 0.4)
    from_the_right, from_the_left = (chest(gain * np.array([90, 120, 170])) for gain in (slope, 2 - slope))
    difference = (from_the_right - from_the_left).mean(0)
    assert difference[-3:].mean() - difference[:3].mean() > 10
    striped = chest(np.where(rows // 6 % 2, 230, 20) * np.ones(3))
    assert np.abs(np.diff(striped.mean(1), 2)).max() < 4


def test_a_dim_photo_gets_a_dim_garment(tryon, person):
    top, where = plain(SHORT_SLEEVE_TOP, 235), band(person, 0.3, 0.5)
    bright, dim = (tryon(photo, top=top).picture[where].mean() for photo in (person.image, person.image // 2))
    assert bright > 215 and dim < 0.8 * bright


def test_bared_skin_holds_the_darkest_and_the_lightest_complexion(tryon):
    drawings = {
        seed: draw_person(seed, (64, 48), category=LONG_SLEEVE_TOP, full_length=True) for seed in range(SEED, SEED + 24)
    }
    lightness = {
        seed: drawn.image[mask_of(drawn.parse, SKIN)].mean()
        for seed, drawn in drawings.items()
        if drawn.joints[joint_pair("wrist"), 1].min() > Stature.of(drawn).row(0.8)  # arms that are not crossed
    }
    assert np.ptp(list(lightness.values())) > 100
    for seed in (min(lightness, key=lightness.get), max(lightness, key=lightness.get)):
        person = draw_person(seed, category=LONG_SLEEVE_TOP, full_length=True)
        picture = tryon(person.image, top=shot(VEST, RED)).picture
        assert skin_gap(picture, part(person, "forearm"), person) < 12


def test_a_striped_wall_carries_on_where_the_old_sleeves_were(tryon):
    person = person_in(LONG_SLEEVE_TOP, TROUSERS)
    wall = np.where(np.arange(512) // 24 % 2, 225, 120)[:, None, None] * np.ones((1, 384, 3), np.uint8)
    photo = np.where((person.parse > 0)[..., None], green(person, Parse.TOP), wall).astype(np.uint8)
    picture = tryon(photo, top=shot(VEST, RED)).picture
    uncovered = (person.parse == Parse.TOP) & (np.ptp(picture, axis=-1) < 6)
    assert uncovered.sum() > 100
    assert np.median(np.abs(picture - wall)[uncovered]) < 12


def test_a_bag_stays_in_front(tryon, person):
    bag = band(person, 0.95, 1.3, 0.16)
    image, parse = np.where(bag[..., None], np.uint8([150, 90, 30]), person.image), person.parse * ~bag
    picture = tryon(replace(person, image=image, parse=parse), bottom=shot(SKIRT, RED)).picture
    assert (picture == image).all(-1)[signed_distance(bag) > 3].mean() > 0.9
    assert leads(picture, RED)[part(person, "thigh") & ~bag].mean() > 0.3


def test_a_top_is_the_same_with_and_without_a_bottom(tryon, person):
    top, bottom = shot(LONG_SLEEVE_TOP, RED), shot(SKIRT, BLUE)
    alone, outfit = (tryon(person.image, top=top, **rest).picture for rest in ({}, {"bottom": bottom}))
    above_waist = leads(alone, RED) & band(person, -1, WAIST, 2)
    assert above_waist.sum() > 3000 and leads(outfit, BLUE)[part(person, "thigh")].mean() > 0.4
    assert np.array_equal(outfit[above_waist], alone[above_waist])


def test_a_lone_bottom_leaves_the_arms_and_the_chest(tryon, person):
    picture = tryon(person.image, bottom=shot(SKIRT, BLUE)).picture
    assert leads(picture, BLUE)[part(person, "thigh")].mean() > 0.4
    upper_body = part(person, "arm", "hand") | band(person, -1, 0.5, 2)
    assert (picture != person.image).any(-1)[upper_body].mean() < 0.005


def test_a_jacket_stays_over_a_new_top_unless_it_is_taken_off(tryon):
    person = draw_person_in_open_jacket()
    person = replace(person, image=green(person, Parse.COAT))
    kept, removed = (tryon(person, top=shot(VEST, RED), jacket=jacket).picture for jacket in (None, "none"))
    jacket, top = (signed_distance(person.parse == label) > 3 for label in (Parse.COAT, Parse.TOP))
    assert leads(kept, GREEN)[jacket].mean() > 0.95 and leads(kept, RED)[top].mean() > 0.5
    assert leads(removed, GREEN)[jacket].mean() < 0.02 and leads(removed, RED)[top].mean() > 0.5


def test_a_new_jacket_covers_wide_sleeves(tryon, person):
    sleeves = grown(part(person, "upper_arm") & (person.parse == Parse.TOP), 16) & (person.parse == 0)
    person = replace(person, parse=np.where(sleeves, np.uint8(Parse.TOP), person.parse))
    picture = tryon(replace(person, image=green(person, Parse.TOP)), jacket=shot(LONG_SLEEVE_OUTWEAR, BLUE)).picture
    assert leads(picture, GREEN)[sleeves].mean() < 0.03 and leads(picture, BLUE)[part(person, "arm")].mean() > 0.7


def test_hands_and_hair_stay_in_front_of_an_outfit(tryon, person):
    picture = tryon(person.image, dress=shot(SHORT_SLEEVE_DRESS, RED), jacket=shot(LONG_SLEEVE_OUTWEAR, BLUE)).picture
    for kept in (part(person, "hand"), signed_distance(person.parse == Parse.HAIR) > 2):
        assert np.mean(np.abs(picture[kept] - person.image[kept].astype(int)).max(-1) < 12) > 0.85


def test_landmark_warp_tucks_as_the_old_top_was_unless_it_is_long(tryon, person):
    waist = band(person, 0.7, 1.3, 2) & (person.parse == Parse.TOP) & ~grown(part(person, "arm", "hand"), 3)
    parse = np.where(waist, np.uint8(Parse.TROUSERS), person.parse)
    image = np.where((parse == Parse.TROUSERS)[..., None], np.uint8([30, 40, 200]), person.image)
    long_top, hips = shot(SHORT_SLEEVE_TOP, GREEN), band(person, 0.73, 0.82)
    top = cv2.resize(long_top, None, fx=1, fy=0.72)

    def measure_coverage(garment, method="auto"):
        tucked = replace(person, image=image, parse=parse)
        picture = tryon(tucked, top=garment, method=method, top_type="short_sleeve").picture
        assert leads(picture, GREEN)[band(person, 0.4, 0.67)].mean() > 0.95
        return leads(picture, GREEN)[hips].mean()

    assert measure_coverage(top) < 0.05
    assert measure_coverage(top, "kpvton") > 0.5
    assert measure_coverage(long_top) > 0.95


def test_cloth_is_mirrored_past_a_slanted_edge_without_fraying():
    rows, columns = np.indices((96, 96))
    beyond = rows - 0.3 * columns - 30
    jumps = np.abs(np.diff(find_inward_offsets(beyond < 0), axis=1, prepend=0))
    assert jumps[(beyond > 4) & (beyond < 14) & (np.abs(columns - 48) < 24)].max() <= 1  # a true mirror's are 0.55
