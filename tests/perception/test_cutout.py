import cv2
import numpy as np
import pytest
from scipy.special import expit

from ovton_jax.data.drawn.scenes import draw_flat
from ovton_jax.labels import LONG_SLEEVE_TOP
from ovton_jax.perception.cutout import cut_out

NAVY = (30, 40, 90)
ROWS, COLUMNS = np.mgrid[:512, :384]
GAP = (abs(abs(COLUMNS - 192) - 92) < 8) & (ROWS > 180) & (ROWS < 380)  # closed below, where the cuffs touch the hem
SWEATER = (abs(COLUMNS - 192) < 140) & (ROWS > 80) & (ROWS < 440) & ~GAP


def shot(cloth, backdrop, mask=SWEATER):
    """A JPEG of cloth on a backdrop. Each is a colour or a picture."""
    cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.5)[..., None]
    image = (cover * cloth + (1 - cover) * backdrop) * np.ones(3)
    _, data = cv2.imencode(".jpg", image.round().clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])
    return cv2.imdecode(data, cv2.IMREAD_COLOR)


def iou(matte, mask):
    return ((matte > 0.5) & mask).sum() / ((matte > 0.5) | mask).sum()


def coarse(mask):
    return cv2.GaussianBlur(np.roll(mask, (4, -4), (0, 1)).astype(np.float32), (0, 0), 4)


@pytest.mark.parametrize(
    ("cloth", "backdrop"), [(NAVY, 255), ((250, 60, 20), 246), (NAVY, 128), (253, 246), (247, 255), (240, 60)]
)
def test_a_garment_is_cut_out_with_its_gaps(cloth, backdrop):
    matte = cut_out(shot(cloth, backdrop))
    assert matte.dtype == np.float32
    assert iou(matte, SWEATER) > 0.97
    assert matte[GAP].mean() < 0.15


def test_a_gradient_a_drop_shadow_and_noise_are_backdrop():
    shadow = cv2.GaussianBlur(np.roll(SWEATER, (9, 9), (0, 1)).astype(np.float32), (0, 0), 7)
    backdrop = (235 - 0.05 * ROWS) * (1 - 0.3 * shadow) + np.random.default_rng(0).normal(0, 1.5, ROWS.shape)
    assert iou(cut_out(shot(NAVY, backdrop[..., None])), SWEATER) > 0.97


@pytest.mark.parametrize(
    "white", [np.hypot(ROWS - 220, COLUMNS - 192) < 50, (ROWS - 80) % 40 > 22], ids=["print", "stripes"]
)
def test_white_in_the_cloth_is_not_a_hole(white):
    torso = (abs(COLUMNS - 192) < 100) & (ROWS > 80) & (ROWS < 420)
    assert iou(cut_out(shot(np.where(white[..., None], 255, NAVY), 255, torso)), torso) > 0.98


def test_thin_straps_stay_and_the_loop_between_them_goes():
    sling = ((abs(COLUMNS - 192) < 100) & (ROWS > 160) & (ROWS < 440)).astype(np.uint8)
    cv2.polylines(sling, [np.array([(120, 160), (150, 50), (234, 50), (264, 160)])], False, 1, 3)
    matte = cut_out(shot(NAVY, 246, sling > 0))
    assert matte[50, 192] > 0.9
    assert matte[60:150, 160:224].max() == 0


def test_a_large_picture_has_no_halo():
    image = cv2.resize(shot(NAVY, 255), None, fx=3, fy=3)
    matte = cut_out(image)
    assert (image[..., 0] * matte).max() < 110
    assert iou(matte[1::3, 1::3], SWEATER) > 0.97


def test_a_garment_may_touch_the_border():
    cropped = np.s_[60:420, 30:330]
    assert iou(cut_out(shot(NAVY, 246)[cropped]), SWEATER[cropped]) > 0.97


def test_alpha_counts_only_when_it_outlines_something():
    image, alpha = shot(NAVY, 246), np.zeros(SWEATER.shape, np.uint8)
    assert not cut_out(image, alpha).any()
    np.testing.assert_array_equal(cut_out(np.zeros_like(image), SWEATER * np.uint8(255)), SWEATER)
    alpha[20:-20] = 255
    assert iou(cut_out(image, alpha), SWEATER) > 0.97
    assert iou(cut_out(image, np.full_like(alpha, 255)), SWEATER) > 0.97


@pytest.mark.parametrize("size", [(512, 384), (1, 1), (3, 900)])
def test_a_blank_picture_has_no_garment(size):
    noise = np.random.default_rng(0).integers(-3, 4, (*size, 3))
    for image in (np.zeros_like(noise), 246 + noise):
        matte = cut_out(image.astype(np.uint8))
        assert matte.shape == size
        assert not matte.any()


def test_the_prior_finds_cloth_that_colour_cannot():
    assert iou(cut_out(shot(255, 255), prior=coarse(SWEATER)), SWEATER) > 0.75


def test_colour_sharpens_the_prior_on_a_cluttered_backdrop():
    clutter = cv2.resize(np.random.default_rng(0).uniform(60, 255, (24, 18, 3)), (384, 512))
    image, prior = shot(NAVY, clutter), coarse(SWEATER)
    assert iou(cut_out(image, prior=prior), SWEATER) > 0.97 > iou(prior, SWEATER)
    assert not cut_out(image).any()


def test_catalogue_shots_agree_with_their_masks(shared_data):
    scores = []
    for path in sorted((shared_data / "catalogue" / "image").iterdir())[::3]:
        mask = cv2.imread(shared_data / "catalogue" / "mask" / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE) > 127
        scores.append(iou(cut_out(cv2.imread(path, cv2.IMREAD_COLOR_RGB)), mask))
    assert np.mean(scores) > 0.985
    assert min(scores) > 0.93


def test_a_patterned_sheet_that_the_prior_half_believes_in_is_left_out():
    shot = draw_flat(3, category=LONG_SLEEVE_TOP)
    truth, rng = shot.parse > 0, np.random.default_rng(0)
    blotches = cv2.GaussianBlur(rng.normal(0, 1, truth.shape), (0, 0), 6) * 20
    sheet = np.where(blotches[..., None] > 0, [190, 40, 50], [240, 200, 120])
    picture = np.where(truth[..., None], [40, 90, 150], sheet).astype(np.uint8)
    prior = expit(np.where(cv2.blur(np.float32(truth), (15, 15)) > 0.3, 7, blotches))
    mask = cut_out(picture, prior=prior) > 0.5
    assert (mask & truth).sum() / (mask | truth).sum() > 0.95
