from dataclasses import replace

import jax
import numpy as np
import pytest

from ovton_jax.configs import detector, landmarks
from ovton_jax.labels import CATEGORIES, MAX_LANDMARKS, SKIRT, VEST, Garment, LabelledPhoto, Visibility
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded

RESNET50_PARAMETERS = 25_557_032 - 2_049_000  # torchvision's count, less the classifier


def garment(category, box):
    box, count = np.array(box, np.float32), len(category.landmarks)
    points, visibility = np.linspace(box[:2], box[2:], count), np.full(count, Visibility.VISIBLE, np.uint8)
    return Garment(category=category, points=points, visibility=visibility, box=box, worn=True)


def photo(*garments, size=(100, 80)):
    return LabelledPhoto(image=np.zeros((*size, 3), np.uint8), garments=garments)


def targets(config, *garments):
    return make_task(config.get_config("tiny")).targets(photo(*garments), np.random.default_rng(0))


def test_boxes_are_clipped_to_the_view_and_slivers_are_dropped():
    example = targets(detector, garment(SKIRT, [10, 95, 60, 150]), garment(VEST, [-10, 20, 90, 70]))
    assert example["categories"].tolist() == [CATEGORIES.index(VEST)] + [-1] * 7
    assert example["boxes"][0].tolist() == [0, 20, 80, 70]


def test_landmarks_are_learnt_when_hidden_but_not_when_unknown_or_outside():
    skirt = garment(SKIRT, [10, 45, 60, 115])  # its points are 10 pixels apart, so the last two are below the view
    skirt = replace(skirt, visibility=np.array([0, 1, 2, 2, 2, 2, 2, 2], np.uint8))
    example = targets(landmarks, skirt)
    assert np.flatnonzero(example["known"]).tolist() == [1, 2, 3, 4, 5]
    assert CATEGORIES[example["category"]] == SKIRT
    assert not targets(landmarks)["known"].any()


def test_the_papers_landmark_network_sees_a_crop_around_the_garment():
    scene = photo(garment(VEST, [300, 100, 360, 180]), size=(600, 400))
    example = make_task(landmarks.get_config("paper")).example(scene, np.random.default_rng(0))
    assert example["image"].shape == (256, 192, 3)
    assert 0.8 * 256 < example["box"][3] - example["box"][1] <= 256


@pytest.mark.parametrize("config", [detector, landmarks])
def test_paper_configs_at_the_papers_sizes(config):
    config = config.get_config("paper")
    task, key = make_task(config), jax.random.key(0)
    batch = stack_padded([task.example(photo(garment(VEST, [10, 10, 60, 80])), np.random.default_rng(0))], 2)
    variables = jax.eval_shape(task.init, key, batch)
    resnet = variables["network"]["params"]["Trunk_0"]
    assert sum(leaf.size for leaf in jax.tree.leaves(resnet)) == RESNET50_PARAMETERS

    terms, _ = jax.eval_shape(task.loss, variables, {}, batch, key)
    assert [term.shape for term in terms.values()] == [(2,), (2,)]
    outputs = jax.eval_shape(task.forward, variables, batch)
    if config.task == "detector":
        assert outputs.logits.shape == (2, 9 * (100 * 76 + 50 * 38 + 25 * 19 + 13 * 10 + 7 * 5), 13)
    else:
        assert outputs.refined.shape == (2, MAX_LANDMARKS, 64, 48)
        assert list(outputs.levels) == [4, 8, 16, 32]
