import errno
from pathlib import Path

import pytest

from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_exclusive_write_keeps_an_existing_file(tmp_path, monkeypatch, has_hard_links):
    def refuse_link(path, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    write_atomically(path := tmp_path / "file", b"first", replace=False)
    with pytest.raises(FileExistsError):
        write_atomically(path, b"second", replace=False)
    assert path.read_bytes() == b"first" and list(tmp_path.iterdir()) == [path]


def test_file_as_parent_is_an_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        write_atomically(tmp_path / "file" / "child", b"", replace=False)
