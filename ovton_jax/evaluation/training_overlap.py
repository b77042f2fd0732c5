"""Warns when weights are scored on data that they may have learnt from, going by their provenance."""

from pathlib import Path

from ovton_jax.data.records import find_scoring_split
from ovton_jax.weights.exported import BUNDLED, list_training_sets


def describe_overlap(weights: str | None, directory: Path, *, is_viton_hd: bool) -> list[str]:
    """`is_viton_hd` says that `directory` is a test split in that set's layout."""
    sets, subject = (
        list_training_sets(weights or BUNDLED),
        f"The weights {weights}" if weights else "The bundled weights",
    )
    notes = []
    if (directory.resolve().name, find_scoring_split(directory)) in sets:
        notes.append(f"{subject} learnt from {directory}, which flatters them: score another set.")
    if is_viton_hd:
        for name, split in sorted(sets):
            if split == "test":
                notes.append(f"{subject} derive from training on {name}'s test photos, so that split flatters them.")
        if any(not split for name, split in sets if not name.startswith("drawn")):
            notes.append(
                f"{subject} do not record all their data. Any from the bundled ones have seen VITON-HD's test photos."
            )
    return notes
