from functools import partial

import jax
import numpy as np
import pytest
from jaxtyping import jaxtyped
from typeguard import typechecked

from ovton_jax.conditioning.corruption import corrupt_image, remove_shading
from ovton_jax.conditioning.renderer_inputs import build_renderer_inputs
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.labels import LONG_SLEEVE_TOP, UPPER_CLOTHES, Parse, mask_of
from ovton_jax.models.renderer import GRID_STRIDE
from ovton_jax.warping.inputs import build_warp_inputs

SIZE = (128, 96)


@pytest.fixture(scope="module")
def person():
    return draw_person(3, SIZE, category=LONG_SLEEVE_TOP, full_length=False)


def test_shading_is_removed_and_a_print_stays():
    rows, columns = np.mgrid[:96, :192]
    folds = 0.5 * np.exp(0.2 * np.sin(columns / 2))
    image = np.dstack([np.where((columns > 128) & (rows // 4 % 2 == 0), 0.05, folds)] * 3).astype(np.float32)
    result = np.asarray(jax.jit(remove_shading)(image, np.full_like(image, 0.5)))
    np.testing.assert_allclose(result, np.where(image < 0.1, image, 0.5), atol=1e-5)


def test_no_pixel_that_the_renderer_must_invent_reaches_its_inputs(person):
    corrupt = jax.jit(partial(jaxtyped(corrupt_image, typechecker=typechecked), replaces_bottoms=True))
    build, image = jax.jit(build_renderer_inputs), person.image / np.float32(255)
    for seed in range(4):
        everywhere = np.ones(SIZE, bool)
        scene, target = corrupt(image, person.parse, person.body, everywhere, ~everywhere, jax.random.key(seed))
        assert (scene.inpaint_mask & ~target.garment_mask).mean() > 0.03 and target.garment_mask.any()
        assert scene.inpaint_mask[target.garment_mask].all()
        altered = np.where(scene.inpaint_mask[..., None], 1 - image, image)
        noise = np.zeros((SIZE[0] // GRID_STRIDE, SIZE[1] // GRID_STRIDE), np.float32)
        jax.tree.map(np.testing.assert_array_equal, build(scene, noise), build(scene._replace(image=altered), noise))


def test_the_warp_s_inputs_do_not_depend_on_the_old_top_s_outline(person):
    build = jax.jit(jaxtyped(build_warp_inputs, typechecker=typechecked))
    garment = np.zeros((*SIZE, 3), np.float32), np.ones(SIZE, np.float32), np.float32(0)
    without_top = np.where(mask_of(person.parse, UPPER_CLOTHES), np.uint8(Parse.BACKGROUND), person.parse)
    expected = build(person.parse, person.body, *garment).person
    assert np.array_equal(build(without_top, person.body, *garment).person, expected)
    assert not np.array_equal(build(person.parse, np.roll(person.body, 4, 1), *garment).person, expected)
