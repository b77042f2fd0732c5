"""Scores of whole sets of pictures, from a row of features or logits for each. All are computed in float64."""

import numpy as np
from scipy.special import rel_entr, softmax

KERNEL_SUBSETS, KERNEL_SUBSET_SIZE = 100, 1000
SCORE_SPLITS = 10


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """|m1 - m2|^2 + tr(C1 + C2 - 2 (C1 C2)^(1/2)), between Gaussians fitted to the rows (Heusel et al. 2017).

    With C = R'R, the root's trace is the sum of the singular values of R1 R2'. That stays real and exact when there
    are fewer rows than columns, where a general matrix root does not.
    """

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = rows.mean(0, dtype=np.float64)
        return mean, np.linalg.qr(rows - mean, mode="r") / np.sqrt(len(rows) - 1)

    (mean1, factor1), (mean2, factor2) = fit(first), fit(second)
    root = np.linalg.norm(factor1 @ factor2.T, "nuc")
    return max(0.0, float(np.sum((mean1 - mean2) ** 2) + np.sum(factor1**2) + np.sum(factor2**2) - 2 * root))


def kernel_distance(
    first: np.ndarray, second: np.ndarray, subset_size: int = KERNEL_SUBSET_SIZE
) -> tuple[float, float]:
    """The unbiased squared MMD under the kernel (x.y / d + 1)^3 (Binkowski et al. 2018). It can be below 0.

    Returns its mean and standard deviation over seeded subsets.
    """
    size, rng = min(len(first), len(second), subset_size), np.random.default_rng(0)

    def kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x @ y.T / x.shape[1] + 1) ** 3

    def estimate() -> float:
        x, y = (rng.choice(rows, size, replace=False).astype(np.float64) for rows in (first, second))
        within = kernel(x, x) + kernel(y, y)
        return (within.sum() - within.trace()) / (size * (size - 1)) - 2 * kernel(x, y).mean()

    estimates = [estimate() for _ in range(1 if len(first) == len(second) == size else KERNEL_SUBSETS)]
    return float(np.mean(estimates)), float(np.std(estimates))


def classifier_score(logits: np.ndarray, splits: int = SCORE_SPLITS) -> tuple[float, float]:
    """exp E[KL(p(y|x) || p(y))] (Salimans et al. 2016): its mean and standard deviation over seeded splits.

    The rows are shuffled, since files in the order of their names are often in the order of their kinds.
    """
    chances = softmax(np.random.default_rng(0).permutation(logits).astype(np.float64), axis=1)
    scores = [np.exp(rel_entr(part, part.mean(0)).sum(1).mean()) for part in np.array_split(chances, splits)]
    return float(np.mean(scores)), float(np.std(scores))
