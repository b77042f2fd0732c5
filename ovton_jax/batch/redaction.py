"""Removes paths from the messages that a batch stores in its output directory."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ovton_jax.batch.jobs import get_input_files
from ovton_jax.data.manifest import Job

_QUOTED_DIRECTORIES = re.compile(r"""(?<=\s['"])[^'"]*[/\\]""")
_UNQUOTED_DIRECTORIES = re.compile(r"""[^\s'"(]*/(?=[^\s/])""")


class PathRedactor:
    """Known paths are matched exactly, since they may hold spaces."""

    def __init__(self, directory: Path, sources: Sequence[Path]) -> None:
        """`sources` are the manifest, or the list of pairs and its data set."""
        known = {directory, *sources, *(source.parent for source in sources), Path()}
        paths = known | {Path(os.path.abspath(path)) for path in known}  # noqa: PTH100 - as data sets spell them
        self._replacements = {f"{path}{os.sep}": "" for path in paths if path.name}
        self._replacements |= {str(source): source.name for source in sources if source.name}

    def redact_for_report(self, job: Job, error: str) -> str:
        """Refers to each file by its base name."""
        names = {str(path): path.name for path in get_input_files(job).values() if path.name}
        return _remove_directories(self._replace_paths(error, names))

    def redact_for_page(self, job: Job, error: str) -> str:
        return _remove_directories(self.replace_inputs(job, error))

    def replace_inputs(self, job: Job, message: str) -> str:
        """Refers to each of the row's files by its role."""
        files = get_input_files(job)
        roles = {path: " and ".join(role for role in files if files[role] == path) for path in files.values()}
        return self._replace_paths(message, {str(path): f"the {roles[path]} file" for path in roles if path.name})

    def _replace_paths(self, message: str, files: Mapping[str, str]) -> str:
        replacements = {**self._replacements, **files}
        longest_first = sorted(replacements, key=len, reverse=True)
        patterns = (re.escape(text) + ("" if text.endswith(os.sep) else r"(?![\w/])") for text in longest_first)
        return re.sub(rf"(?<![\w/.])(?:{'|'.join(patterns)})", lambda match: replacements[match[0]], message)


def _remove_directories(error: str) -> str:
    """An error may name any other path, such as that of the weights or a cache."""
    return _UNQUOTED_DIRECTORIES.sub("", _QUOTED_DIRECTORIES.sub("", error))
