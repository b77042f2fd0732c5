import re
import shutil
from unittest.mock import Mock

import grain
import jax
import numpy as np
import pytest

from ovton_jax import runtime, train
from ovton_jax.training.batches import batches


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "--config and --workdir"),
        (["--config", "parser:huge"], 2, "paper, lite, tiny"),
        (["--config", "configs/nothing.py:tiny"], 2, "nothing.py"),
        (["--config", "parser:tiny", "--config.stepz=3"], 2, "stepz: did you mean steps?"),
        (["--config", "parser:tiny", "--config.steps=many"], 2, "many"),
        (["--config", "parser:tiny", "--config.steps=0"], 1, "at least 1"),
        (["--config", "parser:tiny", "--config.compute.dtype=float16"], 1, "float32 or bfloat16"),
        (["--config", "parser:tiny", "--config.compute.microbatches=5"], 1, "between 1 and the batch size"),
        (["--config", "kpvton:tiny", "--stages=oviton_shape"], 2, "kpvton_keypoints"),
        (["--config", "kpvton:paper", "--finetune"], 2, "kpvton:lite"),
        (["--config", "kpvton:tiny", "--config.kpvton_tryon.data.sources.drawn.kind=folder"], 1, "is not a folder"),
        (["--config", "kpvton_keypoints:paper", "--config.data.root=nowhere"], 1, "is not a folder"),
        (["--config", "kpvton_tryon:lite", "--config.perceptual.model=."], 1, "has no model.safetensors"),
    ],
)
def test_a_wrong_call_names_its_cause(arguments, status, message, tmp_path, capsys):
    assert train.main([*arguments, "--workdir", str(tmp_path / "run")]) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_dry_run_prints_each_settings_source_and_writes_nothing(tmp_path, capsys):
    arguments = ["--config=kpvton_keypoints:tiny", f"--workdir={tmp_path / 'run'}", "--dry-run"]
    totals = []
    for steps in (10, 1000):
        assert train.main([*arguments, f"--config.steps={steps}"]) == 0
        output = capsys.readouterr().out
        assert f"steps = {steps}  (--config.steps)" in output and "seed = 0  (kpvton_keypoints:tiny)" in output
        totals.append(float(re.search(r"(\S+) FLOP", output)[1]))
    assert totals[1] == pytest.approx(100 * totals[0]) and totals[0] > 0
    assert train.main([*arguments, "--data=nowhere"]) == 1 and "nowhere" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_mesh_spans_several_slices(monkeypatch):
    devices = [Mock(slice_index=index, id=index, process_index=index, platform="gpu") for index in range(2)]
    monkeypatch.setattr(jax, "devices", lambda: devices)
    assert list(runtime.data_mesh().devices) == devices


def test_small_shared_memory_falls_back_to_threads(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: Mock(free=64 * 2**20))
    monkeypatch.delattr(grain.IterDataset, "mp_prefetch")
    examples = grain.MapDataset.range(8).map(lambda index: {"image": np.full(2**20, index, np.uint8)})
    stream = batches(examples, 4, np.arange(4), range(2), threads=1, workers=8)
    assert [batch["image"][0, 0] for batch in stream] == [0, 4] and "too small" in capsys.readouterr().err
