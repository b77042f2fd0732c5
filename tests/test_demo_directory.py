import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Event

import pytest

from ovton_jax.errors import InputError
from ovton_jax.web.server import Settings, serve

HOLD_DIRECTORY = """
import sys
from ovton_jax.web.temporary_directory import create_temporary_directory
with create_temporary_directory() as directory:
    (directory / "upload.jpg").touch()
    print(directory, flush=True)
    sys.stdin.read()
"""


def start_demo():
    """An empty host stops it before it listens or loads the networks."""
    with pytest.raises(InputError, match="--host"):
        serve(Settings(host="", port=0, weights=None, keep_minutes=1, upload_mb=1), Event())


def test_demo_deletes_only_the_directory_of_a_killed_demo(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (users_directory := tmp_path / "ovton_jax-demo-notes").mkdir(0o700)
    (link := tmp_path / "ovton_jax-demo-abcdefgh").symlink_to(users_directory)
    command = [sys.executable, "-c", HOLD_DIRECTORY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        upload = Path(process.stdout.readline().strip(), "upload.jpg")
        start_demo()
        assert upload.exists()
        process.kill()
    assert upload.exists()
    start_demo()
    assert set(tmp_path.iterdir()) == {users_directory, link}
