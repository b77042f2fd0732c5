import jax
import numpy as np
from scipy.special import softmax
from scipy.stats import entropy

from ovton_jax.losses.keypoints import heatmap_divergence, heatmap_squared_error, mean_over_hardest, mean_over_known

LOSSES = np.array([[1.0, 9, 4, 2, 6, 3], [5, 5, 5, 5, 5, 5]])
KNOWN = np.array([[True, False, True, True, True, True], [False] * 6])


def test_squared_error_is_summed_over_each_map():
    np.testing.assert_allclose(heatmap_squared_error(np.full((2, 3, 4), 0.5), np.ones((2, 3, 4))), [3, 3])


def test_divergence_matches_scipy():
    logits, targets = np.random.default_rng(0).random((2, 3, 4, 5))
    expected = entropy(targets.reshape(3, -1), softmax(logits.reshape(3, -1), -1), axis=-1)
    np.testing.assert_allclose(heatmap_divergence(logits, targets), expected, atol=1e-5)
    assert not heatmap_divergence(logits, np.zeros_like(targets)).any()


def test_unknown_landmarks_do_not_count():
    np.testing.assert_allclose(mean_over_known(LOSSES, KNOWN), [16 / 5, 0])


def test_mining_trains_only_the_hardest_known_landmarks():
    np.testing.assert_allclose(mean_over_hardest(LOSSES, KNOWN, 0.5), [(6 + 4 + 3) / 3, 0], rtol=1e-6)
    gradient = jax.grad(lambda losses: mean_over_hardest(losses, KNOWN, 0.4).sum())(LOSSES)
    np.testing.assert_allclose(gradient, [[0, 0, 0.5, 0, 0.5, 0], [0] * 6])
