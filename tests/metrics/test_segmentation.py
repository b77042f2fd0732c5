import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torchmetrics.functional.classification import multiclass_jaccard_index

from ovton_jax.labels import UNLABELLED
from ovton_jax.metrics.segmentation import overlaps


@pytest.mark.parametrize("as_array", [np.asarray, jnp.asarray])
def test_iou_matches_torchmetrics(as_array):
    rng = np.random.default_rng(0)
    predicted, truth = rng.choice(4, (2, 9, 7)), rng.choice([0, 1, 2, 3, UNLABELLED], (2, 9, 7))
    shared, union = overlaps(as_array(predicted), as_array(truth), {"none": (0,), "one": (1,), "two": (2, 3)})
    grouped = (torch.tensor(np.where(labels == 3, 2, labels)) for labels in (predicted, truth))
    expected = multiclass_jaccard_index(*grouped, 3, average=None, ignore_index=UNLABELLED)
    np.testing.assert_allclose(shared.sum(0) / union.sum(0), expected, rtol=1e-6)
