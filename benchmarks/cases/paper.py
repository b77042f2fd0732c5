"""The papers' networks with random weights, on drawn people. `tiny` keeps the recipe, with few and narrow layers."""

import math
import zlib
from collections.abc import Iterator
from itertools import count, islice
from typing import cast

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks.contender import Case, RandomArray
from benchmarks.programs import drawn_config, vgg_shapes
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.person import keypoint_inputs, to_unit
from ovton_jax.labels import KPVTON_CATEGORIES, SHORT_SLEEVE_TOP, TROUSERS, Category, LabelledPhoto, Parse, Tree
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded

_FIRST_SEED = 100_000  # beyond the drawings that the bundled weights were trained on
_CLASSES_IN_A_PHOTO = range(8, 11)
_TINY_GAN = {"encoder_widths": (4, 5, 6), "widths": (6, 8), "blocks": 1, "discriminator_widths": (4, 6)}
_TINY_MODELS = {
    "oviton_shape": _TINY_GAN,
    "oviton_appearance": _TINY_GAN,
    "kpvton_keypoints": {"width": 2, "features": 8},
    "kpvton_tryon": {"widths": (4, 6, 8)},
}


def random_weights(shapes: Tree) -> Tree:
    """Kernels of He's size. Biases and norm statistics are off their starting values, which would hide a mistake."""

    def random(path: Tree, leaf: jax.ShapeDtypeStruct) -> RandomArray:
        kind, seed = path[-1].key, zlib.crc32(jax.tree_util.keystr(path).encode())
        reach = math.sqrt(6 / math.prod(leaf.shape[:-1])) if kind == "kernel" else 0.2
        return RandomArray(leaf.shape, seed, float(kind in ("scale", "var")), reach)

    return jax.tree.map_with_path(random, shapes)


def _task(name: str, tiny: bool) -> NetworkTask:
    config = drawn_config(name, "paper")
    if tiny:
        config.size = (64, 64) if name.startswith("kpvton") else (32, 16)
        config.model.update(_TINY_MODELS[name])
        if "perceptual" in config:
            config.perceptual.weights = config.perceptual.weights[:2]
    return cast(NetworkTask, make_task(config))


def drawn_people(category: Category) -> Iterator[LabelledPhoto]:
    """Drawn people with as many classes as a real photo shows."""
    drawn = (draw_person(seed, category=category) for seed in count(_FIRST_SEED))
    return (person for person in drawn if len(np.unique(np.asarray(person.parse))) in _CLASSES_IN_A_PHOTO)


def _batch(task: NetworkTask, people: list[LabelledPhoto]) -> Tree:
    rng = np.random.default_rng(0)
    return stack_padded([task.example(person, rng) for person in people], len(people))


def _weights(task: NetworkTask, batch: Tree) -> Tree:
    return random_weights(task.whole(jax.eval_shape(task.init, jax.random.key(0), batch)))


def _with_vgg(config: ConfigDict, network: Tree) -> dict[str, Tree]:
    return {"network": network, "vgg": random_weights(vgg_shapes(config))}


def _training(name: str, batch_size: int | None, tiny: bool) -> Case:
    task = _task(name, tiny)
    task.config.batch_size = batch_size = batch_size or task.config.batch_size
    batch = _batch(task, list(islice(drawn_people(SHORT_SLEEVE_TOP), batch_size)))
    notes = {"batch_size": batch_size}
    if "masks" in batch:
        notes["classes_present"] = batch["masks"].any((2, 3)).sum(1).tolist()
    weights = _with_vgg(task.config, _weights(task, batch))
    return Case(config=task.config.to_dict(), weights=weights, inputs=batch, notes=notes)


def shape_train(tiny: bool, paper_batch: bool = False) -> Case:
    return _training("oviton_shape", None if paper_batch else 2, tiny)


def appearance_train(tiny: bool, paper_batch: bool = False) -> Case:
    return _training("oviton_appearance", None if paper_batch else 2, tiny)


def kpvton_train(tiny: bool) -> Case:
    return _training("kpvton_tryon", 4, tiny)


def oviton_forward(tiny: bool) -> Case:
    """The query is row 0. Its top comes from row 1, and its trousers from row 2."""
    shape, appearance = _task("oviton_shape", tiny), _task("oviton_appearance", tiny)
    query, with_trousers = islice(drawn_people(TROUSERS), 2)
    people = [query, next(drawn_people(SHORT_SLEEVE_TOP)), with_trousers]
    shapes, looks = _batch(shape, people), _batch(appearance, people)
    classes, rows = np.arange(len(Parse)), np.zeros(len(Parse), np.int32)
    rows[[Parse.TOP, Parse.TROUSERS]] = 1, 2
    masks = shapes["masks"][rows, classes][None]
    return Case(
        config={"shape": shape.config.model.to_dict(), "appearance": appearance.config.model.to_dict()},
        weights={"shape": _weights(shape, shapes), "appearance": _weights(appearance, looks)},
        inputs={
            "masks": masks,
            "body": shapes["body"][:1],
            "uv": shapes["uv"][:1],
            "pictures": looks["picture"],
            "parses": looks["layout"],
            "row_of_class": rows,
        },
        notes={"classes_present": int(masks.any((2, 3)).sum())},
    )


def online_step(tiny: bool) -> Case:
    task = _task("oviton_appearance", tiny)
    task.config.online.tolerance = 0.0  # so that it takes every step that is timed
    batch = _batch(task, list(islice(drawn_people(SHORT_SLEEVE_TOP), 2)))
    codes = np.random.default_rng(0).uniform(-0.5, 0.5, (1, len(Parse), task.config.model.code_depth))
    pair = {
        "picture": batch["picture"][:1] / np.float32(127.5) - 1,
        "layouts": batch["layout"],
        "bodies": batch["body"],
        "codes": codes.astype(np.float32).repeat(2, 0),
        "masks": (batch["layout"] == Parse.TOP).astype(np.float32),
    }
    weights = _with_vgg(task.config, _weights(task, batch))
    return Case(config=task.config.to_dict(), weights=weights, inputs={"pairs": [pair]})


def kpvton_forward(tiny: bool) -> Case:
    keypoints, tryon = _task("kpvton_keypoints", tiny), _task("kpvton_tryon", tiny)
    size, kind = tryon.config.size, KPVTON_CATEGORIES.index(SHORT_SLEEVE_TOP)
    person, shot = next(drawn_people(SHORT_SLEEVE_TOP)), draw_flat(_FIRST_SEED, size, category=SHORT_SLEEVE_TOP)
    assert person.garments and shot.garments and shot.parse is not None
    flat, batch = shot.garments[0], _batch(tryon, [person])
    landmarks = stack_padded([keypoint_inputs(batch["body"][0], flat, flat.points)], 1)
    predictor = _weights(keypoints, landmarks)
    # Wholly random landmarks would fold the warp. These lie within a few pixels of the drawn person's.
    head = predictor["params"][f"Dense_{2 * kind + 2}"]
    worn = to_unit(person.garments[0].points, person.image.shape[:2])[: len(flat.points)]
    head.update(kernel=np.asarray(head["kernel"]) / 100, bias=worn.ravel())
    return Case(
        config={
            "keypoints": keypoints.config.model.to_dict(),
            "tryon": tryon.config.model.to_dict(),
            "size": size,
            "kind": kind,
            "smoothing": 0.3,
        },
        weights={"keypoints": predictor, "tryon": _weights(tryon, batch)},
        inputs={
            **{name: batch[name] for name in ("picture", "body", "head", "bottoms")},
            "flat": landmarks["flat"],
            "shot": np.dstack([shot.image, (shot.parse > 0) * np.uint8(255)])[None],
            "on_shot": flat.points[None].astype(np.float32),
        },
    )
