import jax
import numpy as np
import torch
from torch.nn import functional

from ovton_jax.losses.detection import BACKGROUND, IGNORED, detection_losses, match_anchors

# Their overlaps with the first box are 1, 0.6, 0.45, 0.3 and 0; the last one has 0.25 with the second box.
ANCHORS = np.array([[0, 0, 10, 10], [0, 0, 10, 6], [0, 0, 10, 4.5], [0, 0, 10, 3], [20, 20, 30, 30]], np.float32)
BOXES = np.array([[0, 0, 10, 10], [20, 20, 25, 25], [0, 0, 10, 3]], np.float32)
CATEGORIES = np.array([2, 0, BACKGROUND])
LOGITS, OFFSETS = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32) * [[[2]], [[0.2]]]


def torch_focal(logits, labels):
    logits, labels = torch.tensor(logits), torch.tensor(labels)
    entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return (torch.where(labels > 0, 0.25, 0.75) * (1 - torch.exp(-entropy)) ** 2 * entropy).sum()


def test_anchors_are_matched_by_overlap_and_padding_boxes_match_none():
    assert match_anchors(ANCHORS, BOXES, CATEGORIES >= 0).tolist() == [0, 0, IGNORED, BACKGROUND, 1]


def test_losses_match_pytorch():
    labels = np.zeros((4, 4))
    labels[[0, 1, 3], [2, 2, 0]] = 1
    targets = [[0, 0, 0, 0], [0, 2 / 6, 0, np.log(10 / 6)], [-0.25, -0.25, np.log(0.5), np.log(0.5)]]
    box = functional.smooth_l1_loss(
        torch.tensor(OFFSETS[[0, 1, 4]]), torch.tensor(np.array(targets)), beta=1 / 9, reduction="sum"
    )
    np.testing.assert_allclose(
        jax.jit(detection_losses)(LOGITS, OFFSETS, ANCHORS, BOXES, CATEGORIES),
        [torch_focal(LOGITS[[0, 1, 3, 4]], labels) / 3, box / 3],
        rtol=1e-5,
    )


def test_a_picture_without_garments_is_all_background_and_has_finite_gradients():
    total = jax.jit(jax.value_and_grad(lambda *arguments: sum(detection_losses(*arguments)), argnums=1))
    loss, offset_gradient = total(LOGITS, OFFSETS, ANCHORS, np.zeros((2, 4)), np.full(2, BACKGROUND))
    np.testing.assert_allclose(loss, torch_focal(LOGITS, np.zeros((5, 4))), rtol=1e-5)
    np.testing.assert_array_equal(offset_gradient, 0)
