"""Batches on several devices and hosts, as real processes on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ovton_jax
from ovton_jax import infer
from ovton_jax.inference.devices import map_over_devices
from ovton_jax.io.images import read_image

EXAMPLE = Path(ovton_jax.__file__).parent / "example"
BATCH = "--manifest jobs.csv --output out"
BATCH_FILES = ("index.html", "results.jsonl", ".ovton.lock", ".ovton-batch.json")
RUN = "\nimport runpy; runpy.run_module('ovton_jax.infer', run_name='__main__')"

# Prints what it loads and dresses. The person "a+b.png" is not dressed until the file out/b.png exists.
STAND_IN = """
import os, sys, time
from pathlib import Path
from types import SimpleNamespace
import numpy as np
from ovton_jax.errors import InputError, WeightsError

def load(weights):
    if weights:
        raise WeightsError(f"No weights in {weights}.")
    os.write(1, b"loaded\\n")
    return dress

def dress(person, **others):
    os.write(1, f"dressing {person.stem}\\n".encode())
    while "+" in person.name and not Path("out", person.name.split("+")[1]).exists():
        time.sleep(0.01)
    if person.stem == "nobody":
        raise InputError("Nobody is in the photo.")
    pixels, refinements = np.zeros((2, 2, 3), np.uint8), [{"steps": len(person.stem)}]
    return SimpleNamespace(quality=0.5, warnings={}, pixels=pixels, refinements=refinements, notes=[])

sys.modules["ovton_jax.pipelines.tryon"] = SimpleNamespace(TryOn=SimpleNamespace(load=load))
"""

# Makes the stand-in's picture the negative of the person's photo.
READING = """
from ovton_jax.io.images import read_image

def dress(person, **others):
    os.write(1, f"dressing {person.stem}\\n".encode())
    return SimpleNamespace(quality=0.5, warnings={}, pixels=255 - read_image(person)[0], refinements=[], notes=[])
"""

# Half of the 480th picture reaches the disk.
KILLED_WHILE_WRITING = """
import itertools, signal

def write_bytes(path, content, whole=Path.write_bytes, pictures=itertools.count(1)):
    if content[1:4] == b"PNG" and next(pictures) == 480:
        whole(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return whole(path, content)

Path.write_bytes = write_bytes
"""

# The real networks. Prints where each call's weights, backbone and outputs lie.
WATCHED = """
import os, jax
from ovton_jax.inference import networks

def watched(name, function):
    def call(*arguments):
        outputs = function(*arguments)
        arrays = [leaf for leaf in jax.tree.leaves((arguments, outputs)) if isinstance(leaf, jax.Array)]
        os.write(1, f"ran {name} {sorted({array.device.id for array in arrays})}\\n".encode())
        return outputs
    return call

compiled = networks._compiled
networks._compiled = lambda function, network: watched(type(network).__name__, compiled(function, network))
networks.frozen_features = watched("backbone", networks.frozen_features)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a process for each command. Several are the hosts of one job."""
    monkeypatch.chdir(tmp_path)
    started = []

    def start(*commands, devices=None, prelude=STAND_IN, folders=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        for index, command in enumerate(commands):
            environment = {
                **os.environ,
                "JAX_PLATFORMS": "cpu",
                "JAX_NUM_CPU_DEVICES": str(devices[index] if devices else 1),
                "JAX_COORDINATOR_ADDRESS": address,
                "JAX_NUM_PROCESSES": str(len(commands)),
                "JAX_PROCESS_ID": str(index),
            }
            flags = command.split() + ["--distributed"] * (len(commands) > 1)
            started.append(
                subprocess.Popen(
                    [sys.executable, "-c", prelude + RUN, *flags],
                    cwd=folders and folders[index],
                    env=environment,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return started[-len(commands) :]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(processes, status):
    """Each one's lines of output, and its last line of errors."""
    streams = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), streams
    return [out.splitlines() for out, _ in streams], [errors.strip().rpartition("\n")[2] for _, errors in streams]


def write_manifest(*people, folder="."):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "jobs.csv").write_text("person,top\n" + "".join(f"{person}.png,top.png\n" for person in people))


def dressed(lines):
    return sorted(line.split()[1] for line in lines if line.startswith("dressing"))


def report():
    return [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.slow
def test_both_methods_give_one_devices_pictures_on_two_devices_and_on_a_second_host(start):
    for name in ("person.jpg", "top.jpg"):
        shutil.copy(EXAMPLE / name, name)
    Image.open("person.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("mirrored.png")
    # A lone top goes to KP-VTON, and taking a hat off as well needs O-VITON.
    cases = [f"{person},top.jpg,{hat}\n" for hat in ("", "none") for person in ("person.jpg", "mirrored.png")]
    Path("once.csv").write_text("person,top,hat\n" + "".join(cases))
    Path("jobs.csv").write_text("person,top,hat\n" + "".join(2 * case for case in cases))  # one for each host
    alone = start("--manifest once.csv --output alone", prelude=WATCHED)
    outputs, _ = finish(start(BATCH, BATCH, devices=[2, 1], prelude=WATCHED), 0)
    finish(alone, 0)
    for row in range(2 * len(cases)):
        np.testing.assert_array_equal(read_image(f"out/{row + 1}.png")[0], read_image(f"alone/{row // 2 + 1}.png")[0])
    calls = [line.split(maxsplit=2)[1:] for output in outputs for line in output if line.startswith("ran ")]
    assert all(len(json.loads(places)) == 1 for _, places in calls)  # no call reaches for another device's weights
    assert len({places for name, places in calls if name == "backbone"}) >= 2  # devices share analyses
    for network in ("TryOnModule", "AppearanceNetwork"):
        assert len({places for name, places in calls if name == network}) > 1


def test_rows_that_finish_out_of_order_are_reported_in_order_and_the_weights_are_loaded_once(start):
    write_manifest("slow+2", "quick")
    (output,), _ = finish(start(BATCH, devices=[8]), 0)
    assert [row["id"] for row in report()] == ["1", "2"] and output.count("loaded") == 1


def test_hosts_write_what_one_host_writes(start):
    """The first host ends last, the third fails a row, and the second must not replace the third's input."""
    people = ["a+6", "b", "nobody", "d", "e", "out/2", "g"]
    write_manifest(*people)
    Path("out").mkdir()
    Path("out/2.png").write_text("an input")
    command = f"{BATCH} --refine"
    outputs, _ = finish(start(command, command, command, devices=[2, 1, 2]), 1)
    assert list(map(dressed, outputs)) == [["a+6", "d", "g"], ["e"], ["2", "nobody"]]
    assert all(output[-1].startswith("Dressed 5 of 7") for output in outputs)
    together = contents("out")
    assert together["2.png"] == b"an input"
    for name in together.keys() - {"2.png"}:
        Path("out", name).unlink()
    finish(start(command, devices=[2]), 1)
    assert contents("out") == together


def test_hosts_need_overwrite_for_another_report_and_a_host_may_have_no_rows(start):
    Path("out").mkdir()
    Path("out/results.jsonl").write_text('{"id": "old"}\n' * 9)
    write_manifest("a")
    assert all("results.jsonl" in line for line in finish(start(BATCH, BATCH), 2)[1])
    outputs, _ = finish(start(f"{BATCH} --overwrite", f"{BATCH} --overwrite"), 0)
    assert list(map(dressed, outputs)) == [["a"], []]
    assert [(row["id"], row["status"]) for row in report()] == [("1", "ok")]
    assert contents("out").keys() == {"1.png", *BATCH_FILES}


@pytest.mark.parametrize(
    ("people", "flags", "status", "cause"),
    [
        ("ab", "", 1, "do not share the folder out"),
        ("ab", "--weights gone", 1, "No weights in gone"),
        ("ba", "", 2, "The hosts differ in jobs.csv"),
        ("", "", 2, "Cannot use jobs.csv"),
    ],
)
def test_a_fault_of_the_second_host_stops_both_before_any_work(start, people, flags, status, cause):
    write_manifest(*"ab", folder="first")
    write_manifest(*people, folder="second")
    outputs, errors = finish(start(BATCH, f"{BATCH} {flags}", folders=["first", "second"]), status)
    assert all(cause in line for line in errors) and not any(map(dressed, outputs))
    assert not list(Path().glob("*/out/*"))


def test_the_report_grows_with_other_hosts_rows_and_ctrl_c_waits_for_no_row(start, capsys, monkeypatch):
    write_manifest("a", "b", "c+never", "d+never")
    processes = start(BATCH, BATCH)
    page, deadline = Path("out/index.html"), time.monotonic() + 120
    while not (page.exists() and "2.png" in page.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    monkeypatch.setattr(infer, "_load_dresser", lambda *_: None)
    assert infer.main(BATCH.split()) == 1 and "Another process is writing to out" in capsys.readouterr().err
    for process in reversed(processes):
        process.send_signal(signal.SIGINT)
    finish(processes, -signal.SIGINT)
    assert [row["id"] for row in report()] == ["1", "2"]


@pytest.mark.slow
def test_a_thousand_rows_killed_halfway_end_as_an_uninterrupted_run(start):
    """One host is killed, and two take over."""
    rng = np.random.default_rng(0)
    bad = rng.choice(1000, 50, replace=False).tolist()
    Image.new("RGB", (4, 4), "red").save("top.png")
    for row in range(1000):
        Image.fromarray(rng.integers(1, 256, (8, 6, 3), np.uint8)).save(f"{row}.png")
    for row in bad[:20]:
        Path(f"{row}.png").unlink()
    for row in bad[20:]:
        Path(f"{row}.png").write_bytes(Path(f"{row}.png").read_bytes()[:100])
    write_manifest(*range(1000))
    good = sorted(set(range(1000)) - set(bad))

    (killed,) = start(BATCH, devices=[2], prelude=STAND_IN + READING + KILLED_WHILE_WRITING)
    finish([killed], -signal.SIGKILL)
    done = {int(path.stem) - 1 for path in Path("out").glob("*.png")}
    assert 400 < len(done) < 600 and list(Path("out").glob(".*.partial"))
    assert [row["id"] for row in report()] == [str(row + 1) for row in range(len(report()))]

    outputs, _ = finish(start(BATCH, BATCH, devices=[2, 1], prelude=STAND_IN + READING), 1)
    redone = [int(person) for output in outputs for person in dressed(output)]
    assert all(f"950 of 1000 ({1000 - len(redone)} in an earlier run)" in output[-1] for output in outputs)
    assert len(redone) == len(set(redone)) and done | set(redone) == set(range(1000))
    assert len(done & set(redone)) <= 3  # each other thread may have been between its picture and its receipt
    finish(start("--manifest jobs.csv --output whole", prelude=STAND_IN + READING), 1)
    assert contents("out") == contents("whole") and contents("out/.receipts") == contents("whole/.receipts")
    assert contents("out").keys() == {*BATCH_FILES, *(f"{row + 1}.png" for row in good)}
    assert [number for number, row in enumerate(report()) if row["status"] == "ok"] == good
    assert all(("no such file" if row in bad[:20] else "incomplete") in report()[row]["error"] for row in bad)
    for row in good:
        np.testing.assert_array_equal(read_image(f"out/{row + 1}.png")[0], 255 - read_image(f"{row}.png")[0])


def test_items_are_taken_only_a_bounded_way_ahead():
    items = iter(range(100_000))
    results = map_over_devices(lambda item: -item, items)
    assert [next(results) for _ in range(300)] == [-item for item in range(300)]
    results.close()
    assert next(items) < 2000
