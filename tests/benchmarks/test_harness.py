import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import harness
from benchmarks.__main__ import main
from benchmarks.agreement import MismatchError, check_as_low, check_equal, step_outputs
from benchmarks.contender import Case, Contender
from benchmarks.workloads import WORKLOADS, Workload

VALUES = np.random.default_rng(0).normal(size=100)


class Scaled(Contender):
    def __init__(self, gain):
        self._gain = gain

    def run(self):
        self._values = VALUES * self._gain

    def outputs(self):
        return {"values": self._values}

    def device_peak_bytes(self):
        return None


class Scaling(Workload):
    """Its channels_last baseline is 1% out."""

    def ours(self, case):
        return Scaled(1)

    def baseline(self, case, variant, device):
        return Scaled(1.01 if variant == "channels_last" else 1)


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Runs the command on `Scaling`, in this process, and gives its exit status and its entry in the JSON file."""
    facts = {"device": "cpu", "pytorch_device": "cpu", "flops": None}
    monkeypatch.setattr(harness, "_alone", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(harness, "_prepare", lambda *_: (Case(config={}, weights={}, inputs={}), facts))
    monkeypatch.setattr("benchmarks.pytorch.baseline.use_precision", lambda *_: nullcontext())
    monkeypatch.setitem(WORKLOADS, "scaling", Scaling("", "", repeats=3))

    def run(*flags, **other_facts):
        facts.update(other_facts)
        status = main(["--only=scaling", f"--json={tmp_path / 'out.json'}", *flags])
        return status, json.loads((tmp_path / "out.json").read_text())["scaling"]

    return run


def test_the_baseline_is_the_best_variant_s_median(command):
    status, result = command("--baselines=eager,compile")
    assert status == 0
    assert result["ours_s"] == sorted(result["ours"]["runs_s"])[1]
    assert result["baseline_s"] == min(sorted(entry["runs_s"])[1] for entry in result["baselines"].values())


def test_reduced_precision_is_timed_only_after_the_check_and_cuda_graphs_only_on_cuda(command):
    status, result = command("--baselines=eager,cuda_graphs", "--precisions=bfloat16")
    assert status == 0 and list(result["bfloat16"]["baselines"]) == ["eager"]
    assert result["baselines"]["eager"]["distances"] and result["bfloat16"]["ours_s"] != result["ours_s"]
    assert "bfloat16" not in command("--precisions=bfloat16")[1]


def test_unequal_outputs_fail_the_run_and_leave_no_timing(command):
    status, result = command()
    assert (status, result["ours_s"], result["baseline_s"]) == (1, None, None)
    assert "channels_last" in result["error"]


def test_a_device_that_pytorch_lacks_gets_no_baseline(command, capsys):
    status, result = command(device="TPU v5 lite", pytorch_device=None)
    assert (status, result["baseline_s"]) == (0, None)
    assert "cannot run on the TPU v5 lite" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--only=nothing", "--baselines=fast", "--repeats=0", "--json=.", "--photos=docs"])
def test_a_wrong_flag_is_refused_before_anything_runs(flag):
    with pytest.raises(SystemExit, match="2"):
        main([flag])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"values": VALUES * np.nan}, {"values": VALUES}),
        ({"values": VALUES * 0}, {"values": VALUES * 0}),
        ({"values": VALUES[None]}, {"values": VALUES}),
        ({"values": VALUES, "loss": VALUES}, {"values": VALUES}),
    ],
    ids=["not finite", "all zero", "another shape", "missing"],
)
def test_outputs_that_prove_nothing_fail(ours, theirs):
    with pytest.raises(MismatchError):
        check_equal(ours, theirs)


def test_a_step_fails_on_one_small_layer_s_gradient_and_on_weights_left_alone():
    moments = {"large/kernel": 1e3 * VALUES, "small/kernel": VALUES, "small/bias": VALUES}
    after = {name: values + np.sign(values) for name, values in moments.items()}
    right = step_outputs({"l1": 1.0}, moments, moments, after)
    with pytest.raises(MismatchError, match="1 of 5 outputs differ: gradient/small/kernel"):
        check_equal(step_outputs({"l1": 1.0}, moments | {"small/kernel": 0.8 * VALUES}, moments, after), right)
    with pytest.raises(MismatchError, match="1 of 5 outputs differ: update"):
        check_equal(step_outputs({"l1": 1.0}, moments, moments, moments), right)


def test_the_fast_mode_fails_if_any_garment_ends_above_the_baseline():
    check_as_low([1.0, 2.0], [1.0, 2.5])
    with pytest.raises(MismatchError):
        check_as_low([0.1, 2.6], [1.0, 2.5])


def test_one_wrong_array_in_a_real_baseline_is_noticed():
    workload = WORKLOADS["kpvton_forward"]
    case = workload.make_case(tiny=True)

    def outputs(case):
        baseline = workload.baseline(case, "eager", "cpu")
        baseline.run()
        return baseline.outputs()

    right, tryon = outputs(case), case.weights["tryon"]
    norm = tryon["batch_stats"]["AttentionUNet_0"]["ConvBlock_2"]["BatchNorm_0"]
    norm["mean"] = replace(norm["mean"], seed=0)
    with pytest.raises(MismatchError, match="values/rendered"):
        check_equal(outputs(case), right)
