import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from ovton_jax import train
from ovton_jax.configs.parser import get_config
from ovton_jax.errors import InputError
from ovton_jax.io.files import write_atomically
from ovton_jax.io.locking import lock_directory
from ovton_jax.training.outputs import RunOutputs, copy_missing_networks
from ovton_jax.weights.exported import BUNDLED, Exported, copy_network, load_network, save_network


def simulate_run(workdir, export_directory, value, overwrite=False, during_training=lambda: None):
    """Writes what the trainer does, with `value` as the weights."""
    config = get_config("tiny")
    network = Exported(fields={}, size=(1, 1), backbone=None, variables={"value": np.array([value])})
    outputs = RunOutputs(config, workdir, export_directory, overwrite)
    with outputs.claim():
        (workdir / "config.json").write_text(config.to_json())
        write_atomically(workdir / "checkpoints/1/_CHECKPOINT_METADATA", b"{}")
        during_training()
        outputs.export(lambda directory: save_network(directory, "parser", network))


def load_value(export_directory):
    return load_network(str(export_directory), "parser").variables["value"].item()


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("parser", "config.json"),
        ("parser", "metrics.jsonl"),
        ("parser", "previews/0000030.png"),
        ("parser", "export/parser.safetensors"),
        ("kpvton", "export/kpvton_tryon.json"),
    ],
)
def test_train_refuses_a_users_file_before_it_trains(tmp_path, capsys, config, name):
    write_atomically(tmp_path / name, b'{"mine": 1}')
    assert train.main([f"--config={config}:tiny", f"--workdir={tmp_path}"]) == 1
    assert f"did not write {tmp_path / name}" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == b'{"mine": 1}'
    assert not any(tmp_path.rglob("checkpoints"))


def test_train_refuses_a_work_directory_that_has_a_writer(tmp_path, capsys):
    with lock_directory(tmp_path):
        assert train.main(["--config=parser:tiny", f"--workdir={tmp_path}"]) == 1
    assert "Another process is writing" in capsys.readouterr().err


@pytest.mark.parametrize("export_name", ["export", "first"])
def test_a_run_replaces_its_own_export_and_another_runs_only_with_overwrite(tmp_path, export_name):
    export_directory = tmp_path / export_name
    for value in (1, 2):
        simulate_run(tmp_path / "first", export_directory, value)
    with pytest.raises(InputError, match="--overwrite"):
        simulate_run(tmp_path / "second", export_directory, 3)
    assert load_value(export_directory) == 2
    simulate_run(tmp_path / "second", export_directory, 3, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        simulate_run(tmp_path / "first", export_directory, 4)
    assert load_value(export_directory) == 3


def test_an_export_outlives_its_runs_checkpoints(tmp_path):
    simulate_run(tmp_path, tmp_path / "export", 1)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(InputError, match="--overwrite"):
        simulate_run(tmp_path, tmp_path / "export", 2)


def test_an_export_that_appears_during_training_is_kept(tmp_path):
    def finish_another_run():
        simulate_run(tmp_path / "second", tmp_path / "export", 2)

    with pytest.raises(InputError, match="--overwrite"):
        simulate_run(tmp_path / "first", tmp_path / "export", 1, during_training=finish_another_run)
    assert load_value(tmp_path / "export") == 2


def test_an_export_waits_for_the_directorys_current_writer(tmp_path):
    thread = threading.Thread(target=simulate_run, args=(tmp_path / "run", tmp_path / "export", 1))
    with lock_directory(tmp_path / "export"):
        thread.start()
        thread.join(0.3)
        assert not (tmp_path / "export/parser.json").exists()
    thread.join()
    assert load_value(tmp_path / "export") == 1


def test_a_copy_of_the_bundled_weights_is_replaced(tmp_path):
    copy_network(BUNDLED, "parser", tmp_path / "export")
    simulate_run(tmp_path, tmp_path / "export", 1)
    assert load_value(tmp_path / "export") == 1


def test_completing_an_export_replaces_a_file_only_with_overwrite(tmp_path):
    path = tmp_path / "parser.safetensors"
    path.write_bytes(b"mine")
    with pytest.raises(InputError, match="--overwrite"):
        copy_missing_networks(BUNDLED, ["parser"], tmp_path)
    for _ in range(2):  # without its JSON file, then as a damaged network
        path.write_bytes(b"mine")
        assert copy_missing_networks(BUNDLED, ["parser"], tmp_path, overwrite=True) == ["parser"]
        assert path.read_bytes() == Path(BUNDLED, path.name).read_bytes()
    assert copy_missing_networks(BUNDLED, ["parser"], tmp_path, overwrite=True) == []
