import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ovton_jax.losses import flow
from ovton_jax.losses.balancing import split_balanced

CELLS = 16.0 * np.stack(np.meshgrid(np.arange(6), np.arange(8)), -1)[None, :, :, None]
WEIGHTS = np.full(CELLS.shape[:-1], 1e3)
ROTATION = 1.3 * np.array([[0.8, 0.6], [-0.6, 0.8]])


def test_bending_is_zero_for_an_affine_map_and_the_second_difference_for_a_parabola():
    assert flow.compute_bending_loss(CELLS @ [[1.2, 0.3], [0, 0.7]] + 5, WEIGHTS) == pytest.approx(0, abs=1e-4)
    parabola = CELLS + np.array([6, 0]) * (CELLS[..., 1:] / 16) ** 2
    assert flow.compute_bending_loss(parabola, WEIGHTS) == pytest.approx(np.hypot(12, 0.5) - 0.5, rel=1e-3)


def test_rigidity_is_zero_for_a_similarity_but_not_for_a_stretch_or_a_sleeve_of_another_scale():
    assert flow.compute_rigidity_loss(CELLS @ ROTATION, WEIGHTS) == pytest.approx(0, abs=1e-4)
    assert flow.compute_rigidity_loss(CELLS * [1.5, 0.5], WEIGHTS) == pytest.approx(np.hypot(0.5, 0.05) - 0.05, 1e-2)
    assert flow.compute_rigidity_loss(np.concatenate([CELLS, CELLS / 2], 3), WEIGHTS.repeat(2, 3)) > 0.2


def test_the_outline_loss_is_lowest_at_the_true_offset():
    garment = np.zeros((64, 64), bool)
    garment[12:44, 20:52] = True
    worn = np.roll(garment, -6, 1)[None].astype(np.float32)
    costs, identity = flow.build_outline_costs(garment)[None], np.stack(np.meshgrid(*[np.arange(64) + 0.5] * 2), -1)
    compute_loss = jax.jit(
        lambda x: flow.compute_outline_loss(costs, identity[None] + x * np.eye(2)[0], worn, 1 - worn)
    )
    assert np.argmin([compute_loss(offset) for offset in range(13)]) == 6


def test_the_second_gradient_is_scaled_to_a_ratio_of_the_first():
    def compute_loss(x):
        first, second = split_balanced(x, 0.5)
        return 4 * first[0] + 1000 * second[1]

    np.testing.assert_allclose(jax.grad(compute_loss)(jnp.zeros(2)), [4, 2], rtol=1e-6)
