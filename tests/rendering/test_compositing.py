import numpy as np

from ovton_jax.geometry.frames import Frame
from ovton_jax.image.fields import signed_distance
from ovton_jax.rendering.compositing import Layer, build_image_sampler, composite_layers
from ovton_jax.rendering.renderer import build_grain_sampler
from ovton_jax.warping.warped_garment import WarpedGarment, WarpedPiece

SIZE, ZOOM = (64, 48), 20  # large enough for several tiles


def build_scene():
    rng, full_size = np.random.default_rng(0), (SIZE[0] * ZOOM, SIZE[1] * ZOOM)
    mask = np.zeros(SIZE, bool)
    mask[4:60, 8:40] = True
    return rng, full_size, Frame.whole(full_size).resized(SIZE), mask


def test_an_identity_flow_gives_the_garment_s_own_pixels_and_leaves_the_rest_bit_for_bit():
    rng, full_size, frame, mask = build_scene()
    image, garment = rng.integers(0, 256, (2, *full_size, 3), np.uint8)
    flow = (np.stack(np.meshgrid(np.arange(SIZE[1]), np.arange(SIZE[0]))).astype(np.float32) + 0.5) * ZOOM - 0.5
    ones = np.ones(SIZE, np.float32)
    piece = WarpedPiece(texture=garment, flow=flow, opacity=ones)
    warped = WarpedGarment(pieces=[piece], outline=signed_distance(mask), shading=ones, zoom=ZOOM)
    result = composite_layers(image, frame, [Layer(warped.sample, warped.outline, is_outline=True)])
    assert warped.sample(np.eye(2, 3), SIZE).std() < 6  # the noise is filtered out at the frame's resolution
    inner = np.s_[6 * ZOOM : 58 * ZOOM, 10 * ZOOM : 38 * ZOOM]
    assert np.abs(result[inner] - garment[inner].astype(int)).max() <= 2
    outside = np.ones(full_size, bool)
    outside[3 * ZOOM : 61 * ZOOM, 7 * ZOOM : 41 * ZOOM] = False
    assert np.array_equal(result[outside], image[outside])


def test_invented_pixels_take_the_image_s_grain():
    rng, full_size, frame, mask = build_scene()
    image = (128 + 6 * rng.standard_normal((*full_size, 1))).round().astype(np.uint8).repeat(3, -1)
    sampler = build_grain_sampler(image, frame, np.full((*SIZE, 3), 64, np.uint8))
    result = composite_layers(image, frame, [Layer(sampler, mask - np.float32(0.5))])
    inner = result[5 * ZOOM : 59 * ZOOM, 9 * ZOOM : 39 * ZOOM]
    assert abs(inner.mean() - 64) < 1 and 5 < inner.std() < 7


def test_later_layers_lie_on_top_and_the_edit_mask_bounds_them_all():
    rng, full_size, frame, mask = build_scene()
    image, left = rng.integers(1, 255, (*full_size, 3), np.uint8), np.indices(SIZE)[1] < 24
    black, white = (build_image_sampler(np.full((*SIZE, 3), value, np.uint8)) for value in (0, 255))
    layers = [Layer(black, np.full(SIZE, 0.5, np.float32)), Layer(white, left - np.float32(0.5))]
    result = composite_layers(image, frame, layers, mask)[ZOOM // 2 :: ZOOM, ZOOM // 2 :: ZOOM]
    interior = signed_distance(mask) > 2
    assert result[interior & left].min() > 245 and result[interior & ~left].max() < 10
    assert np.array_equal(result[~mask], image[ZOOM // 2 :: ZOOM, ZOOM // 2 :: ZOOM][~mask])
