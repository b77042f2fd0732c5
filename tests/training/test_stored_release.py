"""Opens a work directory, its export and a record set that release 0.4.0 (commit 319f640) wrote.

The set holds `draw_person(seed, (48, 36))` for four seeds, and the run is `ARGUMENTS`. Its previews and TensorBoard
events are left out, and the paths in Orbax's commit_success.txt files are made relative.
"""

import tarfile
from pathlib import Path

import pytest

from ovton_jax import train
from ovton_jax.data.records import RecordSet
from ovton_jax.errors import WeightsError
from ovton_jax.io.files import write_atomically
from ovton_jax.training.checkpoint_integrity import is_intact
from ovton_jax.weights.exported import load_network

ARGUMENTS = [
    "--config=kpvton_keypoints:tiny",
    "--config.model.width=1",
    "--config.model.features=2",
    "--config.checkpoint_every=2",
    "--config.steps=4",
    "--data=set",
    "--workdir=run",
]
WEIGHTS = Path("run/export/kpvton_keypoints.safetensors")


@pytest.fixture(autouse=True)
def stored_files(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "stored" / "release_0.4.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_the_record_set_holds_what_that_release_read():
    records = RecordSet("set", "train", ("parse", "body", "uv", "joints", "garments"))
    assert [records.name(index) for index in range(len(records))] == ["00", "01", "02", "03"]
    assert [(photo.image.sum(), photo.parse.sum(), photo.body.sum(), len(photo.garments)) for photo in records] == [
        (651282, 6033, 6156, 2),
        (808654, 6394, 7012, 2),
        (910622, 8067, 6645, 2),
        (522982, 6118, 6603, 2),
    ]


def test_the_export_opens_unless_it_is_zeroed():
    network = load_network("run/export", "kpvton_keypoints")
    assert (network.fields["width"], network.size) == (1, (64, 64))
    content = WEIGHTS.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    WEIGHTS.write_bytes(content[:data_start].ljust(len(content), b"\0"))
    with pytest.raises(WeightsError, match="damaged"):
        load_network("run/export", "kpvton_keypoints")


def test_the_checkpoint_restores_the_exported_weights_and_its_run_still_owns_the_export(capsys):
    expected_content = WEIGHTS.read_bytes()
    write_atomically(Path("other_export", WEIGHTS.name), b"of another run")
    assert train.main([*ARGUMENTS, "--export=other_export"]) == 1
    assert train.main(ARGUMENTS) == 0
    assert "already reached step 4" in capsys.readouterr().out
    assert "sha256" in WEIGHTS.with_suffix(".json").read_text()
    assert WEIGHTS.read_bytes() == expected_content


def test_a_truncated_checkpoint_is_detected_without_a_checksum(tmp_path):
    [path] = Path("run/checkpoints/4/default").glob("d/*")
    path.write_bytes(path.read_bytes()[:-9])
    assert [is_intact(tmp_path / "run/checkpoints" / step) for step in ("2", "4")] == [True, False]
