"""Runs docs/recipes.md at tiny size, with `prepare` and `train` in two processes."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ovton_jax import evaluate, prepare
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.layout import add_labels, write_garments
from ovton_jax.data.records import RecordSet, read_manifest
from ovton_jax.labels import KPVTON_CATEGORIES
from ovton_jax.tasks.plans import STAGES
from ovton_jax.weights.exported import BUNDLED, PERCEPTION_NAMES, copy_network, read_provenance
from tests.data.set_files import BODY_25, keypoints, save, save_json
from tests.manual.pages import BLOCKS, ROOT
from tests.manual.reader import commands_in

SIZE = (256, 192)


def write_viton_hd(root, seeds):
    for seed in seeds:
        category = KPVTON_CATEGORIES[seed % 3]
        person, product = (
            draw_person(seed, SIZE, category=category, full_length=True),
            draw_flat(seed, SIZE, category=category),
        )
        maps = {
            "image-parse-v3": person.parse,
            "image-densepose": person.body,
            "cloth-mask": (product.parse > 0) * np.uint8(255),
        }
        for name, array in {"image": person.image, "cloth": product.image, **maps}.items():
            save(root / name / f"{seed}.png", array)
        person.joints[:, 2] = 1
        pose = keypoints(person.joints, BODY_25).ravel().tolist()
        save_json(root / f"openpose_json/{seed}_keypoints.json", {"people": [{"pose_keypoints_2d": pose}]})


def write_downloads():
    write_viton_hd(Path("zalando-hd-resized/train"), range(6))
    write_viton_hd(Path("zalando-hd-resized/test"), range(6, 8))
    Path("zalando-hd-resized/test_pairs.txt").write_text("6.png 7.png\n7.png 6.png\n")
    for seed in range(3):
        person = draw_person(seed, SIZE, category=KPVTON_CATEGORIES[seed], full_length=True)
        for directory in ("CIHP/Training/Images", "deepfashion2/train/image", "catalogue_people", "my_people/image"):
            save(Path(directory, f"{seed}.png"), person.image)
        save(Path(f"CIHP/Training/Category_ids/{seed}.png"), person.parse)
        write_garments(Path(f"deepfashion2/train/annos/{seed}.json"), person.garments)
        add_labels(Path("my_people"), str(seed), person)


def prepare_on_two_hosts(arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cluster = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{listener.getsockname()[1]}", "JAX_NUM_PROCESSES": "2"}
    command = [sys.executable, "-m", "ovton_jax.prepare", *arguments, "--distributed"]
    hosts = [subprocess.Popen(command, env=os.environ | cluster | {"JAX_PROCESS_ID": index}) for index in "01"]
    assert [host.wait(300) for host in hosts] == [0, 0]


def test_two_hosts_prepare_the_limited_set_that_one_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_viton_hd(Path("source/train"), range(4))
    arguments = ["--dataset=source", "--layout=viton-hd", "--limit=3"]
    prepare_on_two_hosts([*arguments, "--output=two"])
    assert prepare.main([*arguments, "--output=one"]) == 0
    assert read_manifest(Path("two"))["records"] == read_manifest(Path("one"))["records"]
    people = RecordSet("two", "train", ("joints",))
    assert [people.has_product(index) for index in range(len(people))] == [True] * 3
    for index in range(2):  # each host has labelled half
        with closing(sqlite3.connect(f"two/.ovton_staging/host{index}/.ovton_staging/labels.sqlite")) as database:
            assert database.execute("SELECT count(*) FROM labelled").fetchone() == (3,)


@pytest.mark.slow
def test_recipes_run_as_written_at_tiny_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    write_downloads()
    text = "".join(block.text for block in BLOCKS if block.place.startswith("recipes.md"))
    for _, _, module, *arguments in commands_in(text.replace(":pod", ":tiny")):
        if module == "ovton_jax.prepare":
            prepare_on_two_hosts(arguments)
        elif module == "ovton_jax.train":
            launcher = [ROOT / "launch/local.sh", "--processes=2", "--cpu-devices=1", "--no-check", "--"]
            subprocess.run([*launcher, *arguments], check=True)
        else:
            # Tiny perception networks find no garment, so the try-on networks are scored beside the bundled ones.
            shutil.copytree("weights", "scored", dirs_exist_ok=True)
            for task in PERCEPTION_NAMES if arguments[0] != "labels" else ():
                copy_network(BUNDLED, task, Path("scored"))
            arguments = ["scored" if word == "weights" else word for word in arguments]
            scores = {"labels": [], "compare": ["--no-lpips"]}.get(arguments[0], ["--metrics=ssim"])
            assert evaluate.main([*arguments, *scores]) == 0
    provenance = [read_provenance("weights", task) for task in STAGES["auto"]]
    assert [each["data"][0]["name"] for each in provenance] == [
        *(
            "cihp",
            "viton-hd",
            "deepfashion2",
            "deepfashion2",
            "viton-hd",
            "viton-hd",
            "unpaired",
            "unpaired",
            "viton-hd",
        )
    ]
    assert json.loads(Path("scores/kpvton/report.json").read_text())["paired"]["figures"]["SSIM"]["samples"] == 2
    assert json.loads(Path("scores/oviton/report.json").read_text())["tops"]["dressed"] > 0
    assert "auto @ scored" in Path("scores/auto/index.html").read_text()
