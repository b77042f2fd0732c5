import subprocess
import sys

import pytest

from ovton_jax.errors import InputError
from ovton_jax.io.locking import lock_directory

HOLD_LOCK = """
import sys
from ovton_jax.io.locking import lock_directory
with lock_directory(sys.argv[1]):
    print("locked", flush=True)
    sys.stdin.read()
"""


def test_lock_excludes_other_processes_until_its_holder_is_killed(tmp_path):
    directory = tmp_path / "new" / "results"
    command = [sys.executable, "-c", HOLD_LOCK, str(directory)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(InputError, match=r"Another process is writing to .*results"), lock_directory(directory):
            pass
        holder.kill()
        holder.wait()
        with lock_directory(directory):
            pass


def test_lock_is_released_when_its_block_raises(tmp_path):
    with pytest.raises(OSError, match="from the block"), lock_directory(tmp_path):
        raise OSError("from the block")
    with lock_directory(tmp_path):
        pass


def test_regular_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to the directory"), lock_directory(tmp_path / "file"):
        pass


def test_bucket_path_creates_no_local_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lock_directory("gs://bucket/run"):
        assert list(tmp_path.iterdir()) == []
