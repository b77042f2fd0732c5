import csv
import io

import numpy as np
import pytest

from ovton_jax.data.manifest import Job, read_manifest
from ovton_jax.errors import InputError
from ovton_jax.labels import SLOTS

PLAIN = "id,person,top\n007,people/zoë.jpg,red.png\nb,me.jpg,blue shirt.png\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "jobs.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifest(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("top", "top,notes").replace("red.png", "red.png,Ana\xefs \u2013 \u20ac20").encode("cp1252"),
        PLAIN.replace("top", "top,what,address,notes,coat").replace("red.png", "red.png,summer,1 High St,none,wool"),
        PLAIN.replace("top", "top,bottom,hat,dress").replace("red.png", "red.png,N/A, - ,NA") + "-,-,#N/A",
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("/", "\\"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",,\n,,\n\n"),
        PLAIN.replace("id,person,top", '"ID","Person","TOP"'),
        "sep=;\n" + PLAIN.replace(",", ";"),
        'Spring "range, person, by person\n\n' + PLAIN,
        'top,notes,hat,person,id\nred.png,"a, b\nc",,people/zoë.jpg,007\n"blue shirt.png",,,me.jpg,b',
    ],
)
def test_spreadsheet_forms_give_the_same_jobs(read, tmp_path, content):
    assert read(content) == [
        Job(id="007", photos={"person": tmp_path / "people" / "zoë.jpg", "top": tmp_path / "red.png"}),
        Job(id="b", photos={"person": tmp_path / "me.jpg", "top": tmp_path / "blue shirt.png"}),
    ]


def test_a_tilde_is_the_home_directory(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    [job] = read("person,top\n~/p.jpg,~draft.jpg")
    assert job.photos == {"person": tmp_path / "home" / "p.jpg", "top": tmp_path / "~draft.jpg"}


def test_rows_without_an_id_are_numbered(read):
    assert [job.id for job in read("person,top\na,b\n\nc,d")] == ["1", "2"]
    assert [job.id for job in read("id,person,top\nx,a,b\n,c,d")] == ["x", "2"]


def test_a_faulty_row_spares_the_others(read):
    problems = [job.problem for job in read("person,top\n,b.png\na.png\na.png,red, plain.png\na.png,b.png")]
    assert problems[:2] == ["The row names no person.", "The row names no garment."]
    assert "'plain.png' is under no column" in problems[2] and problems[3] is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a header"),
        ("me.jpg,red.png", "needs a header"),
        ("person,top\n\n", "no rows"),
        (b"person,top\n\x81.jpg,a.jpg", "CSV UTF-8"),
        ("person,top,coat,pants\na,b,none,jeans.jfif", "'coat' removes a garment and its column 'pants' holds photos"),
        ("person,top,shoes\na,b,jobs.csv", "'shoes' holds photos"),
        ("person,top,Top\na,b,c", "'top' twice"),
        ("person,top,botom\na,b,", "misspelling of 'bottom'"),
        ("person,top,trousers\na,b,jeans.JPG", "'trousers' holds photos"),
        ('person,top\na,b\n"c,d\ne,f', "line 3 is not valid CSV"),
        (PLAIN + "\nB,a,b", "'B' on line 5 repeats 'b' on line 3"),
        (PLAIN + "\u00e9,a,b\ne\u0301,a,b", "repeats"),
        *((f"{PLAIN}{name},a,b", "line 4 names a file") for name in ["../up", "/tmp/x", "..\\up", "C:x"]),
    ],
)
def test_faults_of_the_whole_file_are_refused(read, content, cause):
    with pytest.raises(InputError, match=rf"jobs\.csv: .*{cause}"):
        read(content)


@pytest.mark.parametrize(("typed", "stored"), [("\u00eb", "e\u0308"), ("e\u0308", "\u00eb")])
def test_an_accent_finds_its_file_however_it_is_composed(read, tmp_path, typed, stored):
    (tmp_path / f"zo{stored}.jpg").write_text("her")
    assert read(f"person,top\nzo{typed}.jpg,a")[0].photos["person"].read_text() == "her"


def random_manifest(rng, folder):
    """A table as some program might save it, and its jobs."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def name():
        return "x" + "".join(rng.choice(list("ab é写,;\t|\"'#="), 5)) + ".jpg"

    columns = rng.permutation(["id", "person", "notes", *rng.choice(SLOTS, rng.integers(1, 4), replace=False)]).tolist()
    text, jobs = io.StringIO(), []
    writer = csv.writer(
        text,
        delimiter=pick(*",;\t"),
        lineterminator=pick("\n", "\r\n", "\r"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    writer.writerows(pick([], [["Spring; a person, a top"]], [["Title", "", ""], []]))
    writer.writerow(pick(str.lower, str.upper, str.title)(column) for column in columns)
    for number in range(rng.integers(1, 6)):
        cells = {column: name() for column in columns} | {"id": f"é {number}", "notes": pick("", 'a "b",\r\nc')}
        writer.writerows([[cells[column] for column in columns], *pick([], [[]], [[""] * len(columns)])])
        photos = {column: folder / cells[column] for column in columns if column not in ("id", "notes")}
        jobs.append(Job(id=cells["id"], photos=photos))
    return text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16")), jobs


def test_any_table_reads_back_as_it_was_written(read, tmp_path):
    for seed in range(300):
        content, jobs = random_manifest(np.random.default_rng(seed), tmp_path)
        assert read(content) == jobs, seed


def test_any_damage_gives_safe_ids_or_one_sentence(read, tmp_path):
    refusals = 0
    for seed in range(300):
        rng = np.random.default_rng(seed)
        data = np.frombuffer(random_manifest(rng, tmp_path)[0], np.uint8).copy()
        data[rng.integers(len(data), size=3)] = rng.choice(list(b'\0\n"/\\.,0\xff'), 3)
        try:
            ids = [job.id for job in read(data.tobytes())]
        except InputError as error:
            refusals += 1
            assert str(error).startswith("Cannot use ") and "\n" not in str(error)
        else:
            assert len(set(ids)) == len(ids) and all((tmp_path / f"{name}.png").parent == tmp_path for name in ids)
    assert 30 < refusals < 290
