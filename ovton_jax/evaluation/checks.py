"""The checks of `evaluate compare`: repainting a person's own top, swapping tops, and street outfits' colours."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovton_jax.data.layout import PhotoFolder
from ovton_jax.errors import InputError
from ovton_jax.evaluation.features import REPAINT_NETWORK, load_patch_features, load_perceptual_distance
from ovton_jax.evaluation.paired_images import list_pairs
from ovton_jax.evaluation.real_patches import load_real_patches
from ovton_jax.evaluation.settings import CheckOptions
from ovton_jax.image.fields import grown
from ovton_jax.labels import (
    ARMS,
    LOWER_CLOTHES,
    UPPER_CLOTHES,
    LabelledPhoto,
    LabelMap,
    Mask,
    Parse,
    Picture,
    body_parts,
    mask_of,
)
from ovton_jax.metrics.body import average_worst_quarter, compute_arms_right, compute_body_lost
from ovton_jax.metrics.pictures import cie76, srgb_to_lab
from ovton_jax.metrics.realism import compute_nearest_patch_distance
from ovton_jax.metrics.repaint import RepaintScores, paint_green, repaint_scores, summarise

_REALISM_LABELS, _REALISM_DILATION = (*UPPER_CLOTHES, Parse.NECK, *ARMS), 8  # pixels
_STREET_LABELS = {"top": (Parse.TOP,), "bottom": LOWER_CLOTHES}
_LEAST_GARMENT = 2500  # pixels of a reference; a strip between a coat's lapels has less
_LEAST_REGION = 200  # pixels, for a median colour


@dataclass(frozen=True)
class Case:
    name: str
    person: Picture
    outfit: Mapping[str, Picture]
    score: Callable[[Picture], Any]


@dataclass(frozen=True, kw_only=True)
class Check:
    folder: str  # within the folder of check photos
    uses_pairs: bool = False  # if so, `CheckOptions.pairs_directory` replaces `folder`
    slots: tuple[str, ...]
    cases: Callable[[Path, CheckOptions], Iterator[Case]]
    summarise: Callable[[Sequence[Any]], dict[str, Any]]
    network: str | None
    protocol: str


class _PairScores(NamedTuple):
    repaint: RepaintScores
    arms_right: float | None
    body_lost: float | None
    lpips: float | None


def _repaint_cases(directory: Path, options: CheckOptions) -> Iterator[Case]:
    pairs, features = list_pairs(directory)[:: options.stride], load_patch_features()
    compute_lpips = load_perceptual_distance(options.vgg) if options.vgg else None

    def score_result(photo: Picture, parse: LabelMap, painted: Picture, result: Picture) -> _PairScores:
        top = mask_of(parse, UPPER_CLOTHES)
        return _PairScores(
            repaint_scores(photo, painted, result, top, parse == Parse.FACE, features, person_mask=parse > 0),
            compute_arms_right(photo, result, mask_of(parse, ARMS)),
            compute_body_lost(photo, result, top, parse == Parse.BACKGROUND),
            float(compute_lpips(result, photo)) if compute_lpips else None,
        )

    for pair in pairs:
        photo, parse = pair.read_person()
        if (garment := mask_of(parse, UPPER_CLOTHES)).any():
            painted, outfit = paint_green(photo, garment), {"top": pair.read_top()}
            yield Case(pair.name, painted, outfit, partial(score_result, photo, parse, painted))


def _repaint_summary(scores: Sequence[_PairScores]) -> dict[str, Any]:
    repaint, arms_right, body_lost, lpips = zip(*scores, strict=True)
    summary = summarise(repaint)
    return {
        "likeness_ratio": summary.likeness_ratio,
        **asdict(summary),
        "lpips": None if None in lpips else float(np.mean(lpips)),
        "arms_right": average_worst_quarter(arms_right, higher_is_better=True),
        "body_lost": average_worst_quarter(body_lost, higher_is_better=False),
    }


def _generate_swap_cases(directory: Path, options: CheckOptions) -> Iterator[Case]:
    """Each person gets the next person's top."""
    pairs, features = list_pairs(directory)[:: options.stride], load_patch_features()
    if len(pairs) < 2 or options.real_directory is None:
        raise InputError(f"The swap check needs --real, and two pairs in {directory}.")
    real_patches = load_real_patches(options.real_directory, (pair.path for pair in pairs if pair.path), features)

    def measure_distance(mask: Mask, image: Picture) -> float:
        return compute_nearest_patch_distance(features(image), mask, real_patches)

    def score_result(mask: Mask, get_photo_distance: Callable[[], float], result: Picture) -> tuple[float, float]:
        return measure_distance(mask, result), get_photo_distance()

    for pair, other in zip(pairs, [*pairs[1:], pairs[0]], strict=True):
        photo, parse = pair.read_person()
        if (mask := grown(mask_of(parse, _REALISM_LABELS), _REALISM_DILATION)).any():
            score = partial(score_result, mask, cache(partial(measure_distance, mask, photo)))
            yield Case(f"{pair.name}_{other.name}", photo, {"top": other.read_top()}, score)


def _summarize_swaps(distances: Sequence[tuple[float, float]]) -> dict[str, Any]:
    result, photo = np.mean(distances, axis=0).tolist()
    return {"realism_ratio": result / photo, "result_distance": result, "photo_distance": photo}


def _street_cases(folder: Path, options: CheckOptions) -> Iterator[Case]:
    """Each person gets the top and the bottom of two others."""
    photos = PhotoFolder(folder, needs=("parse", "body"))
    wearers: dict[str, list[int]] = {slot: [] for slot in _STREET_LABELS}
    for index in range(len(photos)):
        photo = photos[index]
        for slot in wearers:
            if _garment(photo, slot).sum() > _LEAST_GARMENT:
                wearers[slot].append(index)
    if min(map(len, wearers.values())) < 2:
        raise InputError(f"{folder} needs two people in a top and two in a bottom, each with a parse and a body map.")
    for index in range(0, len(photos), options.stride):
        person, references = photos[index], {}
        for offset, slot in enumerate(wearers):
            others = [other for other in wearers[slot] if other != index]
            references[slot] = photos[others[(index + 3 * offset) % len(others)]]
        outfit = {slot: reference.image for slot, reference in references.items()}
        yield Case(photos.get_stem(index), person.image, outfit, partial(_colour_gaps, person, references))


def _garment(photo: LabelledPhoto, slot: str) -> Mask:
    assert photo.parse is not None
    return mask_of(photo.parse, _STREET_LABELS[slot])


def _window(person: LabelledPhoto, slot: str) -> Mask:
    """The chest or the top of the thighs."""
    assert person.body is not None
    part = mask_of(person.body, body_parts("torso" if slot == "top" else "thigh"))
    if not part.any():
        return part
    first, last = np.quantile(np.nonzero(part)[0], (0.2, 0.55) if slot == "top" else (0.05, 0.35))
    rows = np.arange(len(part))[:, None]
    return part & (rows >= first) & (rows <= last)


def _where_any_would_be(person: LabelledPhoto, slot: str) -> Mask:
    """Outside any coat. True labels place it, so the method has no say."""
    return _window(person, slot) & (_garment(person, slot) | (person.parse == Parse.DRESS))


def _is_long(top: LabelledPhoto) -> bool:
    """Whether it covers the top of its own wearer's thighs, and so would rightly hide a bottom there."""
    thighs = _window(top, "bottom")
    return bool((thighs & _garment(top, "top")).sum() > (thighs & _garment(top, "bottom")).sum())


def _colour_gaps(person: LabelledPhoto, references: Mapping[str, LabelledPhoto], result: Picture) -> dict[str, float]:
    def colour(picture: Picture, mask: Mask) -> np.ndarray:
        return np.median(srgb_to_lab(picture[mask]), axis=0)

    return {
        slot: float(cie76(colour(result, region), colour(reference.image, _garment(reference, slot))))
        for slot, reference in references.items()
        if (region := _where_any_would_be(person, slot)).sum() > _LEAST_REGION
        and not (slot == "bottom" and _is_long(references["top"]))
    }


def _street_summary(outfits: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    gaps = {f"{slot}_gap": [outfit[slot] for outfit in outfits if slot in outfit] for slot in _STREET_LABELS}
    every = [gap for outfit in outfits for gap in outfit.values()]
    means = {name: float(np.mean(values)) for name, values in {"colour_gap": every, **gaps}.items() if values}
    return {**means, "garments": len(every)}


CHECKS = {
    "repaint": Check(
        folder="viton-hd",
        uses_pairs=True,
        slots=("top",),
        cases=_repaint_cases,
        summarise=_repaint_summary,
        network=REPAINT_NETWORK,
        protocol="At 384x512, the top is painted green, its product image (or without one, the photo itself) is "
        "put on, and the result is compared with the photo. "
        "Likeness uses the last layer's patch features at 336x448 (bicubic); colour gaps are CIE76. "
        "Arms right and body lost are means of the worst quarter of people. LPIPS is version 0.1 on VGG-16.",
    ),
    "swap": Check(
        folder="viton-hd",
        uses_pairs=True,
        slots=("top",),
        cases=_generate_swap_cases,
        summarise=_summarize_swaps,
        network=REPAINT_NETWORK,
        protocol="At 384x512, each person gets the next one's top. For each patch on the top, neck and arms (dilated "
        "by 8 pixels), the cosine distance to the nearest patch of every tenth real image, without the scored people. "
        "The results' mean is divided by the untouched photos'.",
    ),
    "street": Check(
        folder="street",
        slots=tuple(_STREET_LABELS),
        cases=_street_cases,
        summarise=_street_summary,
        network=None,
        protocol="Each person gets the top and the bottom of two others. CIE76 between each reference's median colour "
        "and the result's on the chest or the upper thighs, where the true labels show no coat or long top in the way.",
    ),
}
