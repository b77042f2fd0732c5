"""A batch's directory can be sent to someone: its page works, and no file in it reveals the inputs' paths."""

import shutil
import xml.etree.ElementTree as ET
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from ovton_jax.batch.redaction import PathRedactor
from ovton_jax.data.manifest import Job
from tests import infer_stand_in
from tests.infer_stand_in import report, run_manifest

calls = infer_stand_in.calls  # an autouse fixture


def parse_rows(directory):
    page = Path(directory, "index.html").read_text()
    return ET.fromstring(page[page.index("<table>") :].replace('"lazy">', '"lazy"/>')).findall("tr")


def test_page_needs_only_its_directory_and_escapes_the_users_text():
    Image.open("me.png").save("IMG 1.HEIC")
    row_id = "<i a='\"'>#1 & 5%?"
    run_manifest(f"id,person,top\n{row_id},IMG 1.HEIC,red.png\nb,me.png,red.png,<script>")
    sent = Path(shutil.move("out", "sent"))
    bad, good = parse_rows(sent)
    assert good[0].text == row_id and "<script>" in bad[3][0].text
    urls = [image.get("src") for image in good.iter("img")]
    assert not set("#?") & set("".join(urls)) and urls == [link.get("href") for link in good.iter("a")]
    expected = [("JPEG", (128, 128, 128)), ("JPEG", (255, 0, 0)), ("PNG", (255, 0, 0))]
    for url, (image_format, colour) in zip(urls, expected, strict=True):
        assert (sent / unquote(url)).resolve().is_relative_to(sent.resolve())
        with Image.open(sent / unquote(url)) as image:
            assert image.format == image_format and np.allclose(image.getpixel((0, 7)), colour, atol=3)


def test_no_file_holds_an_inputs_directory_or_metadata(tmp_path, capsys):
    (inputs := tmp_path / "secret client" / "secret_shoot").mkdir(parents=True)
    shutil.copy("me.png", inputs / "secret_name.png")
    (inputs / "cut.png").write_bytes(Path("red.png").read_bytes()[:30])
    person = "secret client/secret_shoot/secret_name.png"
    rows = [f"{person},red.png", f"{person},{inputs}/cut.png", f"{person},red.png,{inputs}/extra.png"]
    assert run_manifest("\n".join(["person,top", *rows]), f"--output {tmp_path}/out") == 1
    for path in filter(Path.is_file, Path("out").rglob("*")):
        assert not any(text.encode() in path.read_bytes() for text in ("secret", "private", tmp_path.name)), path
    assert report()[1]["error"].startswith("Cannot read cut.png:")
    assert parse_rows("out")[0][3][0].text.startswith("Cannot read the top file:")
    assert f"{inputs}/cut.png" in capsys.readouterr().err


def test_preview_is_deleted_when_its_image_leaves_the_manifest():
    run_manifest("person,top\nme.png,red.png\nme.png,blue.png")
    assert len(list(Path("out/.previews").iterdir())) == 3
    run_manifest("person,top\nme.png,red.png")
    assert len(list(Path("out/.previews").iterdir())) == 2


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("Cannot read /home/ana/run/parser.json: gone.", "Cannot read parser.json: gone."),
        ("Unexpected OSError: No such file: '/home/ana b/x.npy'", "Unexpected OSError: No such file: 'x.npy'"),
        ("/data/my sets/hd has no photo called a.jpg.", "hd has no photo called a.jpg."),
        ("/data/my sets/hd/test/a.jpg is misnamed.", "a.jpg is misnamed."),
        ("Cannot write my results/1.png: disk full.", "Cannot write 1.png: disk full."),
    ],
)
def test_other_paths_in_errors_lose_their_directories(error, expected):
    redactor = PathRedactor(Path("my results"), [Path("pairs.txt"), Path("/data/my sets/hd")])
    assert redactor.redact_for_report(Job(id="1", photos={}), error) == expected


def test_file_with_two_roles_is_named_by_both():
    run_manifest("person,top\ngone.png,gone.png")
    assert parse_rows("out")[0][3][0].text.startswith("Cannot read the person and top file:")
