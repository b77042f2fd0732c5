from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from benchmarks.pytorch.oviton import AppearanceStage, ShapeStage
from benchmarks.pytorch.weights import load_flax, named_layers
from ovton_jax import runtime
from ovton_jax.labels import BODY_PART_COUNT, Parse
from ovton_jax.models.layers import pooled
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.oviton_shape import ShapeNetwork

# The paper's depth, with narrow layers.
NARROW = {"encoder_widths": (3, 4, 5, 6, 7), "widths": (6, 7, 8, 9, 10), "discriminator_widths": (4, 5, 6, 7)}
LITE = {"encoder_widths": (4, 4), "widths": (6, 8), "blocks": 1, "discriminator_widths": (4, 4), "lite": True}
PRESENT = (Parse.BACKGROUND, Parse.TOP, Parse.SKIRT, Parse.FACE, Parse.LEFT_ARM)

RNG = np.random.default_rng(0)
LAYOUT, OTHER_LAYOUT = RNG.choice(np.uint8(PRESENT), (2, 2, 16, 8)).repeat(6, 2).repeat(8, 3)
BODY = RNG.integers(BODY_PART_COUNT, size=LAYOUT.shape, dtype=np.uint8)
UV = RNG.random((*LAYOUT.shape, 2), np.float32)
IMAGE = RNG.uniform(-1, 1, (*LAYOUT.shape, 3)).astype(np.float32)
MASKS = np.uint8(255) * (LAYOUT[:, None] == np.arange(len(Parse))[:, None, None])  # 15 of the 20 are empty


def param_shapes(network):
    inputs = (MASKS, BODY, UV) if isinstance(network, ShapeNetwork) else (IMAGE, LAYOUT, BODY)
    return jax.eval_shape(network.init, jax.random.key(0), *inputs)["params"]


def random_params(network):
    """With biases too, which start at zero and would hide a mistake."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.05, leaf.shape).astype(np.float32), param_shapes(network))


def compiled(network, params):
    """Calls one of the network's methods, by name."""

    def call(method, *inputs):
        return runtime.jit_convolutions(partial(network.apply, method=method))({"params": params}, *inputs)

    return call


def both(network, stage):
    params = random_params(network)
    load_flax(stage.flax_layers(), {"params": params})
    return compiled(network, params), stage.requires_grad_(False)


def nchw(x):
    return torch.tensor(np.asarray(x)).movedim(-1, -3)


def assert_matches(ours, theirs):
    assert np.std(ours) > 0.01
    np.testing.assert_allclose(ours, theirs.movedim(-3, -1).numpy(), atol=1e-4, rtol=0, strict=True)


@pytest.fixture(scope="module")
def shape():
    return both(ShapeNetwork(**NARROW), ShapeStage(**NARROW))


@pytest.fixture(scope="module")
def appearance():
    return both(AppearanceNetwork(**NARROW), AppearanceStage(**NARROW))


def test_the_shape_encoder_matches_pytorch(shape):
    ours, theirs = shape
    codes = ours("encode", MASKS)
    assert codes.shape == (2, 20, 8, 4, 10)
    assert_matches(codes, theirs.encode(torch.tensor(MASKS) / 255))


def test_the_shape_generator_matches_pytorch(shape):
    ours, theirs = shape
    codes = np.random.default_rng(2).uniform(-1, 1, (2, 20, 8, 4, 10)).astype(np.float32)
    expected = theirs.generate(theirs.body_model(torch.tensor(BODY), nchw(UV)), nchw(codes))
    assert_matches(ours("generate", BODY, UV, codes), expected)


def test_the_shape_discriminator_matches_pytorch(shape):
    ours, theirs = shape
    shares = np.random.default_rng(3).dirichlet(np.full(len(Parse), 0.1), LAYOUT.shape).astype(np.float32)
    expected = theirs.judge(theirs.body_model(torch.tensor(BODY), nchw(UV)), nchw(shares))
    for scores, wanted in zip(ours("judge", ours("body_model", BODY, UV), shares), expected, strict=True):
        assert_matches(scores, wanted)


def test_the_appearance_encoder_matches_pytorch(appearance):
    ours, theirs = appearance
    codes = np.asarray(ours("encode", IMAGE, LAYOUT))
    assert np.flatnonzero(codes.any((0, 2))).tolist() == list(PRESENT)
    np.testing.assert_allclose(codes, theirs.encode(nchw(IMAGE), torch.tensor(LAYOUT)), atol=1e-4, rtol=0)


def test_the_appearance_generator_matches_pytorch(appearance):
    ours, theirs = appearance
    codes = np.random.default_rng(4).uniform(-1, 1, (2, 20, 30)).astype(np.float32)
    expected = theirs.generate(torch.tensor(OTHER_LAYOUT), torch.tensor(codes))
    assert_matches(ours("generate", OTHER_LAYOUT, codes, BODY), expected)


def test_the_appearance_discriminator_matches_pytorch_on_odd_sizes(appearance):
    ours, theirs = appearance
    layout, image = LAYOUT[:, :-3, :-1], IMAGE[:, :-3, :-1]
    for scores, wanted in zip(
        ours("judge", layout, image), theirs.judge(torch.tensor(layout), nchw(image)), strict=True
    ):
        assert_matches(scores, wanted)


@pytest.mark.parametrize(("network", "stage"), [(ShapeNetwork(), ShapeStage), (AppearanceNetwork(), AppearanceStage)])
def test_the_paper_networks_have_pix2pixhd_s_parameter_counts(network, stage):
    shapes = param_shapes(network)
    with torch.device("meta"):
        stage = stage()
    for part, millions, within in [("generator", 183, 0.5), ("encoder", 0.8, 0.05), ("discriminator", 5.6, 0.05)]:
        assert sum(leaf.size for leaf in jax.tree.leaves(shapes[part])) / 1e6 == pytest.approx(millions, abs=within)
        theirs = {name: layer.weight.numel() for name, layer in named_layers(getattr(stage, part)).items()}
        assert {name: layer["kernel"].size for name, layer in shapes[part].items()} == theirs


def test_skipping_empty_masks_changes_neither_codes_nor_gradients():
    network = ShapeNetwork(**NARROW | {"encoder_widths": (3, 4)})
    params = {"encoder": random_params(network)["encoder"]}
    masks = (
        RNG.integers(256, size=(2, 4, 16, 8), dtype=np.uint8) * np.uint8([[0, 1, 0, 1], [0, 0, 1, 0]])[..., None, None]
    )
    cotangent = RNG.normal(size=(2, 4, 8, 4, 10)).astype(np.float32)

    def plain(network, masks):
        return pooled(jnp.tanh(network.encoder(masks.reshape(8, 16, 8, 1) / 255)), (8, 4)).reshape(cotangent.shape)

    @partial(jax.jit, static_argnums=0)
    def codes_and_gradients(method):
        codes, pull_back = jax.vjp(lambda params: network.apply({"params": params}, masks, method=method), params)
        return codes, pull_back(cotangent)

    close = partial(np.testing.assert_allclose, atol=1e-3, rtol=1e-3)
    jax.tree.map(close, codes_and_gradients("encode"), codes_and_gradients(plain))


def test_empty_masks_leave_the_gradient_of_the_full_depth_shape_encoder_small():
    """Each of the nine norms multiplies the gradient of a flat map by 316."""
    network = ShapeNetwork(**NARROW)
    params = {"encoder": random_params(network)["encoder"]}

    @runtime.jit_convolutions
    @jax.grad
    def gradient(params, masks):
        return ((network.apply({"params": params}, masks, method="encode") - 1) ** 2).mean()

    one_and_empties = MASKS[:1, Parse.TOP : Parse.TOP + 3, :32, :32]
    for masks in (0 * one_and_empties, one_and_empties):
        sizes = [np.abs(leaf).max() for leaf in jax.tree.leaves(gradient(params, masks))]
        assert np.max(sizes) < 10
    assert np.min(sizes) > 0


@pytest.mark.parametrize("lite", [False, True])
def test_absent_classes_leave_the_appearance_gradients_finite(lite):
    network = AppearanceNetwork(**LITE | {"lite": lite, "blocks": 0})
    params = random_params(network)
    del params["discriminator"]

    @runtime.jit_convolutions
    @jax.grad
    def gradient(params, layout):
        return ((network.apply({"params": params}, IMAGE[:, :16, :16], layout, BODY[:, :16, :16]) - 1) ** 2).mean()

    for layout in (LAYOUT[:, :16, :16], np.zeros((2, 16, 16), np.uint8)):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(params, layout)))


def test_appearance_codes_follow_the_given_layout_and_not_their_source_pixels():
    network = AppearanceNetwork(**LITE, cell=2, noise=2)
    ours = compiled(network, random_params(network))
    colours = np.random.default_rng(5).uniform(-0.8, 0.8, (len(Parse), 3)).astype(np.float32)
    painted = np.asarray(ours("generate", OTHER_LAYOUT, ours("encode", colours[LAYOUT], LAYOUT), BODY))
    for label in PRESENT:
        for picture, layout in zip(painted, OTHER_LAYOUT, strict=True):
            np.testing.assert_allclose(picture[layout == label].mean(0), colours[label], atol=1e-4)
    assert painted[OTHER_LAYOUT == Parse.TOP].std(0).min() > 1e-3 > painted[OTHER_LAYOUT == Parse.FACE].std(0).max()
