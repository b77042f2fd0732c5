import numpy as np
from scipy.stats import multivariate_normal

from ovton_jax.geometry.heatmaps import gaussian_heatmaps, heatmap_peaks


def test_a_heatmap_is_a_normal_density_at_the_cells_centres():
    centres = np.stack(np.meshgrid(np.arange(2, 36, 4), np.arange(2, 28, 4)), -1)
    density = multivariate_normal([21.3, 9.1], 6.0**2)
    heatmap = gaussian_heatmaps(np.array([21.3, 9.1]), (7, 9), stride=4, sigma=1.5)
    np.testing.assert_allclose(heatmap, density.pdf(centres) / density.pdf([21.3, 9.1]), atol=1e-6)


def test_peaks_are_found_to_a_fiftieth_of_a_cell():
    points = np.random.default_rng(0).uniform((40, 40), (120, 200), (3, 5, 2))
    found, _ = heatmap_peaks(gaussian_heatmaps(points, (30, 20), 8, 1.5), 8)
    np.testing.assert_allclose(found, points, atol=8 / 50)


def test_a_second_peak_lowers_the_confidence_but_does_not_move_the_point():
    first, second = gaussian_heatmaps(np.array([[6.2, 7.7], [24, 20]]), (30, 30), 1, 1.0)
    points, confidence = heatmap_peaks(np.stack([first, first + 0.5 * second]), 1, window=2.0)
    np.testing.assert_allclose(points, [[6.2, 7.7]] * 2, atol=0.01)
    under_window = 2.0**2 / (2.0**2 + 1.0**2)
    np.testing.assert_allclose(confidence, [under_window, under_window / 1.5], atol=1e-3)


def test_an_empty_heatmap_gives_a_finite_point_and_low_confidence():
    point, confidence = heatmap_peaks(np.zeros((30, 30), np.float32), 4)
    assert np.isfinite(point).all()
    assert confidence < 0.05
