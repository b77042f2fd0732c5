import json
import tarfile
from pathlib import Path

import flax.linen as nn
import grain
import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from ovton_jax import train
from ovton_jax.configs.common import base_config, optimizer
from ovton_jax.errors import TrainingError
from ovton_jax.models.layers import batch_norm
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.training.trainer import Trainer
from ovton_jax.weights.exported import load_network


class Small(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x, *, train=False, rows=None):
        x = batch_norm(nn.Dense(self.width, use_bias=False)(x), train, rows)
        return nn.Dense(1)(nn.relu(x))[:, 0]


class Regression(NetworkTask):
    network_class = Small
    selection_score = ("distance", -1)

    def example(self, index, rng):
        x = rng.normal(size=3).astype(np.float32)
        return {"x": x, "y": np.float32(np.nan if index == self.config.poisoned else x @ [1, -2, 0.5])}

    def examples(self, *, train):
        return grain.MapDataset.range(10_000 if train else 7).random_map(self.example, seed=0)

    def inputs(self, batch):
        return (batch["x"],)

    def loss(self, variables, frozen, batch, key):
        predicted, changed = self.forward_training(variables, batch, key)
        return {"squared": (predicted - batch["y"]) ** 2}, changed

    def evaluate(self, variables, frozen, batch):
        predicted, counts = self.forward(variables, batch), np.ones(len(batch["y"]))
        # The distance is least half way through learning.
        return {"mean_y": (batch["y"], counts), "distance": ((predicted - batch["y"] / 2) ** 2, counts)}, predicted

    def preview(self, example, outputs):
        return [np.zeros((4, 4, 3), np.uint8)]


def run(workdir, steps, width=8, poisoned=-1, allow_changes=False, **settings):
    config = base_config("regression", "tiny")
    config.update(size=(1, 1), steps=steps, batch_size=5, model={"width": width}, checkpoint_every=5, poisoned=poisoned)
    config.optimizers.network = optimizer("sgd", 0.02)
    config.update_from_flattened_dict(settings)
    trainer = Trainer(Regression(config), workdir)
    trainer.run(allow_changes=allow_changes)
    return trainer


def weights(workdir):
    return np.concatenate(
        [leaf.ravel() for leaf in jax.tree.leaves(load_network(str(workdir / "export"), "regression").variables)]
    )


def logged(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def test_a_run_leaves_logs_previews_and_weights(tmp_path):
    trainer = run(tmp_path, 20)
    rows = logged(tmp_path)
    assert [row["step"] for row in rows] == [0, 5, 10, 15, 20]
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    # Seven held-out rows in batches of five: padding must not count.
    truth = np.mean([example["y"] for example in trainer.task.examples(train=False)])
    assert rows[-1]["held_out/mean_y"] == pytest.approx(truth, abs=1e-6)
    assert rows[0].keys() == rows[-1].keys()
    assert all((tmp_path / "previews" / name).exists() for name in ("0000000.png", "0000020.png"))

    stream, tags = next((tmp_path / "tensorboard").iterdir()).read_bytes(), set()
    while stream:  # TFRecord: length, its checksum, an event, its checksum
        length = int.from_bytes(stream[:8], "little")
        tags |= {value.tag for value in Event.FromString(stream[12 : 12 + length]).summary.value}
        stream = stream[16 + length :]
    assert {"loss", "preview"} <= tags


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, capsys):
    run(tmp_path / "whole", 15)
    run(tmp_path / "parts", 5)
    with (tmp_path / "parts" / "metrics.jsonl").open("a") as file:
        file.write('{"step": 7, "loss": 1}\n{"step": 8, "lo')  # as a kill after the checkpoint leaves it
    run(tmp_path / "parts", 15)
    np.testing.assert_array_equal(weights(tmp_path / "parts"), weights(tmp_path / "whole"))
    assert [row["loss"] for row in logged(tmp_path / "parts")] == [row["loss"] for row in logged(tmp_path / "whole")]

    run(tmp_path / "parts", 15)
    assert "already reached step 15" in capsys.readouterr().out
    with pytest.raises(TrainingError, match="does not fit"):
        run(tmp_path / "parts", 20, width=9)


def test_best_checkpoint_outlives_later_ones_and_a_resume_and_can_be_exported(tmp_path):
    run(tmp_path / "run", 25)
    trainer = run(tmp_path / "run", 40)
    best_step = min(logged(tmp_path / "run")[1:], key=lambda row: row["held_out/distance"])["step"]
    assert best_step <= 25
    assert sorted(int(path.name) for path in tmp_path.glob("run/checkpoints/*")) == [best_step, 35, 40]
    assert trainer.export_checkpoint("best", tmp_path / "best/export") == best_step
    run(tmp_path / "short", best_step)
    np.testing.assert_array_equal(weights(tmp_path / "best"), weights(tmp_path / "short"))
    with pytest.raises(TrainingError, match=r"no checkpoint '30'.*35, 40"):
        trainer.export_checkpoint("30", tmp_path / "other")


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(TrainingError, match="finite"):
        run(tmp_path, 15, poisoned=37)
    assert not (tmp_path / "export").exists()
    run(tmp_path, 5, poisoned=37)
    assert np.isfinite(weights(tmp_path)).all()


def test_an_update_that_overflows_is_not_saved_though_its_loss_was_finite(tmp_path):
    with pytest.raises(TrainingError, match="finite"):
        run(tmp_path, 1, **{"optimizers.network.learning_rate": float("inf")})
    assert not any(tmp_path.glob("checkpoints/[0-9]*"))


def test_a_changed_setting_is_refused_if_it_alters_the_results_unless_allowed(tmp_path, capsys):
    run(tmp_path, 5)
    for name, value, change in [("batch_size", 6, "batch_size was 5, is 6"), ("seed", 1, "seed was 0, is 1")]:
        with pytest.raises(TrainingError, match=f"does not fit this config .{change}"):
            run(tmp_path, 10, **{name: value})
    with pytest.raises(TrainingError, match=r"\(optimizers.network.learning_rate was 0.02, is 0.01\).*--allow-changes"):
        run(tmp_path, 10, **{"optimizers.network.learning_rate": 0.01, "log_every": 1})
    run(tmp_path, 10, allow_changes=True, **{"optimizers.network.learning_rate": 0.01})
    assert "optimizers.network.learning_rate was 0.02, is 0.01" in capsys.readouterr().out


def test_a_checkpoint_from_a_later_release_is_refused(tmp_path):
    run(tmp_path, 5)
    path = tmp_path / "checkpoints" / "5" / "_CHECKPOINT_METADATA"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(TrainingError, match="later release"):
        run(tmp_path, 10)


def test_a_stored_checkpoint_of_format_1_goes_on_as_the_release_that_wrote_it_did(tmp_path):
    with tarfile.open(Path(__file__).parent / "stored" / "checkpoint_v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    settings = ["--config.model.width=1", "--config.model.features=2", "--config.steps=10"]
    assert train.main(["--config=kpvton_keypoints:tiny", f"--workdir={tmp_path}", *settings]) == 0
    assert [row["step"] for row in logged(tmp_path)] == [5, 10]
    assert logged(tmp_path)[1]["loss"] == pytest.approx(0.256879, rel=2e-3)  # as 0.2.0 logged it


def test_the_profiler_switch_leaves_a_trace(tmp_path):
    run(tmp_path, 6, **{"compute.profile": True})
    assert any(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
