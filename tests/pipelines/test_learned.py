"""`auto` with a warp and a renderer in the weights. Their parameters are constants with a known effect."""

import shutil

import jax
import numpy as np
import pytest

from ovton_jax import TryOn, TryOnError
from ovton_jax.configs import renderer, warp
from ovton_jax.image.fields import grown
from ovton_jax.labels import SHORT_SLEEVE_TOP, SHORTS, TROUSERS, Parse, RenderClass
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded
from ovton_jax.weights.exported import BUNDLED
from tests.pipelines.drawings import GREEN, RED, green, leads, part, person_in, shot


@pytest.fixture(scope="module")
def initial_shapes():
    shapes = {}
    for config in (warp.get_config("tiny"), renderer.get_config("tiny")):
        task, key = make_task(config), jax.random.key(0)
        batch = stack_padded([task.examples(train=True)[0]], 1)
        batch = jax.eval_shape(task.preprocess, task.frozen(), batch, key)
        config.size = (256, 192)  # no parameter depends on it
        shapes[config.task] = task, jax.eval_shape(task.init, key, batch)
    return shapes


def load_constant_networks(initial_shapes, directory, rendered_class):
    """The warp is its initial similarity, shows all of the garment, and predicts skin everywhere."""
    shutil.copytree(BUNDLED, directory)
    for name, (task, shapes) in initial_shapes.items():
        variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
        for layer in variables["network"]["params"].values():
            bias = layer.get("bias", np.zeros(0))
            if name == "warp" and len(bias) == 4:
                bias[:] = 1
            elif name == "warp" and len(bias) == 4 * len(RenderClass):
                bias[RenderClass.SKIN :: len(RenderClass)] = 1
            elif name == "renderer" and len(bias) == 5 * len(RenderClass) + 1:
                bias[rendered_class] = 5
        task.export(variables, directory)
    return TryOn.load(directory)


@pytest.fixture(scope="module")
def person():
    return person_in(SHORT_SLEEVE_TOP, TROUSERS)


def test_the_old_top_is_replaced_and_distant_pixels_stay_bit_for_bit(initial_shapes, person, tmp_path):
    image, tryon = green(person, Parse.TOP), load_constant_networks(initial_shapes, tmp_path / "w", RenderClass.UPPER)
    result, old_top = tryon(image, top=shot(SHORT_SLEEVE_TOP, RED)), person.parse == Parse.TOP
    assert leads(result.picture, RED)[old_top & part(person, "torso")].mean() > 0.95
    assert leads(result.picture, GREEN)[old_top].mean() < 0.02
    distant = ~grown(old_top | (person.parse == Parse.NECK), 16)  # the new neckline may be higher
    assert np.array_equal(result.picture[distant], image[distant])
    assert list(result.stages)[-4:] == ["warped", "layout", "kept", "result"]


def test_a_complete_renderer_draws_new_bottoms_too(initial_shapes, person, tmp_path):
    tryon = load_constant_networks(initial_shapes, tmp_path / "w", RenderClass.LOWER)
    image, legs = green(person, Parse.TROUSERS), (person.parse == Parse.TROUSERS) & part(person, "thigh", "shin")
    picture = tryon(image, bottom=shot(SHORTS, RED)).picture
    assert leads(picture, RED)[legs].mean() > 0.9  # the rules would end the shorts above the knees
    assert np.array_equal(picture[part(person, "head")], image[part(person, "head")])


def test_a_bare_torso_is_refused(initial_shapes, person, tmp_path):
    tryon = load_constant_networks(initial_shapes, tmp_path / "w", RenderClass.SKIN)
    with pytest.raises(TryOnError, match="torso uncovered"):
        tryon(person.image, top=shot(SHORT_SLEEVE_TOP, RED))
