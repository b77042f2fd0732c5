"""A try-on's quality score and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ovton_jax.inference.cache import LruCache
from ovton_jax.quality.calibration import Calibration
from ovton_jax.quality.signals import FeatureExtractor, Measures, Signals, encode_reference, measure_edit
from ovton_jax.rendering.edits import Edit

_MAX_REMNANT, _MAX_OUTLINE_ERROR, _MAX_LIMB_LOST, _MAX_INVENTED, _MIN_SHOULDER_SPAN = 0.005, 0.36, 0.15, 0.35, 0.42


@dataclass(frozen=True)
class Assessment:
    quality: float
    warnings: dict[str, str]  # a sentence for each code
    measures: Sequence[Measures]  # of each edit


class Assessor:
    def __init__(self, weights: str, cache: LruCache, extract_features: FeatureExtractor) -> None:
        self._calibration, self._extract_features = Calibration.load_file(weights), extract_features
        self._get_reference = partial(cache.compute, partial(encode_reference, extract_features))

    def assess_edits(self, edits: Sequence[Edit], other_people: str | None) -> Assessment:
        """The quality is that of the worst edit. `other_people` describes any others in the image."""
        measured = [measure_edit(edit, self._extract_features, self._get_reference) for edit in edits]
        warnings = {code: message for measures in measured for code, message in find_warnings(measures.signals).items()}
        if other_people:
            warnings["several_people"] = other_people
        return Assessment(round(min(map(self._calibration.compute_quality, measured)), 3), warnings, measured)


def find_warnings(signals: Signals) -> dict[str, str]:
    invented = signals["invented_skin"] + signals["invented_cloth"] + signals["invented_background"]
    checks = {
        "old_garment_left": (signals["old_garment_left"] > _MAX_REMNANT, "Parts of the old garment may still show."),
        "outline_mismatch": (
            signals["outline_error"] > _MAX_OUTLINE_ERROR,
            "The garment's outline differs from the product's.",
        ),
        "limb_lost": (signals["limb_lost"] > _MAX_LIMB_LOST, "Part of a hand or a forearm may be missing."),
        "much_invented": (invented > _MAX_INVENTED, "Much of what the old garment hid had to be invented."),
        "side_view": (
            signals["shoulder_span"] < _MIN_SHOULDER_SPAN,
            "The person is turned aside, but the garment is drawn from the front.",
        ),
    }
    return {code: message for code, (applies, message) in checks.items() if applies}
