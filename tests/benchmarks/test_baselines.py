"""The baselines that are timed do the same work as the package. O-VITON's networks are in tests/models."""

from functools import partial

import jax
import numpy as np
import pytest
import torch

from benchmarks.agreement import check_equal
from benchmarks.cases.bundled import lite_constants
from benchmarks.cases.paper import random_weights
from benchmarks.pytorch.baseline import as_output
from benchmarks.pytorch.online import has_settled
from benchmarks.pytorch.oviton import one_hot
from benchmarks.pytorch.oviton_lite import LiteStage
from benchmarks.pytorch.vgg import Perception as TheirPerception
from benchmarks.pytorch.weights import load_flax
from benchmarks.workloads import WORKLOADS
from ovton_jax import runtime
from ovton_jax.labels import BODY_PART_COUNT, Parse
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import VGG, Perception

RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(-1, 1, (2, 32, 16, 3)).astype(np.float32)


def weights_of(network, *inputs):
    return jax.tree.map(np.asarray, random_weights(jax.eval_shape(network.init, jax.random.key(0), *inputs)))


def nchw(array):
    return torch.tensor(array).movedim(-1, 1)


@pytest.mark.parametrize(
    ("depth", "stages", "shrink", "pixels"), [(19, 4, 1, 0.0), (16, 3, 2, 30.0)], ids=["vgg19", "vgg16"]
)
def test_vgg_matches_pytorch(depth, stages, shrink, pixels):
    config = {"model": "", "depth": depth, "weights": (1.0,) * stages, "shrink": shrink, "pixels": pixels}
    variables, theirs = weights_of(VGG(depth, stages), IMAGE), TheirPerception(config)
    load_flax(theirs.flax_layers(), variables)
    maps = runtime.jit_convolutions(Perception(**config).maps)(variables, IMAGE)
    for ours, expected in zip(maps if pixels else maps[1:], theirs(nchw(IMAGE)), strict=True):
        assert np.std(ours) > 0.1
        np.testing.assert_allclose(ours, as_output(expected), atol=2e-4, rtol=1e-4, strict=True)


def test_the_lite_generator_matches_pytorch():
    fields = {"code_depth": 5, "widths": (4, 6, 8), "blocks": 1, "discriminator_widths": (4, 4), "cell": 2, "noise": 2}
    rng, network = np.random.default_rng(1), AppearanceNetwork(**fields, encoder_widths=(2,), lite=True)
    layout = rng.choice(np.uint8([Parse.BACKGROUND, Parse.TOP, Parse.FACE, Parse.LEFT_ARM]), IMAGE.shape[:3])
    body = rng.integers(BODY_PART_COUNT, size=layout.shape, dtype=np.uint8)
    codes = rng.uniform(-0.5, 0.5, (2, len(Parse), 5)).astype(np.float32)
    variables, theirs = weights_of(network, IMAGE, layout, body), LiteStage(fields)
    del variables["params"]["encoder"]
    load_flax(theirs.flax_layers(), variables)
    ours = runtime.jit_convolutions(partial(network.apply, method="generate"))(variables, layout, codes, body)

    painted, *noises = lite_constants(fields, layout.shape[1:]).values()
    layout, codes, body, painted = map(torch.tensor, (layout, codes, body, painted))
    x = theirs.generator_input(layout, codes, body)
    expected = theirs.paint(x, [*map(nchw, noises)], one_hot(layout), codes, painted)
    assert np.std(np.asarray(ours)[0][layout[0] == Parse.TOP], axis=0).min() > 0.01
    np.testing.assert_allclose(ours, as_output(expected), atol=1e-4, rtol=0, strict=True)


def test_the_baseline_stops_on_the_slope_between_two_runs_of_losses():
    falling = [9.0, 1.0, 0.9, 0.8, 0.7]
    assert has_settled(falling, span=2, tolerance=0.11)
    assert not has_settled(falling, span=2, tolerance=0.09)
    assert not has_settled(falling[:-1], span=2, tolerance=0.11)
    assert not has_settled([1.0] * 3, span=2, tolerance=0.11)


@pytest.mark.parametrize(
    "name", [name if name == "kpvton_forward" else pytest.param(name, marks=pytest.mark.slow) for name in WORKLOADS]
)
def test_both_sides_of_a_workload_agree(name, monkeypatch):
    monkeypatch.setattr(runtime, "use_compile_cache", lambda: None)  # it would outlast the test
    workload = WORKLOADS[name]
    case = workload.make_case(tiny=True)
    ours = workload.ours(case)
    ours.first_run()
    for variant in ("eager", "channels_last"):
        theirs = workload.baseline(case, variant, "cpu")
        theirs.first_run()
        assert check_equal(ours.outputs(), theirs.outputs()).get("values", 0) < 1e-4
