import json

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from ovton_jax.errors import InputError
from ovton_jax.evaluate import main
from ovton_jax.evaluation.study import write_study
from ovton_jax.evaluation.tally import wilson_interval

PAIRS = 10


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """One method's results are white PNGs, and the other's are larger, black JPEGs. The last row has none."""
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (6, 8), "grey").save("photo.png")
    for folder, size, suffix in (("white", (6, 8), "png"), ("black", (12, 16), "jpg")):
        (tmp_path / folder).mkdir()
        for number in range(PAIRS):
            Image.new("RGB", size, folder).save(f"{folder}/job{number}.{suffix}")
    rows = "".join(f"job{number},photo.png,photo.png\n" for number in range(PAIRS + 1))
    (tmp_path / "jobs.csv").write_text(f"id,person,top\n{rows}")


def study(*more, output="page", key="key.json"):
    return main(["study", "--manifest=jobs.csv", "--a=white", "--b=black", f"--output={output}", f"--key={key}", *more])


def white_sides(folder):
    whites = {number: np.mean(Image.open(folder / f"{number}-left.png")) > 128 for number in range(1, PAIRS + 1)}
    return {str(number): "left" if is_white else "right" for number, is_white in whites.items()}


def answer(folder, rater, answers, **changes):
    content = {"study": json.loads((folder / "key.json").read_text())["study"], "rater": rater, "answers": answers}
    (folder / f"{rater}.json").write_text(json.dumps(content | changes))
    return f"{rater}.json"


def test_nothing_that_raters_get_tells_the_methods_apart(tmp_path, capsys):
    assert study("--seed=0", "--question=<b>Best</b> for $5?") == 0
    assert f"job{PAIRS}" in capsys.readouterr().err
    page, sides = (tmp_path / "page/index.html").read_text(), list(white_sides(tmp_path / "page").values())
    assert sides.count("left") == PAIRS / 2
    assert sides not in (sorted(sides), sorted(sides)[::-1], sides[:2] * (PAIRS // 2))
    assert not any(word in page for word in ("job", "black", "<b>"))
    assert "&lt;b&gt;Best&lt;/b&gt; for $5?" in page
    assert {Image.open(path).size for path in tmp_path.glob("page/*.png")} == {(6, 8)}


def test_a_seed_repeats_the_sides(tmp_path):
    paths = [tmp_path / name for name in ("jobs.csv", "white", "black")]
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        write_study(*paths, tmp_path / name, tmp_path / f"{name}.json", seed=seed)
    assert white_sides(tmp_path / "first") == white_sides(tmp_path / "again") != white_sides(tmp_path / "other")
    with pytest.raises(InputError, match="exists"):
        write_study(*paths, tmp_path / "new", tmp_path / "first.json")


@pytest.mark.parametrize(("paths", "message"), [({"key": "page/key.json"}, "outside"), ({"output": "white"}, "empty")])
def test_a_study_neither_leaks_its_key_nor_overwrites(capsys, paths, message):
    assert study(**paths) == 1
    assert message in capsys.readouterr().err


def test_the_tally_undoes_the_shuffle_and_weighs_each_pair_once(tmp_path, capsys):
    study("--seed=0")
    sides = white_sides(tmp_path / "page")
    black = {number: "left" if sides[number] == "right" else "right" for number in "1234"}
    files = answer(tmp_path, "first", sides), answer(tmp_path, "second", black)
    capsys.readouterr()
    assert main(["tally", "--key=key.json", *files]) == 0
    [figure] = json.loads(capsys.readouterr().out)["figures"].values()
    assert figure["value"] == pytest.approx(0.8)
    assert figure["samples"] == {"pairs": 10, "raters": 2, "votes": 14}
    assert figure["interval"] == pytest.approx(binomtest(8, 10).proportion_ci(method="wilson"))


@pytest.mark.parametrize(
    ("answers", "changes", "copies", "message"),
    [
        ({}, {}, 1, "no answers"),
        ({"1": "left"}, {}, 2, "both by"),
        ({"1": "left"}, {"study": "other"}, 1, "another study"),
        ({"1": "both"}, {}, 1, "not left or right"),
        ({"99": "left"}, {}, 1, "not left or right"),
        (None, {}, 1, "not a file of answers"),
    ],
)
def test_no_figure_comes_of_unusable_answers(tmp_path, capsys, answers, changes, copies, message):
    study("--seed=0")
    capsys.readouterr()
    assert main(["tally", "--key=key.json", *[answer(tmp_path, "first", answers, **changes)] * copies]) == 1
    out, err = capsys.readouterr()
    assert not out and message in err


@pytest.mark.parametrize(("wins", "count"), [(0, 5), (1, 1), (163, 250)])
def test_the_interval_matches_scipy(wins, count):
    expected = binomtest(wins, count).proportion_ci(method="wilson")
    assert wilson_interval(wins / count, count) == pytest.approx(expected)


def test_overwrite_replaces_a_study_but_not_its_inputs(tmp_path):
    assert study() == 0
    first_key, manifest = (tmp_path / "key.json").read_text(), (tmp_path / "jobs.csv").read_text()
    assert study("--overwrite") == 0
    assert (tmp_path / "key.json").read_text() != first_key
    assert study("--overwrite", key="jobs.csv") == 1
    assert (tmp_path / "jobs.csv").read_text() == manifest
