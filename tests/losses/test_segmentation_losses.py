import jax
import numpy as np
import torch

from ovton_jax.labels import UNLABELLED
from ovton_jax.losses.segmentation import class_shares, cross_entropy, dice
from ovton_jax.metrics.segmentation import overlaps


def test_cross_entropy_matches_pytorch_on_finer_labels_with_gaps():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1, 4, 3, 5)).astype(np.float32)
    labels = rng.choice([0, 1, 2, 3, 4, UNLABELLED], size=(1, 8, 6))
    enlarged = torch.tensor(logits.repeat(2, 1).repeat(2, 2)).permute(0, 3, 1, 2)
    expected = torch.nn.functional.cross_entropy(enlarged, torch.tensor(labels), ignore_index=UNLABELLED)
    np.testing.assert_allclose(cross_entropy(logits, class_shares(labels, logits))[0], expected, rtol=1e-5)


def test_dice_and_iou_of_known_overlaps():
    truth, predicted = (np.tile(np.arange(8) < edge, (1, 8, 1)).astype(np.uint8) for edge in (4, 6))
    logits = 50 * jax.nn.one_hot(predicted, 2)
    np.testing.assert_allclose(dice(logits, class_shares(truth, logits)), 1 - (8 / 10 + 4 / 6) / 2, atol=1e-4)
    np.testing.assert_array_equal(np.ravel(overlaps(predicted, truth, {"one": (1,)})), [32, 48])
