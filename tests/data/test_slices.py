import numpy as np
import pytest
from skimage.measure import regionprops

from ovton_jax.data.slices import Perturbation, past_the_photo, shrunk, with_hidden_part, without_bags
from ovton_jax.geometry.frames import box_of
from ovton_jax.geometry.stature import ANKLES, Stature, standing_box
from ovton_jax.labels import BODY_GROUPS, JOINTS, LabelledPhoto, Parse, joint_pair

SIZE = (440, 200)
STILL = {"degrees": 0.0, "shear_degrees": 0.0, "shift": (0.0, 0.0), "scale": (0.0, 0.0), "mirror": 0.0}


def rows(top, bottom, left=70, right=130):
    mask = np.zeros(SIZE, bool)
    mask[top:bottom, left:right] = True
    return mask


def person(*layers):
    """Shoulders at row 100 and hips at row 200, with one arm. Later layers cover earlier ones."""
    body, parse, joints = np.zeros(SIZE, np.uint8), np.zeros(SIZE, np.uint8), np.ones((len(JOINTS), 3), np.float32)
    for name, mask in {"torso": rows(95, 200), "left_thigh": rows(200, 350), "left_upper_arm": ARM}.items():
        body[mask] = BODY_GROUPS[name][0]
    for label, mask in layers:
        parse[mask] = label
    joints[joint_pair("shoulder"), :2], joints[joint_pair("hip"), :2] = [[125, 100], [75, 100]], [[115, 200], [85, 200]]
    return LabelledPhoto(image=np.zeros((*SIZE, 3), np.uint8), parse=parse, body=body, joints=joints)


ARM = rows(100, 200, 130, 150)
OPEN_COAT = rows(95, 240) & ~rows(0, 440, 90, 110) | ARM
STATURE = Stature.of(person())


def whole(label, photo, **options):
    return with_hidden_part(photo.parse == label, label, photo, **options)


def test_the_standing_box_is_centred_on_the_torso_and_leaves_room_for_a_hat_and_feet():
    np.testing.assert_allclose(standing_box(person()), [40, -5, 160, 410], atol=1e-4)


def test_a_bag_takes_the_label_around_it_but_a_sliver_along_the_outline_does_not():
    sliver = rows(250, 340, 70, 72)
    layers = (Parse.TOP, rows(95, 200) | ARM), (Parse.SKIRT, rows(200, 350) & ~sliver)
    bag = Parse.BACKGROUND, rows(120, 150, 85, 115)
    np.testing.assert_array_equal(without_bags(person(*layers, bag)), person(*layers).parse)


@pytest.mark.parametrize(("sleeves", "end"), [(-1, 100), (0.3, 130), (ANKLES, 200)])
def test_a_top_goes_on_under_a_coat_down_to_its_own_hem(sleeves, end):
    photo = person((Parse.TOP, rows(95, 190)), (Parse.COAT, OPEN_COAT))
    np.testing.assert_array_equal(whole(Parse.TOP, photo, sleeves=sleeves), rows(95, 190) | rows(100, end, 130, 150))


def test_trousers_go_on_under_a_top_up_to_the_waist_and_never_over_bare_legs():
    photo = person((Parse.LEFT_LEG, rows(200, 350)), (Parse.TROUSERS, rows(150, 260)), (Parse.TOP, rows(95, 210)))
    np.testing.assert_array_equal(whole(Parse.TROUSERS, photo), rows(162, 260))


def test_a_coat_goes_on_under_hair_but_stays_open():
    photo = person((Parse.TOP, rows(95, 190)), (Parse.COAT, OPEN_COAT), (Parse.HAIR, rows(80, 130, 75, 85)))
    np.testing.assert_array_equal(whole(Parse.COAT, photo), OPEN_COAT)
    assert not whole(Parse.SKIRT, photo).any()
    np.testing.assert_array_equal(whole(Parse.HAIR, photo), photo.parse == Parse.HAIR)


@pytest.mark.parametrize(
    ("label", "hem", "edge", "end"),
    [
        (Parse.TROUSERS, 230, 230, 347),  # to the ankles
        (Parse.TROUSERS, 220, 230, 220),  # shorts
        (Parse.SKIRT, 230, 230, 265),
        (Parse.SKIRT, 260, 260, 278),  # no further than the knees
        (Parse.DRESS, 330, 330, 330),
        (Parse.LEFT_LEG, 230, 230, 230),
    ],
)
def test_only_a_garment_that_the_photo_s_edge_cuts_is_carried_on(label, hem, edge, end):
    longer = past_the_photo(rows(170, hem), label, STATURE, rows(0, edge, 0, 200))
    np.testing.assert_array_equal(longer, rows(170, end))


def test_a_shrunk_mask_holds_each_cell_s_share():
    mask = np.random.default_rng(0).random((24, 12)) < 0.5
    np.testing.assert_allclose(shrunk(mask, (6, 3)), 255 * mask.reshape(6, 4, 3, 4).mean((1, 3)), atol=0.5)


def perturbed(mask, **limits):
    perturb, rng = Perturbation(**STILL | limits), np.random.default_rng(0)
    return [perturb(np.uint8(255) * mask, rng) > 127 for _ in range(60)]


def assert_spans(values, limit):
    assert -1.05 * limit < min(values) < -0.8 * limit and 0.8 * limit < max(values) < 1.05 * limit


def test_a_perturbation_turns_a_mask_about_its_own_centre():
    regions = [regionprops(mask.astype(int))[0] for mask in perturbed(rows(40, 160, 50, 80), degrees=10.0)]
    np.testing.assert_allclose([region.centroid for region in regions], [(99.5, 64.5)] * 60, atol=0.5)
    assert_spans([np.degrees(region.orientation) for region in regions], 10)


def test_a_perturbation_shifts_and_scales_each_axis_within_its_own_limit():
    boxes = np.array([box_of(mask) for mask in perturbed(rows(100, 340, 60, 140), shift=(0.1, 0.05), scale=(0.4, 0.1))])
    shifts, growths = (boxes[:, :2] + boxes[:, 2:]) / 2 - (100, 220), (boxes[:, 2:] - boxes[:, :2]) / (80, 240) - 1
    for values, limit in zip([*shifts.T, *growths.T], (20, 22, 0.4, 0.1), strict=True):
        assert_spans(values, limit)


def test_a_perturbation_shears_rows_sideways():
    masks = perturbed(rows(100, 300, 90, 110), shear_degrees=20.0)
    assert_spans([np.degrees(np.arctan((mask[280].argmax() - mask[120].argmax()) / 160)) for mask in masks], 20)


def test_a_perturbation_mirrors_by_chance():
    mirrored = [(mask == ARM[:, ::-1]).all() for mask in perturbed(ARM, mirror=0.5)]
    assert 20 < sum(mirrored) < 40
    assert all((mask == ARM).all() for mask in perturbed(ARM))
