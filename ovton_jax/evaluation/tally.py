"""Counts the answers to an A/B study."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist, fmean

from ovton_jax.errors import InputError
from ovton_jax.evaluation.report import Report, figure
from ovton_jax.evaluation.study import SIDES

_NOT_SUCH_A_FILE = (OSError, ValueError, KeyError, TypeError, AttributeError)
_PROTOCOL = (
    "Forced choice. Each pair's votes are averaged first. The interval is Wilson's at 95%, with the pair as the unit, "
    "since votes on one pair are not independent: it speaks for other photos, but only for these raters."
)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """At 95%."""
    weight = NormalDist().inv_cdf(0.975) ** 2 / count
    centre, reach = share + weight / 2, (weight * share * (1 - share) + weight**2 / 4) ** 0.5
    return max(0, (centre - reach) / (1 + weight)), min(1, (centre + reach) / (1 + weight))


def tally(key_path: Path, answer_paths: Sequence[Path]) -> Report:
    try:
        key = json.loads(key_path.read_bytes())
        about = {name: key[name] for name in ("study", "a", "b", "question")}
        a_sides = {number: pair["a"] for number, pair in key["pairs"].items()}
    except _NOT_SUCH_A_FILE as error:
        raise InputError(f"{key_path} is missing, or is not a key that `evaluate study` wrote.") from error
    files: dict[str, Path] = {}
    by_pair, by_rater = defaultdict(list), defaultdict(list)
    for path in answer_paths:
        rater, answers = _read_answers(path, about["study"], a_sides)
        if rater.casefold() in files:
            raise InputError(f"{files[rater.casefold()]} and {path} are both by {rater!r}: give only the last.")
        files[rater.casefold()] = path
        for number, side in answers.items():
            by_pair[number].append(side == a_sides[number])
            by_rater[rater].append(side == a_sides[number])
    if not by_pair:
        raise InputError("The answer files hold no answers.")
    share = fmean(map(fmean, by_pair.values()))
    samples = {"pairs": len(by_pair), "raters": len(by_rater), "votes": sum(map(len, by_pair.values()))}
    result = figure(share, samples, None, _PROTOCOL, interval=wilson_interval(share, len(by_pair)))
    raters = {rater: {"share": fmean(votes), "votes": len(votes)} for rater, votes in by_rater.items()}
    return {**about, "figures": {"Share that prefers a": result}, "raters": raters}


def _read_answers(path: Path, study: str, a_sides: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    try:
        content = json.loads(path.read_bytes())
        of_study, rater, answers = content["study"], content["rater"].strip(), dict(content["answers"])
    except _NOT_SUCH_A_FILE as error:
        raise InputError(f"{path} is missing, or is not a file of answers from a study's page.") from error
    if of_study != study:
        raise InputError(f"{path} answers another study than this key's.")
    if not all(number in a_sides and side in SIDES for number, side in answers.items()):
        raise InputError(f"{path} has an answer that is not left or right for one of the study's pairs.")
    return rater, answers
