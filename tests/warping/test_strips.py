import numpy as np
import pytest

from ovton_jax.image.fields import polygon_mask
from ovton_jax.warping.strips import Strip, tidy_edges, widest

SIZE = (400, 400)


def test_a_straight_strip_is_a_turned_pair_of_axes():
    start, heading = np.array([120.0, 100.0]), np.array([0.6, 0.8])
    along, across = Strip.through([start, start + 200 * heading], (0, 1)).coordinates(SIZE)
    offsets = np.dstack(np.meshgrid(np.arange(400), np.arange(400))) + 0.5 - start
    true_along, true_across = offsets @ heading / 200, offsets @ [0.8, -0.6]
    near = (np.abs(true_along - 0.5) < 0.6) & (np.abs(true_across) < 50)
    np.testing.assert_allclose(along[near], true_along[near], atol=0.003)
    np.testing.assert_allclose(across[near], true_across[near], atol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_coordinates_undo_points_on_a_bent_strip(seed):
    angles = np.random.default_rng(seed).uniform(-0.5, 0.5, 2)
    joints = np.cumsum([[200, 80], *(100 * np.column_stack([np.sin(angles), np.cos(angles)]))], axis=0)
    strip, stations, offsets = Strip.through(joints, (0, 0.5, 1)), np.linspace(0, 1, 9), np.linspace(-12, 12, 5)
    columns, rows = np.moveaxis(strip.points(stations, offsets).astype(int), -1, 0)
    along, across = strip.coordinates(SIZE)
    np.testing.assert_allclose(along[rows, columns], np.tile(stations[:, None], 5), atol=0.015)
    np.testing.assert_allclose(across[rows, columns], np.tile(offsets, (9, 1)), atol=1)


def test_edges_measure_a_tapering_shape():
    strip = Strip.through([[200, 100], [200, 300]], (0, 1))
    shape = polygon_mask(np.array([[160, 100], [230, 100], [210, 300], [180, 300]], float), SIZE)
    edges, inside = strip.edges(shape, 80), np.abs(strip.stations - 0.5) < 0.45
    at = strip.stations[inside]
    np.testing.assert_allclose(edges[:, inside], [-40 + 20 * at, 30 - 20 * at], atol=2)
    assert np.isnan(edges[:, strip.stations > 1.05]).all()
    sideways, depth = strip.within(np.nan_to_num(edges), strip.coordinates(SIZE))
    assert abs(sideways[200, 195]) < 0.08 and depth[200, 195] == pytest.approx(25, abs=2)


def test_tidy_edges_bridge_notches_and_gaps():
    edges = np.tile([[-20.0], [20.0]], 128)
    edges[1, 40:50], edges[:, 90:] = 5, np.nan
    np.testing.assert_allclose(tidy_edges(edges, np.ones(128, bool), 0.2, 0.03), np.tile([[-20], [20]], 128))
    np.testing.assert_array_equal(
        widest(edges, np.tile([[-30.0], [10.0]], 128))[:, [0, 45, 100]], [[-30] * 3, [20, 10, 10]]
    )
