from dataclasses import replace

import cv2
import numpy as np
import pytest

from ovton_jax import labels
from ovton_jax.data.drawn.scenes import draw_flat
from ovton_jax.errors import InputError
from ovton_jax.labels import Visibility
from ovton_jax.landmarks.fit_flat import fit_flat

FRONT = ("neckline_l", "neck_front", "neckline_r")
TEE = {
    "neck": (160, 60),
    "shoulder": (100, 85),
    "cuff_outer": (55, 180),
    "cuff_inner": (95, 200),
    "armpit": (112, 168),
    "hem": (112, 400),
}
CORNERS = {f"{name}_l": (x, y) for name, (x, y) in TEE.items()} | {
    f"{name}_r": (400 - x, y) for name, (x, y) in reversed(TEE.items())
}


@pytest.fixture(scope="module")
def tee():
    return cv2.fillPoly(np.zeros((460, 400), np.uint8), [np.array(list(CORNERS.values()))], 1) > 0


def error(found, truth):
    known = found.visibility != Visibility.UNKNOWN
    return np.linalg.norm(found.points - truth.points, axis=1)[known].mean() / np.ptp(truth.points, axis=0).max()


def assert_on_corners(garment, names):
    np.testing.assert_allclose([garment[name] for name in names], [CORNERS[name] for name in names], atol=4)


def test_the_corners_of_a_polygon_are_found(tee):
    garment = fit_flat(tee)
    assert garment.category == labels.SHORT_SLEEVE_TOP
    assert_on_corners(garment, CORNERS)
    np.testing.assert_allclose(garment["waist_l"], (112, 168 + 2 / 3 * 232), atol=4)
    np.testing.assert_allclose(garment.box, (55, 60, 346, 401), atol=1.5)


def test_the_front_neckline_comes_from_the_picture_or_is_unknown(tee):
    image = np.where(tee[..., None], np.uint8([60, 90, 160]), np.uint8(246))
    front = labels.SHORT_SLEEVE_TOP.indices(*FRONT)
    for garment in (fit_flat(tee), fit_flat(tee, image=image)):
        assert np.flatnonzero(garment.visibility == Visibility.UNKNOWN).tolist() == front

    cv2.ellipse(image, (200, 60), (36, 45), 0, 0, 180, (40, 60, 110), -1)
    garment = fit_flat(tee, image=image)
    assert (garment.visibility == Visibility.VISIBLE).all()
    np.testing.assert_allclose(garment["neck_front"], (200, 105), atol=3)


@pytest.mark.parametrize("category", [*labels.KPVTON_CATEGORIES, labels.SLING], ids=lambda category: category.name)
def test_drawn_tops_are_fitted_from_their_masks(category):
    errors = []
    for seed in range(6):
        photo = draw_flat(100 * category.id + seed, category=category)
        found = fit_flat(photo.parse > 0, image=photo.image)
        errors += [error(found, photo.garments[0])] if found.category == category else []
    assert len(errors) >= 5
    assert np.mean(errors) < 0.025


def test_a_shrunken_guess_returns_to_the_corners_and_keeps_its_neckline(tee):
    exact = fit_flat(tee)
    guess = replace(exact, points=0.93 * exact.points + [18, 12])
    snapped = fit_flat(tee, guess=guess)
    assert_on_corners(snapped, [name for name in CORNERS if name.startswith(("cuff", "hem"))])
    front = guess.category.indices(*FRONT)
    np.testing.assert_allclose(snapped.points[front], guess.points[front], atol=1e-3)


@pytest.mark.parametrize("category", labels.CATEGORIES, ids=lambda category: category.name)
def test_snapping_improves_a_noisy_guess_and_leaves_an_exact_one(category):
    rng = np.random.default_rng(category.id)
    errors = []
    for seed in range(3):
        photo = draw_flat(100 * category.id + seed, category=category)
        truth, mask = photo.garments[0], photo.parse > 0
        noisy = replace(truth, points=truth.points + rng.normal(0, 6, truth.points.shape))
        errors.append(
            [error(item, truth) for item in (noisy, fit_flat(mask, guess=noisy), fit_flat(mask, guess=truth))]
        )
    noisy, snapped, exact = np.mean(errors, 0)
    assert snapped < noisy
    assert exact < 0.007


def test_an_empty_mask_is_refused():
    with pytest.raises(InputError, match="empty"):
        fit_flat(np.zeros((40, 30), bool))


def test_shapeless_masks_give_finite_landmarks(tee):
    rng, guess = np.random.default_rng(0), fit_flat(tee)
    blobs = [cv2.resize(rng.random((4, 4)), rng.integers(4, 200, 2).tolist()) > 0.45 for _ in range(40)]
    for mask in (np.ones((1, 1), bool), np.ones((2, 300), bool), np.ones((300, 2), bool), np.eye(50) > 0, *blobs):
        image = rng.integers(0, 256, (*mask.shape, 3), np.uint8)
        assert np.isfinite(fit_flat(mask, image=image).points).all()
        assert np.isfinite(fit_flat(mask, guess=guess).points).all()
