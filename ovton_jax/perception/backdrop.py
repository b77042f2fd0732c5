"""The plain backdrop of a product shot: its colour at every pixel, and the soft shadows on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ovton_jax.image.fields import brightest, dilated
from ovton_jax.labels import Mask

_GRID = 48  # samples along each side, for the fit
_CORNER_TOLERANCE = 10  # grey levels


@dataclass(frozen=True, kw_only=True)
class Backdrop:
    colour: np.ndarray  # float32 (height, width, 3)
    tolerance: float  # grey levels that noise may explain
    grain: float  # the most detail that noise may explain
    share: float  # of the border that it explains


def difference(image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The largest difference over the channels."""
    return brightest(abs(image - colour))


def find_backdrop(image: np.ndarray, detail: np.ndarray, free: Mask) -> Backdrop:
    """A quadratic surface of colour, grown along the `free` part of the border from the corner that explains most."""
    rows, columns = (np.linspace(0, side - 1, _GRID).round().astype(int) for side in image.shape[:2])
    samples, detail, free = (array[np.ix_(rows, columns)] for array in (image, detail, free))
    y, x = np.mgrid[-1 : 1 : _GRID * 1j, -1 : 1 : _GRID * 1j]
    terms = np.dstack([np.ones_like(x), x, y, x * x, x * y, y * y])
    border = np.maximum(abs(x), abs(y)) > 0.94
    border = border & free if (border & free).any() else border
    # A tightly cropped garment may fill most of the border, but seldom the corners, and least of all the top ones.
    weights = border * (1 + 8 * (np.minimum(abs(x), abs(y)) > 0.8) * (1 + (y < 0)))

    fits = []
    for row, column in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        colour = np.broadcast_to(samples[row, column], samples.shape)
        for _ in range(5):
            inliers = border & (difference(samples, colour) < _CORNER_TOLERANCE)
            colour = _surface(terms, samples, inliers) if inliers.any() else colour
        grey = np.ptp(samples[row, column]) < 25
        fits.append((weights[inliers].sum() * (1 + 2 * grey), colour, inliers))
    _, colour, inliers = max(fits, key=lambda fit: fit[0])
    share = inliers.sum() / border.sum()
    tolerance = float(_CORNER_TOLERANCE)
    for _ in range(3 if inliers.any() else 0):
        errors = difference(samples, colour)
        tolerance = 1.5 + 2.5 * float(np.median(errors[inliers]))
        inliers = border & (errors < tolerance)
        colour = _surface(terms, samples, inliers)
    colour = cv2.resize(colour.astype(np.float32), image.shape[1::-1])
    grain = 0.25 + 2.5 * float(np.median(detail[inliers])) if inliers.any() else 0.0
    return Backdrop(colour=colour, tolerance=tolerance, grain=grain, share=share)


def _surface(terms: np.ndarray, samples: np.ndarray, inliers: Mask) -> np.ndarray:
    """Ridge regression: slopes and curves that the inliers do not show stay zero."""
    known = terms[inliers]
    ridge = np.diag([0, 0.05, 0.05, 0.3, 0.3, 0.3])
    return terms @ np.linalg.solve(known.T @ known + ridge, known.T @ samples[inliers])


def detail_of(image: np.ndarray) -> np.ndarray:
    """The strength of edges and texture nearby, in grey levels. Smooth shading has none."""
    fine = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (0, 0), 0.8)
    return dilated(abs(fine - cv2.GaussianBlur(fine, (0, 0), 1.5)), 1)


def backdrop_like(image: np.ndarray, detail: np.ndarray, backdrop: Backdrop) -> tuple[Mask, Mask]:
    """Pixels with the backdrop's colour, and pixels that could be a soft shadow on it: smooth, darker and untinted."""
    # The median takes out JPEG ringing, which would pass for pale cloth.
    offset = cv2.medianBlur(image, 5) - backdrop.colour
    light = cv2.cvtColor(offset, cv2.COLOR_RGB2GRAY)
    tint = difference(offset, light[..., None])
    # JPEG smears colour across blocks of 16 pixels.
    untinted = tint < backdrop.tolerance + 1 + 0.2 * dilated(tint, 14) - 0.05 * np.minimum(light, 0)
    plain = untinted & (abs(light) < backdrop.tolerance + 0.015 * dilated(abs(light), 6))
    dim = (light < -3) & (light > -0.5 * backdrop.colour[..., 1])
    return plain, untinted & dim & (detail < 0.55 + backdrop.grain - 0.015 * light)


def find_shadows(shaded: Mask, clear: Mask) -> Mask:
    """The `shaded` patches that fade into the `clear` backdrop along much of their edge.

    Pale cloth looks shaded too, but an edge parts it from the backdrop nearly all the way round.
    """
    shaded = dilated(dilated(shaded | clear, -1), 1) & ~clear
    count, parts = cv2.connectedComponents(shaded.view(np.uint8), connectivity=4)
    rim = shaded & ~dilated(dilated(shaded, 1), -2)
    fading, whole, broad = (
        np.bincount(parts[pixels], minlength=count) for pixels in (rim & dilated(clear, 2), rim, dilated(shaded, -18))
    )
    return (fading > np.where(broad > 0, 0.35, 0.12) * whole)[parts] & shaded
