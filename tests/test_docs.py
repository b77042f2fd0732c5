"""Holds README.md and docs/ to the code. The commands and snippets come from the pages themselves."""

import pkgutil
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module

import pytest

from ovton_jax import TryOn
from tests.manual.files import write_files
from tests.manual.pages import BLOCKS, PAGES, ROOT, Block, Page
from tests.manual.reader import Reader, commands_in

SUBCOMMANDS = [f"evaluate {name}" for name in ("compare", "calibrate", "pairs", "groups", "labels", "study", "tally")]
PAGE_OF = {
    "infer": "inference.md",
    "demo": "inference.md",
    "prepare": "data.md",
    "train": "training.md",
    **dict.fromkeys(["evaluate", *SUBCOMMANDS], "evaluation.md"),
}
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
HEAVY = re.compile(r"refine|prepare|\btrain\.main|ovton_jax\.(train|evaluate)|local\.sh")
SOURCES = ("ovton_jax", "configs", "launch", "notebooks", "benchmarks", "tests", "docs")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("manual"))
    return folder


@pytest.fixture(scope="module")
def load_once():
    """So that each photo is analysed once for the whole manual."""
    load = TryOn.load
    bundled = cache(load)
    return lambda weights=None, **options: load(weights, **options) if weights or options else bundled()


@pytest.fixture
def desk(files, load_once, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "desk"))
    monkeypatch.setattr(TryOn, "load", load_once)


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_a_fenced_block_works(block, desk):
    Reader().follow(block)


@pytest.mark.slow
@pytest.mark.parametrize(
    "block",
    [
        block
        for block in BLOCKS
        if block.language != "text" and HEAVY.search(block.text) and "recipes" not in block.place
    ],
    ids=str,
)
def test_heavy_work_runs_at_a_tiny_size(block, desk):
    """test_recipes.py runs the recipes."""
    Reader(thorough=True).follow(block)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_within_sentences_are_accepted(page, desk):
    assert "```" not in page.prose and "~~~" not in page.prose, "a fence that is not read"
    for span in page.spans:
        if re.fullmatch(r"python -m [\w.]+", span):  # only names a command
            import_module(span.split()[-1])
        elif span.startswith(("python -m ", "pip install ")):
            Reader().command(*commands_in(span))


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("bash", "python -m ovton_jax.infer --person me.jpg --shirt shirt.jpg", "failed"),
        ("bash", "python -m ovton_jax.infer --manifest absent.csv --refine", "refused"),
        ("bash", "python -m ovton_jax.train --config kpvton:lite --workdir run --config.stepz=1", "refused"),
        ("bash", "launch/slurm.sh --nodes 1 --gpus-per-node 1 -- --config kpvton:huge --workdir run", "refused"),
        ("bash", "python -m ovton_jax.evaluate labels --drawn hats", "refused"),
        ("bash", "python -m benchmarks --fast", "refused"),
        ("bash", 'pip install -e ".[gpu]"', "no extra"),
        ("bash", "pip install -e . && make test", "No rule covers make"),
        ("python", "from ovton_jax import prepare\nprepare.main(['--photos=my_photos'])", "refused"),
        ("sh", "python -m ovton_jax.infer", "No rule covers the language"),
    ],
)
def test_a_mistake_in_a_page_would_be_caught(language, text, complaint, desk):
    with pytest.raises(AssertionError, match=complaint):
        Reader().follow(Block("broken.md", language, text))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_to_files_and_headings(page):
    for link in page.links:
        name, _, anchor = link.partition("#")
        if "://" not in name:
            assert (target := page.path.parent / (name or page.path.name)).exists(), link
            assert not anchor or anchor in Page(target).anchors, link


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_files_and_names_in_a_page_exist(page):
    """A path may leave out its first folders, and `file.py:name` is something that the file defines."""
    paths = [*ROOT.iterdir(), *(path for folder in SOURCES for path in (ROOT / folder).rglob("*"))]
    for span in page.spans:
        name, _, defined = span.split()[0].partition(":")
        if re.fullmatch(r"ovton_jax(\.\w+)+(\(.*)?", name):
            pkgutil.resolve_name(name.partition("(")[0])
        elif re.fullmatch(rf"[\w/]+\.(py|sh|ipynb|toml|md)|({'|'.join(SOURCES)})/[\w./]*", name):
            assert (found := [path for path in paths if path.match(name)]), span
            pattern = rf"^((def|class) {defined}\b|{defined} =)"
            assert not defined or any(re.search(pattern, path.read_text(), re.MULTILINE) for path in found), span


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def help_of(command):
        module, *subcommand = command.split()
        with pytest.raises(SystemExit, match=r"^0$"):
            import_module(f"ovton_jax.{module}").main([*subcommand, "--help"])
        return capsys.readouterr().out

    return help_of


def flags_in(page_name):
    (page,) = (page for page in PAGES if str(page) == page_name)
    return set(FLAG.findall(" ".join([*page.spans, *(block.text for block in page.blocks)])))


@pytest.mark.parametrize("command", PAGE_OF)
def test_help_is_short_and_has_only_flags_that_the_manual_explains(command, help_of):
    text = help_of(command)
    assert len(text.splitlines()) <= 45
    assert set(FLAG.findall(text)) - {"--help"} <= flags_in(PAGE_OF[command])


def test_every_flag_that_the_commands_pages_name_exists(help_of):
    existing = set(FLAG.findall(" ".join(map(help_of, PAGE_OF))))
    for page_name in set(PAGE_OF.values()):
        assert flags_in(page_name) <= existing, page_name


@pytest.mark.parametrize("module", ["prepare", "train", "demo"])  # infer and evaluate have theirs in their own tests
def test_help_waits_for_no_large_library(module):
    command = [sys.executable, "-X", "importtime", "-m", f"ovton_jax.{module}", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage:") and not re.search(r"\b(jaxlib|gradio|absl)\b", done.stderr)
