"""The terms of use that weights and prepared data inherit from what they were made from."""

from collections.abc import Iterable
from enum import StrEnum


class Terms(StrEnum):
    """From the least restrictive. `UNRESTRICTED` rests on the user's own declaration about their data."""

    UNRESTRICTED = "unrestricted"
    UNKNOWN = "unknown"
    NON_COMMERCIAL = "non-commercial"


def combine_terms(terms: Iterable[str]) -> Terms:
    """The most restrictive. Raises `ValueError` for a string that is none of `Terms`."""
    return max(map(Terms, terms), key=list(Terms).index, default=Terms.UNRESTRICTED)
