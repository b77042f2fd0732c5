import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from ml_collections import ConfigDict

from benchmarks.programs import drawn_config
from ovton_jax.configs.common import optimizer
from ovton_jax.training.optimizers import make_optimizer, make_schedule

POLYNOMIAL = {0: 0.01, 75_000: 0.01 * 0.5**0.9, 150_000: 0.0}


@pytest.mark.parametrize(
    ("task", "steps", "batch", "rates"),
    [
        ("kpvton_keypoints", 200_000, 8, {0: 1e-4, 99_999: 1e-4, 100_000: 1e-5, 199_999: 1e-5}),
        ("kpvton_tryon", 18_500, 4, {0: 1e-4, 18_499: 1e-4}),
        ("parser", 150_000, 16, POLYNOMIAL),
        ("body", 150_000, 16, POLYNOMIAL),
        ("detector", 90_000, 16, {1000: 0.01, 59_999: 0.01, 60_000: 1e-3, 79_999: 1e-3, 80_000: 1e-4}),
        ("landmarks", 675_000, 32, {0: 5e-4, 112_499: 5e-4, 112_500: 2.5e-4, 674_999: 5e-4 / 32}),
    ],
)
def test_paper_schedules_at_their_boundaries(task, steps, batch, rates):
    config = drawn_config(task, "paper")
    assert (config.steps, config.batch_size) == (steps, batch)
    schedule = make_schedule(config.optimizers.network, config.steps)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, rel=1e-4)


def test_warm_up_rises_to_the_rate():
    schedule = make_schedule(ConfigDict(optimizer("adam", 1.0, warmup=0.04)), 100)
    assert [float(schedule(step)) for step in range(5)] == pytest.approx([0.25, 0.5, 0.75, 1, 1])


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adam", lambda params: torch.optim.Adam(params, 0.1, (0.5, 0.999), weight_decay=0.01)),
        ("sgd", lambda params: torch.optim.SGD(params, 0.1, momentum=0.5, weight_decay=0.01)),
    ],
)
def test_updates_match_pytorch(name, reference):
    ours = make_optimizer(ConfigDict(optimizer(name, 0.1, beta1=0.5, weight_decay=0.01)), 10)
    params, tensor = jnp.ones(4), torch.ones(4, requires_grad=True)
    state, theirs = ours.init(params), reference([tensor])
    for gradient in np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32):
        updates, state = ours.update(gradient, state, params)
        params = optax.apply_updates(params, updates)
        tensor.grad = torch.tensor(gradient)
        theirs.step()
    np.testing.assert_allclose(params, tensor.detach(), atol=1e-5)
