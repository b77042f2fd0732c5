import numpy as np
import pytest
import torch
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.inception import InceptionScore
from torchmetrics.image.kid import poly_mmd

from ovton_jax.metrics.distributions import classifier_score, frechet_distance, kernel_distance

WIDTH = 12


class Unchanged(torch.nn.Identity):
    num_features = WIDTH


def rows(count, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, WIDTH)) @ rng.normal(size=(WIDTH, WIDTH)) / 3 + rng.normal(size=WIDTH)


@pytest.mark.parametrize("counts", [(200, 150), (5, 8)])
def test_the_frechet_distance_matches_torchmetrics(counts):
    first, second = rows(counts[0], 0), rows(counts[1], 1)
    theirs = FrechetInceptionDistance(Unchanged())
    theirs.update(torch.tensor(first), real=True)
    theirs.update(torch.tensor(second), real=False)
    assert frechet_distance(first, second) == pytest.approx(theirs.compute().item(), rel=1e-6)


def test_a_shift_is_its_squared_length_away_even_with_few_rows():
    assert frechet_distance(rows(3, 0), rows(3, 0) + 2) == pytest.approx(4 * WIDTH, rel=1e-12)


def test_the_kernel_distance_matches_torchmetrics():
    first, second = rows(300, 0), rows(300, 1)
    whole = poly_mmd(torch.tensor(first), torch.tensor(second)).item()
    assert kernel_distance(first, second) == pytest.approx((whole, 0), rel=1e-10)
    mean, deviation = kernel_distance(first, second, subset_size=50)
    assert 0 < deviation < whole / 2
    assert mean == pytest.approx(whole, abs=0.4 * deviation)  # four standard errors of 100 subsets


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_classifier_score_matches_torchmetrics():
    theirs = InceptionScore(Unchanged(), splits=1)
    theirs.update(torch.tensor(rows(100, 0)))
    assert classifier_score(rows(100, 0), splits=1)[0] == pytest.approx(theirs.compute()[0].item(), rel=1e-10)


def test_sure_and_even_classes_score_their_count_even_when_sorted():
    assert classifier_score(np.eye(4).repeat(1000, 0) * 1000)[0] == pytest.approx(4, rel=0.01)
