"""A report is JSON. Each figure in it carries its protocol, its network and its sample count."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ovton_jax.io.files import stamp_of

type Report = dict[str, Any]


def figure(
    value: float | None, samples: int | dict[str, int], network: str | None, protocol: str, **more: Any
) -> Report:
    """A `value` of None could not be measured, and a `note` in `more` says why. Other Nones are left out."""
    extras = {name: extra for name, extra in more.items() if extra is not None}
    return {"value": value, "samples": samples, "network": network, "protocol": protocol, **extras}


def as_json(report: Report) -> str:
    return json.dumps(report, indent=2, allow_nan=False)


def sign_report(report: Report, job_key: str) -> Report:
    """Adds `signature`, by which the job `job_key` recognises its own unedited report."""
    return {**report, "signature": stamp_of(job_key, as_json(report))}


def is_signed_report(path: Path, job_key: str) -> bool:
    try:
        report = json.loads(path.read_bytes())
        return report == sign_report({name: value for name, value in report.items() if name != "signature"}, job_key)
    except (OSError, ValueError, AttributeError):
        return False


def notes(report: Report) -> Iterator[str]:
    """What a reader of the figures should know, a line each."""
    yield from report.get("notes", ())
    yield from (f"{name}: {figure['note']}" for name, figure in report.get("figures", {}).items() if "note" in figure)
