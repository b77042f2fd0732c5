"""Recognises the output directories of release 0.4.0, which recorded no owner."""

import html
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from ovton_jax.batch.completion_records import get_record_path, read_record
from ovton_jax.batch.previews import PREVIEW_DIRECTORY
from ovton_jax.batch.report import PAGE_NAME, REPORT_NAME
from ovton_jax.data.manifest import Job
from ovton_jax.io.files import digest_of

_TABLE_HEADER = "<tr><th>Id</th><th>Person</th><th>Garments</th><th>Result (synthetic)</th></tr>\n"
_ROW = re.compile(r"<tr><td>(.*?)</td><td>(.*?)</td><td>(.*?)</td><td>(.*?)</td></tr>\n", re.DOTALL)
_LINK = re.compile(r'<a href="([^"]*)"')


def is_legacy_output_of(directory: Path, jobs: Sequence[Job]) -> bool:
    """Whether 0.4.0 wrote the page and the report, and `jobs` has each successful row with the same images."""
    try:
        _, header, table = (directory / PAGE_NAME).read_text("utf-8").partition(_TABLE_HEADER)
        if not header or _ROW.sub("", table) != "</table>\n":
            return False
        lines = (directory / REPORT_NAME).read_bytes().splitlines()
        if not all({"id", "status", "error"} <= json.loads(line).keys() for line in lines):
            return False
        jobs_by_id = {job.id: job for job in jobs}
        for row_id, person, garments, result in _ROW.findall(table):
            if _LINK.match(result):
                links = [unquote(link, errors="surrogateescape") for link in _LINK.findall(person + garments)]
                pairs = zip(links, jobs_by_id[html.unescape(row_id)].photos.values(), strict=True)
                if not all(_links_to_image(directory, link, path) for link, path in pairs):
                    return False
    except (OSError, ValueError, KeyError, AttributeError):
        return False
    return True


def _links_to_image(directory: Path, link: str, path: Path) -> bool:
    if link.startswith(f"{PREVIEW_DIRECTORY}/"):
        return digest_of(path).startswith(Path(link).stem)
    target = Path(os.path.normpath(directory.absolute() / link))
    # After the directory has moved, only the file's name can be compared.
    return target.resolve() == path.resolve() if target.exists() else target.name == path.name


def is_legacy_image(directory: Path, path: Path) -> bool:
    """Whether a completion record of 0.4.0 holds the digest of `path`, a row's result or sheet."""
    row_ids = {path.stem, path.stem.removesuffix(".debug")}
    records = [read_record(get_record_path(directory, row_id)) for row_id in row_ids]
    return any(digest_of(path) in record.get("state", ()) for record in records)
