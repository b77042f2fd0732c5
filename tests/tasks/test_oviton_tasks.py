from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from ovton_jax import runtime
from ovton_jax.configs import oviton_appearance, oviton_shape
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.data.sets.builder import write_records
from ovton_jax.errors import InputError, WeightsError
from ovton_jax.labels import LONG_SLEEVE_TOP, UNLABELLED, Parse
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.oviton_shape import ShapeNetwork
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded
from ovton_jax.weights.exported import load_network

STAGES = pytest.mark.parametrize("stage", [oviton_shape, oviton_appearance], ids=["shape", "appearance"])


@pytest.fixture(scope="module")
def photo():
    return draw_person(3, (256, 192), category=LONG_SLEEVE_TOP, full_length=True)


def batch_of(task, photo):
    return stack_padded([task.example(photo, np.random.default_rng(0))], 1)


def random_variables(task, batch):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(task.init, jax.random.key(0), batch)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)


@pytest.mark.parametrize(
    ("stage", "network", "epochs", "batch_size"),
    [(oviton_shape, ShapeNetwork(), 40, 21), (oviton_appearance, AppearanceNetwork(), 80, 7)],
)
def test_the_paper_configs_hold_the_paper_s_figures(stage, network, epochs, batch_size):
    config = stage.get_config("paper")
    assert make_task(config).network == network  # whose defaults are compared with PyTorch's
    assert (config.size, config.batch_size) == ((512, 256), batch_size)
    assert (config.epochs, config.steps) == (epochs, 0)
    for adam in (config.optimizers.generator, config.optimizers.discriminator):
        assert (adam.name, adam.learning_rate, adam.beta1, adam.beta2) == ("adam", 2e-4, 0.5, 0.999)
        assert (adam.schedule, adam.drops, adam.warmup, adam.weight_decay) == ("steps", (), 0, 0)


def test_the_paper_config_holds_the_paper_s_online_step_and_feature_loss():
    config = oviton_appearance.get_config("paper")
    online, perceptual = config.online, config.perceptual
    assert (online.learning_rate, online.beta1, online.beta2) == (1e-3, 0.5, 0.999)
    assert (online.tolerance, online.span) == (0.5, 1)
    assert (perceptual.depth, perceptual.shrink, perceptual.pixels, perceptual.power) == (19, 1, 0, 1)
    np.testing.assert_allclose(perceptual.weights, 10 / np.array([32, 16, 8, 4, 1]))


def test_every_class_gets_an_affine_map_of_its_own(photo):
    config = oviton_shape.get_config("paper")
    config.perturbation.update(degrees=0.0, shear_degrees=0.0, scale=(0.0, 0.0), shift=(0.05, 0.02))
    example = make_task(config).example(photo, np.random.default_rng(0))
    labels = [label for label in np.unique(example["layout"]) if label not in (Parse.BACKGROUND, UNLABELLED)]
    assert Parse.TOP in labels and len(labels) > 6
    assert np.flatnonzero(example["masks"].any((1, 2))).tolist() == [Parse.BACKGROUND, *labels]
    centre = ndimage.center_of_mass
    shifts = [np.subtract(centre(example["masks"][label]), centre(example["layout"] == label)) for label in labels]
    assert pdist([(0, 0), *shifts]).min() > 0.5


def test_the_shape_discriminator_sees_probabilities_against_one_hot_maps(photo, monkeypatch):
    config = oviton_shape.get_config("tiny")
    config.model.cell = 1
    task = make_task(config)
    batch = batch_of(task, photo)
    batch["layout"][:, -8:] = UNLABELLED
    monkeypatch.setattr(task, "adversarial_terms", lambda variables, body, real, fake: {"real": real, "fake": fake})
    terms, _ = runtime.jit_convolutions(task.loss)(random_variables(task, batch), {}, batch, None)
    real, fake = np.asarray(terms["real"]), np.asarray(terms["fake"])
    np.testing.assert_array_equal(real, batch["layout"][..., None] == np.arange(len(Parse)))
    np.testing.assert_allclose(fake.sum(-1), batch["layout"] != UNLABELLED, atol=1e-5)
    assert fake.min() >= 0 and 0.1 < fake.max() < 1


def test_the_paper_s_shape_stage_needs_uv_unless_told_otherwise(photo, tmp_path):
    config, without_uv = oviton_shape.get_config("paper"), replace(photo, uv=None)

    def input_channels(photo):
        task = make_task(config)
        variables = jax.eval_shape(task.init, jax.random.key(0), batch_of(task, photo))
        return variables["generator"]["params"]["generator"]["first"]["kernel"].shape[2]

    assert input_channels(photo) == 27 + 200
    write_records(tmp_path, {"train": [(name, without_uv) for name in "abc"]})
    config.data.root = str(tmp_path)
    with pytest.raises(InputError, match=r"--config\.model\.uv=False"):
        make_task(config).examples(train=True)
    config.model.uv = False
    assert input_channels(without_uv) == 25 + 200


@pytest.mark.parametrize("preset", ["paper", "lite"])
def test_appearance_examples_have_the_size_of_the_frame_or_the_crop(photo, preset):
    config = oviton_appearance.get_config(preset)
    task, size = make_task(config), config.crop or config.size
    batch = batch_of(task, replace(photo, parse=np.where(photo.parse == Parse.HAIR, np.uint8(UNLABELLED), photo.parse)))
    image, layout, body = task.inputs(batch)
    assert (image.shape, layout.shape, body.shape) == ((1, *size, 3), (1, *size), (1, *size))
    assert -1 <= image.min() < 0 < image.max() <= 1 and 0 < layout.max() < len(Parse)


@STAGES
def test_a_run_starts_from_exported_weights(stage, photo, tmp_path):
    config = stage.get_config("tiny")
    task = make_task(config)
    batch = batch_of(task, photo)
    trained = random_variables(task, batch)
    task.export(trained, tmp_path)
    assert type(task.network)(**load_network(str(tmp_path), config.task).fields) == task.network

    config.start_from = str(tmp_path)
    started = make_task(config).with_pretrained(jax.tree.map(np.zeros_like, trained))
    jax.tree.map(partial(np.testing.assert_array_equal, strict=True), started, trained)
    assert started["discriminator"]["params"].keys() == {"discriminator"}
    assert started["generator"]["params"].keys() == {"encoder", "generator"}

    config.model.blocks += 1
    deeper = make_task(config)
    with pytest.raises(WeightsError, match="do not fit"):
        deeper.with_pretrained(random_variables(deeper, batch))
