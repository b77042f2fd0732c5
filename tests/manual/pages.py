"""Reads the manual's Markdown: fenced blocks, inline code, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str

    def __str__(self):
        return self.place


class Page:
    def __init__(self, path):
        self.path, text = path, path.read_text()
        self.blocks = [
            Block(f"{path.name}:{len(text[: fence.start()].splitlines()) + 1}", *fence.groups())
            for fence in _FENCE.finditer(text)
        ]
        self.prose = _FENCE.sub("", text)
        self.spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]
        self.links = re.findall(r"\]\(([^)]+)\)", self.prose)
        headings = re.findall(r"^#+ (.+)$", self.prose, re.MULTILINE)
        self.anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]  # GitHub's

    def __str__(self):
        return self.path.name


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
BLOCKS = [block for page in PAGES for block in page.blocks]
