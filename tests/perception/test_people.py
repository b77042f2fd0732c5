"""Who is dressed, and by which labels, with the bundled weights."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ovton_jax import TryOnError
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.geometry.frames import Frame
from ovton_jax.labels import SHORT_SLEEVE_TOP, LabelledPhoto, Parse
from ovton_jax.perception.person import Framing
from tests.data.set_files import TO_ATR

PERSON = draw_person(100_000, category=SHORT_SLEEVE_TOP, full_length=False)
TOP = draw_flat(100_001, category=SHORT_SLEEVE_TOP).image
WHOLE = Frame(np.eye(2, 3), PERSON.parse.shape)


def read_person(tryon, source):
    return tryon._analyzer.analyze_person(tryon._analyzer.find_person(source), Framing.UPPER_BODY).reading


def test_the_larger_of_two_people_is_dressed_and_the_result_says_so(tryon):
    smaller = np.pad(cv2.resize(PERSON.image, (288, 384)), ((128, 0), (0, 40), (0, 0)), "edge")
    photo = np.hstack([smaller, PERSON.image])
    result = tryon(photo, top=TOP)
    assert result.notes == ["The photo shows several people: the most prominent was dressed."]
    changed = (result.picture != photo).any(-1)
    assert not changed[:, :288].any() and changed[:, 328:][PERSON.parse == Parse.TOP].mean() > 0.9


def test_people_who_overlap_are_refused_and_one_alone_gets_no_note(tryon):
    assert not read_person(tryon, PERSON.image).describe_other_people()
    with pytest.raises(TryOnError, match="overlaps another person"):
        read_person(tryon, np.hstack([PERSON.image[:, :260], PERSON.image[:, 130:]]))


def test_a_side_view_is_refused(tryon):
    joints = PERSON.joints.copy()
    joints[:, 0] += 0.8 * (joints[:, 0].mean() - joints[:, 0])
    with pytest.raises(TryOnError, match="seen from the side"):
        tryon(replace(PERSON, joints=joints), top=TOP)


def test_a_photos_own_labels_replace_the_networks_and_their_gaps_are_filled(tryon):
    parse = np.where(PERSON.parse == Parse.TOP, np.uint8(Parse.COAT), PERSON.parse * (PERSON.parse != Parse.NECK))
    joints = PERSON.joints.copy()
    joints[0] = np.nan, np.nan, 0
    known = LabelledPhoto(image=PERSON.image, parse=parse, body=PERSON.body, joints=joints)
    seen = read_person(tryon, known).through(WHOLE)
    assert np.mean(seen.parse[PERSON.parse == Parse.TOP] == Parse.COAT) > 0.99
    assert np.mean(seen.parse[PERSON.parse == Parse.NECK] == Parse.NECK) > 0.7
    assert np.mean(seen.body == PERSON.body) > 0.995
    np.testing.assert_allclose(seen.joints[1:], PERSON.joints[1:], atol=1e-3)
    assert np.linalg.norm(seen.joints[0, :2] - PERSON.joints[0, :2]) < 20


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"parse": TO_ATR[PERSON.parse]}, "parse map .* disagrees with the image: it labels the face as scarf"),
        ({"parse": np.roll(PERSON.parse, 192, axis=1)}, "parse map .* disagrees with the image"),
        ({"body": np.roll(PERSON.body, 192, axis=1)}, "body part map .* disagrees with the image"),
    ],
)
def test_labels_that_disagree_with_the_image_are_rejected(tryon, labels, message):
    with pytest.raises(TryOnError, match=message):
        tryon(replace(PERSON, **labels), top=TOP)


def test_a_back_is_refused_unless_some_of_the_front_shows(tryon):
    back = replace(PERSON, body=np.where(PERSON.body == 2, np.uint8(1), PERSON.body))
    with pytest.raises(TryOnError, match=r"^The person in the photo is seen from behind\.$"):
        tryon(back, top=TOP)
    back.body[:, :170] = PERSON.body[:, :170]
    assert read_person(tryon, back).find_fault() is None


def test_a_real_back_view_is_refused(shared_data, tryon):
    with pytest.raises(TryOnError, match=r"13437_00\.jpg is seen from behind"):
        tryon(shared_data / "studio/image/13437_00.jpg", top=TOP)
