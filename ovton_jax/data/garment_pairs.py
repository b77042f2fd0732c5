"""People paired with the product image of the top that they wear."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import UInt8

from ovton_jax.geometry.frames import Frame, box_of, resample
from ovton_jax.labels import KPVTON_CATEGORIES, Garment, LabelledPhoto, Mask, Size
from ovton_jax.landmarks.fit_flat import fit_flat

GARMENT_MARGIN = 0.15  # around a garment's box, as a fraction of the frame that the warp network sees


@dataclass(frozen=True, kw_only=True)
class GarmentPair:
    person: LabelledPhoto
    product: LabelledPhoto

    @property
    def product_mask(self) -> Mask:
        return np.asarray(self.product.parse) > 0

    def shrink_to(self, longest_side: int) -> "GarmentPair":
        person, product = (Frame.shrunk(x.image.shape, longest_side).photo(x) for x in (self.person, self.product))
        return GarmentPair(person=person, product=product)


type PersonRecord = LabelledPhoto | GarmentPair


def get_person(record: PersonRecord) -> LabelledPhoto:
    return record.person if isinstance(record, GarmentPair) else record


def find_worn_top(person: LabelledPhoto) -> Garment | None:
    """The first top that has one of KP-VTON's categories."""
    return next((top for top in person.garments or () if top.worn and top.category in KPVTON_CATEGORIES), None)


def fit_product_top(record: PersonRecord) -> PersonRecord:
    """Fits landmarks to the mask of a product image that has none."""
    if not isinstance(record, GarmentPair) or record.product.garments:
        return record
    top = fit_flat(record.product_mask, image=record.product.image)
    return replace(record, product=replace(record.product, garments=(top,)))


def find_product_top(record: PersonRecord) -> Garment | None:
    """The landmarks in the product image. None without one, or if its category differs from the worn top's."""
    if not isinstance(record, GarmentPair) or (worn := find_worn_top(record.person)) is None:
        return None
    return next((top for top in record.product.garments or () if top.category == worn.category), None)


def draw_pair(seed: int, size: Size, *, full_length: bool | None = False) -> GarmentPair:
    """With None, `seed` decides `full_length`."""
    from ovton_jax.data.drawn.scenes import draw_flat, draw_person

    category = KPVTON_CATEGORIES[seed % len(KPVTON_CATEGORIES)]
    return GarmentPair(
        person=draw_person(seed, size, category=category, full_length=full_length),
        product=draw_flat(seed, size, category=category),
    )


def sample_garment_view(
    pair: GarmentPair, size: Size, rng: np.random.Generator, *, mirror: bool
) -> UInt8[np.ndarray, "height width 4"]:
    """The garment, framed as at inference, with jitter. Some are spread as if laid flat."""
    channels, spread = (
        np.dstack([pair.product.image, pair.product_mask * np.uint8(255)]),
        rng.uniform(0, 1) * (rng.random() < 0.2),
    )
    if spread:
        channels = _spread_garment(channels, spread)
    box = box_of(channels[..., 3] > 127)
    box += np.tile(rng.normal(0, 0.012, 2) * (box[2:] - box[:2]), 2)
    margin = GARMENT_MARGIN + rng.uniform(-0.06, 0.08)
    frame = Frame.around(box, size, margin=margin, degrees=rng.normal(0, 1.5 + 3 * spread), mirror=mirror)
    return resample(channels, frame.matrix, size)


def _spread_garment(channels: np.ndarray, amount: float) -> np.ndarray:
    """Widens the garment, and moves its outer columns up and outwards, as sleeves lie on a bed."""
    left, top, right, bottom = box_of(channels[..., 3] > 127)
    half_width, height = (right - left) / 2, bottom - top
    rows, columns = np.meshgrid(
        np.arange(top - 0.1 * height, bottom + 4, dtype=np.float32),
        np.arange(-1.6 * half_width, 1.6 * half_width, dtype=np.float32) / half_width,
        indexing="ij",
    )
    columns /= 1 + 0.25 * amount
    outer = np.maximum(np.abs(columns) - 0.65, 0)
    source_x = (left + right) / 2 + half_width * (columns - np.sign(columns) * 0.35 * amount * outer)
    source_y = rows + 0.35 * amount * half_width * outer
    return cv2.remap(channels, source_x.astype(np.float32), source_y.astype(np.float32), cv2.INTER_LINEAR)
