"""Records the terms of a prepared set: those of its images, and those of any networks that labelled it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically
from ovton_jax.terms import Terms, combine_terms

TERMS_FILE = "ovton_terms.json"


@dataclass(frozen=True)
class SetTerms:
    images: str = Terms.UNKNOWN  # with the labels that came with them
    added_labels: str = Terms.UNRESTRICTED

    @classmethod
    def read_directory(cls, directory: Path) -> "SetTerms":
        path = directory / TERMS_FILE
        try:
            terms = cls(**json.loads(path.read_bytes())) if path.exists() else cls()
            terms.combine_parts()
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: delete it, and prepare the set again.") from error
        return terms

    def combine_parts(self) -> Terms:
        return combine_terms((self.images, self.added_labels))


def record_terms(directory: Path, new: SetTerms) -> None:
    """Call it before the set gains anything under `new`. The recorded terms only ever become more restrictive."""
    recorded = [SetTerms.read_directory(directory)] if (directory / TERMS_FILE).exists() else []
    merged = SetTerms(*map(combine_terms, zip(*(asdict(terms).values() for terms in (new, *recorded)), strict=True)))
    if [merged] != recorded:
        write_atomically(directory / TERMS_FILE, json.dumps(asdict(merged), indent=1).encode())
