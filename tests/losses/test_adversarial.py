import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.pytorch.oviton import MultiScaleDiscriminator
from benchmarks.pytorch.weights import named_layers
from ovton_jax import runtime
from ovton_jax.losses.adversarial import gan_terms, least_squares
from ovton_jax.losses.pictures import feature_matching, masked_mean
from ovton_jax.models.pix2pixhd import Discriminator

RNG = np.random.default_rng(0)
REAL, SEED = RNG.normal(size=(2, 2, 17, 14, 3)).astype(np.float32)
MIXER = RNG.normal(size=(3, 3)).astype(np.float32)  # the generator's weights: its picture is tanh(SEED @ MIXER)
DISCRIMINATOR = Discriminator((4, 5))
LEFT_HALF = np.broadcast_to(np.arange(8) < 4, (2, 8, 8)).astype(np.float32)


def judge(params, sample):
    return DISCRIMINATOR.apply({"params": params}, sample)


@pytest.fixture(scope="module")
def params():
    shapes = jax.eval_shape(DISCRIMINATOR.init, jax.random.key(0), REAL)["params"]
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)


@pytest.fixture(scope="module")
def one_call(params):
    """The two terms, and the gradient of their sum for each player."""

    def total(mixer, params):
        terms = jnp.stack(gan_terms(judge, params, REAL, jnp.tanh(SEED @ mixer))).mean(1)
        return terms.sum(), terms

    gradients, terms = runtime.jit_convolutions(jax.grad(total, (0, 1), has_aux=True))(MIXER, params)
    return terms, *gradients


def test_the_one_call_gradient_equals_two_separate_ones(params, one_call):
    def distance(params, sample, target):
        return sum(jnp.mean((scores - target) ** 2) for scores in judge(params, sample))

    fake = np.tanh(SEED @ MIXER)
    fooling = jax.grad(lambda mixer, params: distance(params, jnp.tanh(SEED @ mixer), 1))
    judging = jax.grad(lambda params: (distance(params, REAL, 1) + distance(params, fake, 0)) / 2)
    separate = runtime.jit_convolutions(fooling)(MIXER, params), runtime.jit_convolutions(judging)(params)
    for ours, expected in zip(jax.tree.leaves(one_call[1:]), jax.tree.leaves(separate), strict=True):
        assert np.abs(expected).max() > 1e-2
        np.testing.assert_allclose(ours, expected, atol=1e-5, rtol=1e-4)


def test_the_one_call_gradient_equals_pix2pixhd_s_two_steps_in_pytorch(params, one_call):
    discriminator, mixer = MultiScaleDiscriminator(3, DISCRIMINATOR.widths), torch.tensor(MIXER, requires_grad=True)
    layers = named_layers(discriminator)
    for name, layer in layers.items():
        layer.weight.data = torch.tensor(params[name]["kernel"]).permute(3, 2, 0, 1).contiguous()
        if "bias" in params[name]:
            layer.bias.data = torch.tensor(params[name]["bias"])

    def distance(sample, target):
        scales = discriminator(sample.permute(0, 3, 1, 2))
        return sum(functional.mse_loss(scores, torch.full_like(scores, target)) for scores in scales)

    fake = torch.tanh(torch.tensor(SEED) @ mixer)
    fooling, judging = distance(fake, 1), (distance(torch.tensor(REAL), 1) + distance(fake.detach(), 0)) / 2
    fooling.backward()
    discriminator.zero_grad()
    judging.backward()

    terms, mixer_gradient, gradients = one_call
    np.testing.assert_allclose(terms, [fooling.item(), judging.item()], rtol=1e-4)
    np.testing.assert_allclose(mixer_gradient, mixer.grad, atol=1e-4)
    for name, layer in layers.items():
        np.testing.assert_allclose(gradients[name]["kernel"], layer.weight.grad.permute(2, 3, 1, 0), atol=1e-4)


def test_least_squares_sums_over_scales_and_reads_only_under_the_mask():
    fine, coarse = np.where(LEFT_HALF, 3.0, -7.0)[..., None], np.full((2, 4, 4, 1), 0.5)
    np.testing.assert_allclose(least_squares([fine, coarse], 1), [(4 + 64) / 2 + 0.25] * 2)
    np.testing.assert_allclose(least_squares([fine, coarse], 1, LEFT_HALF), [4 + 0.25] * 2)
    np.testing.assert_allclose(least_squares([fine, coarse], 0, LEFT_HALF), [9 + 0.25] * 2)


def test_feature_matching_weighs_each_map_s_squared_error_under_the_mask():
    fine = np.where(LEFT_HALF[..., None], [1.0, 3.0], 10.0)
    # Shrunk to four columns by a triangular filter, the mask is 1, 7/8, 1/8 and 0.
    coarse = np.broadcast_to(np.array([1.0, 2.0, 4.0, 100.0])[:, None], (2, 4, 4, 5))
    masks = LEFT_HALF * np.float32([1, 0])[:, None, None]
    found = feature_matching([fine + 1, coarse + 1], [np.ones_like(fine), np.ones_like(coarse)], (2, 0.5), masks)
    np.testing.assert_allclose(found, [2 * (1 + 9) / 2 + 0.5 * (1 + 4 * 7 / 8 + 16 / 8) / 2, 0], rtol=1e-6)


def test_a_mask_smaller_than_a_cell_still_counts_and_an_empty_one_has_no_gradient():
    masks = np.zeros((2, 32, 32), np.float32)
    masks[0, 9:12, 9:12] = 1
    means, gradients = jax.jvp(lambda values: masked_mean(values, masks), *[(np.full((2, 2, 2, 1), 5.0),)] * 2)
    np.testing.assert_allclose([means, gradients], [[5, 0], [5, 0]], rtol=1e-6)
