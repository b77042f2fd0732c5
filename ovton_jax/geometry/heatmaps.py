"""Points to heatmaps and back. Heatmaps are (..., points, rows, columns); a cell is `stride` pixels wide."""

import jax
import jax.numpy as jnp

from ovton_jax.labels import Size

_MEAN_SHIFT_STEPS = 6


def _bell(centres: jax.Array, cells: int, sigma: float) -> jax.Array:
    return jnp.exp(-0.5 * ((jnp.arange(cells) + 0.5 - centres[..., None]) / sigma) ** 2)


def gaussian_heatmaps(points: jax.Array, grid: Size, stride: int, sigma: float) -> jax.Array:
    """A bell of height 1 and deviation `sigma` cells around each point, which is not rounded to a cell."""
    x, y = jnp.moveaxis(points / stride, -1, 0)
    return _bell(y, grid[0], sigma)[..., :, None] * _bell(x, grid[1], sigma)[..., None, :]


def heatmap_peaks(heatmaps: jax.Array, stride: int, window: float = 2.0) -> tuple[jax.Array, jax.Array]:
    """Each non-negative map's main peak in pixels, and the share of the map's mass near that peak.

    Mean shift from the hottest cell, under a Gaussian of `window` cells: unlike a parabola through three cells it
    averages out noise, and unlike the whole map's mean it is not pulled towards a second peak.
    """
    rows, columns = heatmaps.shape[-2:]
    centres = jnp.stack(jnp.meshgrid(jnp.arange(columns), jnp.arange(rows)), -1) + 0.5
    peak = centres.reshape(-1, 2)[heatmaps.reshape(*heatmaps.shape[:-2], -1).argmax(-1)]
    heatmaps = heatmaps + 1e-12  # an empty map has no mean
    for _ in range(_MEAN_SHIFT_STEPS):
        near = heatmaps * gaussian_heatmaps(peak, (rows, columns), 1, window)
        mass = near.sum((-2, -1))
        peak = jnp.einsum("...hw,hwc->...c", near, centres, precision="highest") / mass[..., None]
    return peak * stride, mass / heatmaps.sum((-2, -1))
