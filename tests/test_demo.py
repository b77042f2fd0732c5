import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP, demo
from ovton_jax.io.images import read_image
from ovton_jax.web.store import Store

# The server, stopped and reported before it can connect to anything or look up a name.
WATCHED_DEMO = """
import runpy, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print("OUTSIDE", event, arguments, file=sys.stderr, flush=True)
        raise OSError("refused by the test")
sys.addaudithook(watch)
runpy.run_module("ovton_jax.demo", run_name="__main__")
"""
# What live regions hold once the page's own observers have run, which is what a screen reader gets.
RECORD_ANNOUNCEMENTS = """
window.announcements = new Set();
const record = () => document.querySelectorAll("[aria-live]").forEach((node) => announcements.add(node.textContent));
new MutationObserver(() => setTimeout(record)).observe(document, {subtree: true, childList: true, characterData: true});
"""
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
UPLOAD_MB = 2


@contextmanager
def running_demo(folder, *flags):
    temporary, private, log = folder / "tmp", folder / "private.txt", folder / "log"
    temporary.mkdir()
    private.write_text("private")
    unwanted = {"SHARE": "True", "ANALYTICS_ENABLED": "True", "SERVER_NAME": "127.0.0.2", "ALLOWED_PATHS": str(folder)}
    environment = os.environ | {f"GRADIO_{name}": value for name, value in unwanted.items()} | {"TMPDIR": temporary}
    command = [sys.executable, "-c", WATCHED_DEMO, "--port=0", *flags]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as process,
    ):
        try:
            address = re.search(r"http://\S+", process.stdout.readline())
            assert address, log.read_text()
            yield SimpleNamespace(
                url=address[0],
                process=process,
                private=private,
                files=lambda: [name for _, _, names in os.walk(temporary) for name in names],
            )
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
            assert list(temporary.iterdir()) == []
            assert not re.search("OUTSIDE|Traceback", log.read_text()), log.read_text()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory, tryon):  # `tryon` downloads the backbone, which this server may not
    with running_demo(tmp_path_factory.mktemp("demo"), f"--upload-mb={UPLOAD_MB}") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser, server):
    outside = []
    with browser.new_context(viewport={"width": 1360, "height": 1100}) as context:
        elsewhere = re.compile(f"^(?!{re.escape(server.url)})")
        context.route(elsewhere, lambda route: (outside.append(route.request.url), route.abort()))
        page = context.new_page()
        page.on("console", lambda note: "Content Security Policy" in note.text and outside.append(note.text))
        expect.set_options(timeout=120_000)
        page.add_init_script(RECORD_ANNOUNCEMENTS)
        page.goto(server.url)
        yield page
    assert outside == []
    wait_until(lambda: not server.files())  # the visitor has left


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def drop(page, slot, file):
    page.locator(f"#{slot} input[type=file]").set_input_files(file)


def expect_picture(locator):
    expect(locator).to_be_visible()
    expect(locator).not_to_have_js_property("naturalWidth", 0)


def expect_message(page, text):
    expect(page.locator("#message textarea")).to_have_value(text)


def download_file(page, button):
    with page.expect_download() as download:
        page.get_by_text(button).click()
    return download.value


def post_upload(server, content):
    return httpx.post(f"{server.url}gradio_api/upload", files={"files": ("a.jpg", content)}, trust_env=False)


def test_uploads_give_the_library_s_own_picture(page, server, tryon, tmp_path):
    person, top, exif = tmp_path / "me, on my side.jpg", tmp_path / "shirt.heic", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(EXAMPLE_PERSON).transpose(Image.Transpose.ROTATE_90).save(person, exif=exif)
    Image.open(EXAMPLE_TOP).save(top, enc_params={"preset": "ultrafast"})
    for slot, file in (("person", person), ("top", top)):
        drop(page, slot, file)
        expect_picture(page.locator(f"#{slot} img"))
    page.get_by_label("Tucked in").check()
    page.get_by_role("button", name="More options").click()
    page.locator("#top_type").get_by_label("No sleeves").check()
    page.get_by_role("button", name="Try on").click()
    expected = tryon(person, top=top, tuck="yes", top_type="sleeveless")

    expect(page.locator("#result")).to_contain_text(f"quality {expected.quality:.2f}")
    expect(page.locator("#result img")).to_have_count(2)
    expect(page.locator("#stages .caption-label")).to_have_text(list(expected.stages))
    expect_picture(page.locator("#stages img").first)
    download = download_file(page, "Download PNG")
    assert download.suggested_filename == "me-on-my-side_shirt.png"
    np.testing.assert_array_equal(read_image(download.path())[0], expected.picture)
    assert b"compositeWithTrainedAlgorithmicMedia" in download.path().read_bytes()
    np.testing.assert_array_equal(Image.open(download_file(page, "Download mask").path()), expected.mask)

    assert top.name in server.files()
    page.locator("#top").get_by_role("button", name="Remove").click()
    expect(page.locator("#top img")).to_have_count(0)
    assert top.name not in server.files() and person.name in server.files()


def test_bad_input_gets_its_sentence_and_the_example_is_one_click_away(page, server):
    page.get_by_role("button", name="Try on").click()
    expect_message(page, "Add a photo of the person.")
    drop(page, "top", {"name": "<b>big.jpg", "mimeType": "image/jpeg", "buffer": bytes(UPLOAD_MB * 2**20 + 1)})
    expect(page.get_by_test_id("toast-text")).to_contain_text("maximum allowed size")
    expect(page.locator("b", has_text="big")).to_have_count(0)
    drop(page, "top", {"name": "__cut__.jpg", "mimeType": "image/jpeg", "buffer": EXAMPLE_TOP.read_bytes()[:20]})
    expect_message(page, re.compile(r"^Cannot read __cut__\.jpg: it is damaged or incomplete"))
    assert server.files() == []

    drop(page, "top", EXAMPLE_TOP)
    expect_picture(page.locator("#top img"))
    page.get_by_role("button", name="Run the example").click()
    expect_picture(page.locator("#result img").first)
    expect(page.locator("#top img")).to_be_visible()
    assert EXAMPLE_TOP.name in server.files()

    page.get_by_role("button", name="Portrait").click()
    expect_picture(page.locator("#person img"))
    page.get_by_role("button", name="More options").click()
    page.get_by_label("KP-VTON").check()
    page.get_by_role("checkbox", name="hat").check()
    page.get_by_role("button", name="Try on").click()
    expect_message(page, "The method kpvton dresses a top alone: use oviton or auto for other garments.")
    expect_picture(page.locator("#result img").first)
    assert download_file(page, "Download PNG").suggested_filename == "example.png"

    for slot in ("bottom", "dress", "jacket", "hat"):
        expect(page.get_by_role("button", name=f"Upload the {slot} photo", exact=True)).to_have_count(1)
    announced = page.evaluate("[...announcements]")
    assert "Done" in announced and not any("common." in text for text in announced), announced
    assert not re.search(r"\bcommon\.\w", page.locator("body").aria_snapshot())


def test_painted_pixels_are_kept_and_an_earlier_result_comes_back(page, server):
    for name, slot in (("Portrait", "person"), ("T-shirt", "top")):
        page.get_by_role("button", name=name).click()
        expect_picture(page.locator(f"#{slot} img"))
    page.get_by_role("button", name="Try on").click()
    expect_picture(page.locator("#result img").first)
    page.get_by_role("button", name="Paint a mask").click()
    expect_picture(canvas := page.locator("#brush img"))
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 0.5 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.5 * box["height"], steps=3)
    page.mouse.up()
    expect(page.locator("#brush polyline")).to_have_count(1)
    page.get_by_role("button", name="Try on").click()
    expect(page.locator("#history img")).to_have_count(2)

    person, stroke, above = read_image(EXAMPLE_PERSON)[0], np.s_[490:535, 300:470], np.s_[400:440, 300:470]
    masked = read_image(download_file(page, "Download PNG").path())[0]
    assert np.array_equal(masked[stroke], person[stroke]) and (masked[above] != person[above]).mean() > 0.9
    shown = page.locator("#result img").first.get_attribute("src")
    page.locator("#history img").last.click()
    expect(page.locator("#result img").first).not_to_have_attribute("src", shown)
    earlier = read_image(download_file(page, "Download PNG").path())[0]
    assert np.array_equal(earlier[above], masked[above]) and (earlier[stroke] != person[stroke]).mean() > 0.9


def test_it_listens_on_loopback_and_serves_nothing_else(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        assert client.get("config").json()["analytics_enabled"] is False
        for path in (str(server.private), str(EXAMPLE_TOP), server.url):
            upload = {"path": path, "meta": {"_type": "gradio.FileData"}}
            event = {"data": [upload, None], "fn_index": 0, "session_hash": "a"}
            for reply in (client.get(f"gradio_api/file={path}"), client.post("gradio_api/queue/join", json=event)):
                assert reply.status_code == 403 and "only its own" in reply.text
        assert client.get("gradio_api/info").status_code == 403
    assert post_upload(server, bytes(UPLOAD_MB * 2**20 + 1)).status_code == 413
    assert server.files() == []


def test_files_go_after_the_time_limit_and_on_sigterm(tmp_path, tryon):
    with running_demo(tmp_path, "--keep-minutes=0.03") as server:
        assert post_upload(server, b"first").is_success and server.files() == ["a.jpg"]
        wait_until(lambda: not server.files())
        assert post_upload(server, b"second").is_success and server.files() == ["a.jpg"]


def test_a_visitor_who_leaves_takes_only_their_own_files(tmp_path):
    store = Store(tmp_path / "store")
    leaving, staying = store.new_folder(".."), store.new_folder("b")
    store.forget("..")
    store.expire(60)
    assert store.holds(str(leaving)) and not leaving.exists() and staying.exists()
    assert not store.holds(f"{store.root}/../other")


def test_without_gradio_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert demo.main([]) == 1
    assert ".[demo]" in capsys.readouterr().err


def test_a_port_in_use_gets_one_sentence(server):
    port = httpx.URL(server.url).port
    run = subprocess.run([sys.executable, "-m", "ovton_jax.demo", f"--port={port}"], capture_output=True, text=True)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1) and f"Cannot listen on port {port}" in run.stderr
