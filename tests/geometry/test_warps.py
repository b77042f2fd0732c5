from functools import partial

import jax
import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator
from scipy.linalg import lstsq
from scipy.spatial.transform import Rotation
from skimage.transform import ThinPlateSplineTransform

from ovton_jax.geometry.mls import moving_least_squares
from ovton_jax.geometry.tps import thin_plate_spline

KINDS = ("affine", "similarity", "rigid")
WARPS = {"tps": thin_plate_spline} | {kind: partial(moving_least_squares, kind=kind) for kind in KINDS}
COUNT = 12
TURN = np.array([[0.8, -0.6], [0.6, 0.8]])
MOST_GENERAL = {"rigid": TURN, "similarity": 1.7 * TURN, "affine": np.array([[1.3, 0.4], [-0.2, -0.7]])}
every_warp = pytest.mark.parametrize("name", WARPS)


def problem(seed):
    """Source, target and queries, in the pixels of a 512-wide picture."""
    random = np.random.default_rng(seed)
    source = random.uniform(50, 450, (COUNT, 2))
    return source, source @ TURN + random.normal(40, 15, source.shape), random.uniform(0, 512, (COUNT, 2))


def assert_within(pixels, actual, expected):
    np.testing.assert_allclose(actual, expected, atol=pixels, rtol=0, equal_nan=False)


@pytest.mark.parametrize("smoothing", [0.0, 0.01, 1.0])
def test_tps_equals_scipy(smoothing):
    for seed in range(20):
        source, target, queries = problem(seed)
        spline = RBFInterpolator(source, target, kernel="thin_plate_spline", smoothing=smoothing * source.var(0).sum())
        assert_within(0.05, thin_plate_spline(source, target, queries, smoothing=smoothing), spline(queries))


def test_tps_equals_scikit_image():
    source, target, queries = problem(0)
    expected = ThinPlateSplineTransform.from_estimate(source, target)(queries)
    assert_within(0.05, thin_plate_spline(source, target, queries), expected)


def test_tps_equals_booksteins_square():
    """Raising two opposite corners of a square and lowering the others bends it by an alternating sum of kernels."""
    square, signs = np.array([[0, 1], [-1, 0], [0, -1], [1, 0]]), np.array([1, -1, 1, -1])
    queries = np.random.default_rng(0).uniform(-2, 2, (COUNT, 2))
    radii = np.linalg.norm(queries[:, None] - square, axis=-1)
    lift = (radii**2 * np.log(radii)) @ signs / (2 * np.log(2))
    warped = thin_plate_spline(square, square + np.outer(signs, [0, 1]), queries)
    assert_within(1e-4, warped, queries + np.outer(lift, [0, 1]))


def least_squares_at(query, source, target, kind, alpha):
    """Equation 1 of Schaefer et al., by general solvers."""
    weights = np.square(source - query).sum(1) ** -alpha
    if kind == "rigid":
        p_star, q_star = (np.average(points, 0, weights) for points in (source, target))
        # A shared vertical vector keeps the rotation in the plane.
        p, q = (np.pad(points, [(0, 1), (0, 1)]) for points in (source - p_star, target - q_star))
        p[-1, 2] = q[-1, 2] = 1e3
        rotation, _ = Rotation.align_vectors(q, p, [*weights, weights.sum()])
        return rotation.apply([*(query - p_star), 0])[:2] + q_star

    def design(x, y):
        if kind == "affine":
            return np.array([[x, y, 1, 0, 0, 0], [0, 0, 0, x, y, 1]])
        return np.array([[x, -y, 1, 0], [y, x, 0, 1]])

    root = np.sqrt(weights).repeat(2)
    rows = np.concatenate([design(*point) for point in source])
    return design(*query) @ lstsq(rows * root[:, None], target.ravel() * root)[0]


@pytest.mark.parametrize("alpha", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("kind", KINDS)
def test_mls_equals_a_least_squares_fit_at_each_point(kind, alpha):
    for seed in range(10):
        source, target, queries = problem(seed)
        expected = [least_squares_at(query, source, target, kind, alpha) for query in queries]
        assert_within(0.05, moving_least_squares(source, target, queries, kind=kind, alpha=alpha), expected)


def test_mls_refuses_an_unknown_kind():
    with pytest.raises(ValueError, match="rigid"):
        moving_least_squares(*problem(0), kind="stiff")


@every_warp
@pytest.mark.parametrize("scale", [1 / 512, 1, 16])
def test_control_points_land_on_their_targets_at_any_scale(name, scale):
    for seed in range(20):
        source, target, _ = (scale * (points + 1000) for points in problem(seed))
        assert_within(0.05 * scale, WARPS[name](source, target, source), target)


@every_warp
def test_a_map_of_the_warps_own_kind_is_reproduced(name):
    matrix = MOST_GENERAL.get(name, MOST_GENERAL["affine"])
    for seed in range(20):
        source, _, queries = problem(seed)
        assert_within(0.05, WARPS[name](source, source @ matrix + 9, queries), queries @ matrix + 9)


@every_warp
def test_batches_broadcast_and_padding_is_ignored(name):
    (source, target, queries), other = problem(0), problem(1)
    valid = np.arange(COUNT) < [[7], [COUNT]]
    sources, targets = (np.where(valid[..., None], pair, np.nan) for pair in [(source, other[0]), (target, other[1])])
    warped = WARPS[name](sources, targets, queries, valid=valid)
    assert_within(0.01, warped[0], WARPS[name](source[:7], target[:7], queries))
    assert_within(0.01, warped[1], WARPS[name](*other[:2], queries))


@every_warp
def test_gradients_are_right_and_stay_finite_when_points_degenerate(name):
    def total(source, target, queries, count):
        return WARPS[name](source, target, queries, valid=np.arange(COUNT) < count).sum()

    value_and_gradients = jax.jit(jax.value_and_grad(total, (0, 1, 2)))
    source, target, queries = points = np.array(problem(0))
    step = 0.1 * np.random.default_rng(1).normal(size=points.shape)
    ahead, behind = (value_and_gradients(*moved, COUNT)[0] for moved in (points + step, points - step))
    slope = np.vdot(value_and_gradients(*points, COUNT)[1], step)
    assert slope == pytest.approx(float(ahead - behind) / 2, abs=5e-3)

    twins, line, spot = source[np.arange(COUNT) // 2], source[:, :1] * [1, 0.3], np.full_like(source, 77.7)
    for case in [
        (source, target, source, COUNT),
        (twins, target, twins, COUNT),
        (line, target, queries, COUNT),
        (spot, target, spot, COUNT),
        (source, spot, queries, COUNT),
        *((source, target, source, count) for count in range(3)),
        (np.where(np.arange(COUNT)[:, None] < 7, source, np.nan), target, queries, 7),
    ]:
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(value_and_gradients(*case)))


@every_warp
def test_degenerate_points_give_the_simplest_map(name):
    source, target, queries = problem(0)
    for degenerate in (source[:, :1] * [1, 0.3], np.full_like(source, 77.7)):
        assert_within(0.05, WARPS[name](degenerate, degenerate + 20, queries), queries + 20)
    twins = source[np.arange(COUNT) // 2]
    apart = target[np.arange(COUNT) // 2] + np.resize([5, -5], COUNT)[:, None]
    assert_within(0.1, WARPS[name](twins, apart, twins)[::2], target[: COUNT // 2])
