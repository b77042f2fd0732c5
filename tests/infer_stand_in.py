"""Runs `infer` in this process, around a stand-in for the networks."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

from ovton_jax.controls import Controls, check_outfit
from ovton_jax.errors import ErrorCode, InputError
from ovton_jax.infer import main
from ovton_jax.io.images import read_image
from ovton_jax.labels import SLOTS

SINGLE = "--person me.png --top red.png"


class CallList(list):
    """The weights of each load and the method of each try-on. `arguments` holds each try-on's keywords."""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    """Works in a folder of photos, with a try-on that fills the person's lower half with the last garment's colour."""
    monkeypatch.chdir(tmp_path)
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "private"
    for name, colour in {"me": "grey", "red": "red", "blue": "blue", "nobody": "white", "odd": "black"}.items():
        Image.new("RGB", (6, 8), colour).save(f"{name}.png", exif=exif)
    shutil.copy("me.png", "crowd.png")
    calls = CallList()
    calls.arguments = []

    def dress(person, **arguments):
        controls = Controls.parse_values(arguments)
        outfit, refine = {slot: arguments[slot] for slot in arguments if slot in SLOTS}, controls.refine_mode
        calls.append(controls.method)
        calls.arguments.append(arguments | vars(controls))
        check_outfit(outfit, controls.method)
        photos = {slot: photo for slot, photo in outfit.items() if photo not in ("none", "keep")}
        picture = read_image(person)[0]
        if picture.min() == 255:
            raise InputError("Nobody is in the photo.", code=ErrorCode.NO_PERSON, slot="person")
        if picture.max() == 0:
            raise ZeroDivisionError("odd photo")
        for photo in photos.values():
            picture[len(picture) // 2 :] = read_image(photo)[0][0, 0]
        runs = [{"garment": slot, "steps": 3, "stop": "converged"} for slot in photos if refine]
        notes = ["Several <people>."] if person.stem == "crowd" else []
        return SimpleNamespace(
            pixels=picture,
            quality=round(picture[-1, 0, 0] / 300, 2),
            warnings={"several_people": notes[0]} if notes else {},
            mask=np.full(picture.shape[:2], 255, np.uint8),
            parse=np.full(picture.shape[:2], 5, np.uint8),
            refinements=runs,
            notes=notes,
            sheet=lambda: np.hstack([picture, picture]),
        )

    def load(weights):
        calls.append(weights)
        return dress

    monkeypatch.setitem(sys.modules, "ovton_jax.pipelines.tryon", SimpleNamespace(TryOn=SimpleNamespace(load=load)))
    return calls


def run(command):
    try:
        return main(command.split())
    except SystemExit as stop:
        return stop.code


def run_manifest(text, flags="--output out"):
    Path("jobs.csv").write_text(text)
    return run(f"--manifest jobs.csv {flags}")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def report(folder="out"):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]
