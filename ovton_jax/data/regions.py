"""Photos as the `lite` appearance stage sees them."""

import cv2
import numpy as np

from ovton_jax.image.fields import mirror_fill
from ovton_jax.labels import PAINTED, LabelMap, Mask, Parse, Picture, mask_of

_BACKDROP = 200


def interior(layout: LabelMap, margin: int) -> Mask:
    """The pixels with no other class within `margin`."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1,) * 2)
    return cv2.erode(layout, disc) == cv2.dilate(layout, disc)


def isolated(picture: Picture, layout: LabelMap) -> Picture:
    """Garments and limbs on flat colours, so that nothing is spent on faces and scenery, which a try-on keeps.

    A parse's edges are a little out, so each region's rim is filled from within, or the generator would learn halos.
    """
    picture = mirror_fill(picture, interior(layout, 2))
    counts = np.maximum(np.bincount(layout.ravel(), minlength=len(Parse)), 1)
    means = np.stack(
        [np.bincount(layout.ravel(), channel.ravel(), len(Parse)) / counts for channel in cv2.split(picture)], -1
    )
    means[Parse.BACKGROUND] = _BACKDROP
    return np.where(mask_of(layout, PAINTED)[..., None], picture, means.round().astype(np.uint8)[layout])
