from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from ovton_jax import infer, train
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.sets.builder import write_records
from ovton_jax.errors import InputError, Preempted
from ovton_jax.evaluation.training_overlap import describe_overlap
from ovton_jax.io.files import write_atomically
from ovton_jax.tasks import plans
from ovton_jax.tasks.plans import STAGES, Plan, Request
from ovton_jax.tasks.registry import PAPER_TASKS, make_task
from ovton_jax.weights.exported import BUNDLED, weights_stamp


def people(count, first=0, **changes):
    return [(f"person{seed}", replace(draw_person(seed, (96, 72)), **changes)) for seed in range(first, first + count)]


def test_a_setting_reaches_every_stage_that_has_it_and_a_stage_s_own_wins():
    overrides = {"body.steps": "7", "steps": "3", "model.uv": "False", "size": "(32, 16)"}
    configs = {config.task: config for config in Plan(Request(config="oviton:paper", overrides=overrides)).configs}
    assert tuple(configs) == STAGES["oviton"]
    assert [config.steps for config in configs.values()] == [3, 7, 3, 3, 3, 3]
    assert {config.size for config in configs.values()} == {(32, 16)}
    assert not configs["body"].model.uv and not configs["oviton_shape"].model.uv


def test_a_setting_may_follow_its_flag_and_a_switch_needs_no_value():
    arguments = ["--config.a", "-1", "--config.b", "--noconfig.c", "--config.d=x=y", "--config.e"]
    assert train._overrides(arguments) == {"a": "-1", "b": "True", "c": "False", "d": "x=y", "e": "True"}


def test_a_method_trains_its_stages_in_order_into_one_export(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(plans, "train", lambda config, workdir, export, stop, **_: calls.append((workdir, export)))
    Plan(Request(config="kpvton:tiny")).run(str(tmp_path))
    assert calls == [(tmp_path / stage, tmp_path / "export") for stage in STAGES["kpvton"]]


def test_fine_tuning_one_stage_on_records_gives_a_folder_that_infer_takes(tmp_path):
    write_records(tmp_path / "set", {"train": people(8)})
    arguments = ["--config=kpvton:lite", "--finetune", "--stages=kpvton_keypoints", f"--data={tmp_path / 'set'}"]
    settings = ["--config.steps=2", "--config.batch_size=2", "--config.data.held_out=2"]
    assert train.main([*arguments, *settings, f"--workdir={tmp_path}"]) == 0
    assert {path.stem for path in (tmp_path / "export").glob("*.json")} == {*PAPER_TASKS, "warp", "renderer"}
    tuned, bundled = (
        load_file(Path(folder) / "kpvton_keypoints.safetensors") for folder in (tmp_path / "export", BUNDLED)
    )
    moved = max(np.abs(tuned[name] - bundled[name]).max() for name in bundled if name.endswith("kernel"))
    assert 0 < moved < 0.005
    assert (
        "derive from training on VITON-HD's test photos"
        in describe_overlap(str(tmp_path / "export"), tmp_path, is_viton_hd=True)[0]
    )
    assert (
        train.main(
            [*arguments, *settings, f"--workdir={tmp_path}", "--export-step=best", f"--export={tmp_path / 'best'}"]
        )
        == 0
    )
    assert weights_stamp(str(tmp_path / "best")) == weights_stamp(str(tmp_path / "export"))
    assert infer.main(["--weights", str(tmp_path / "export"), "--output", str(tmp_path / "out.png")]) == 0


def test_a_test_split_is_trained_on_only_when_asked_but_can_be_scored(tmp_path):
    photos = people(3)
    write_records(tmp_path, {"test": photos})

    def task(**request):
        return make_task(Plan(Request(config="parser:tiny", **request)).configs[0])

    with pytest.raises(InputError, match=r"no train split.*--config\.data\.split=test"):
        task(data=str(tmp_path)).examples(train=True)
    assert task(data=str(tmp_path), overrides={"data.split": "test"}).examples(train=True)[0]["parse"].any()
    assert len(task(held_out=str(tmp_path), overrides={"data.held_out": "9"}).examples(train=False)) == len(photos)


def test_the_try_on_module_leaves_out_a_set_s_product_shots(tmp_path):
    write_records(tmp_path, {"train": [*people(3), *((f"flat{seed}", draw_flat(seed, (96, 72))) for seed in range(9))]})
    task = make_task(Plan(Request(config="kpvton_tryon:tiny", data=str(tmp_path))).configs[0])
    assert all(example["body"].any() for example in task.examples(train=True)[:12])


@pytest.mark.parametrize(
    ("changes", "stages", "uses_uv"), [({}, (), True), ({"uv": None}, (), False), ({}, ("oviton_shape",), False)]
)
def test_the_shape_stage_takes_uv_only_if_inference_will_have_it(tmp_path, monkeypatch, changes, stages, uses_uv):
    write_records(tmp_path / "set", {"train": people(3, **changes)})
    monkeypatch.setattr(plans, "train", lambda *_, **__: None)
    plan = Plan(
        Request(
            config="oviton:paper",
            data=str(tmp_path / "set"),
            stages=stages,
            overrides={} if stages else {"perceptual.weights": "()"},
        )
    )
    plan.run(str(tmp_path))
    assert next(config for config in plan.configs if config.task == "oviton_shape").model.uv == uses_uv


def resolve_configs(workdir, monkeypatch, **request):
    monkeypatch.setattr(plans, "train", lambda *_, **__: None)
    (plan := Plan(Request(**request))).run(str(workdir))
    return plan.configs


def test_steps_follow_the_epochs_and_the_set_and_missing_uv_is_found_under_data_root(tmp_path, monkeypatch):
    write_records(tmp_path / "set", {"train": people(22, uv=None)})  # two are held out
    request = {"config": "oviton_shape:paper", "overrides": {"data.root": str(tmp_path / "set")}}
    [config] = resolve_configs(tmp_path, monkeypatch, **request)
    assert (config.steps, config.model.uv) == (round(40 * 20 / 21), False)
    request["overrides"] |= {"steps": "7"}
    assert resolve_configs(tmp_path, monkeypatch, **request)[0].steps == 7
    request["overrides"] |= {"model.uv": "True"}
    with pytest.raises(InputError, match="without UV"):
        resolve_configs(tmp_path, monkeypatch, **request)


def test_pod_batch_follows_the_devices_but_not_on_a_resume(tmp_path, monkeypatch):
    write_records(tmp_path / "set", {"train": people(22)})
    request = {"config": "oviton_shape:pod", "data": str(tmp_path / "set")}

    def resolve_pod(device_count):
        monkeypatch.setattr(jax, "device_count", lambda: device_count)
        return resolve_configs(tmp_path / "run", monkeypatch, **request)[0]

    small, large = resolve_pod(4), resolve_pod(16)
    assert (small.batch_size, small.steps, large.batch_size) == (16, 50, 64)
    assert large.optimizers.generator.learning_rate == pytest.approx(2 * small.optimizers.generator.learning_rate)
    write_atomically(tmp_path / "run/checkpoints/5/_CHECKPOINT_METADATA", b"{}")
    write_atomically(tmp_path / "run/config.json", small.to_json().encode())
    assert resolve_pod(16).to_dict() == small.to_dict()


def test_method_that_stops_between_stages_leaves_a_whole_export(tmp_path, monkeypatch):
    def train_stage(config, *_, **__):
        if config.task == "body":
            raise Preempted("Stopped.")

    monkeypatch.setattr(plans, "train", train_stage)
    with pytest.raises(Preempted):
        Plan(Request(config="kpvton:tiny")).run(str(tmp_path))
    assert {path.stem for path in tmp_path.glob("export/*.json")} == set(STAGES["kpvton"])
