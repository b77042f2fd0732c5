import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

from ovton_jax import train
from ovton_jax.configs import renderer, warp
from ovton_jax.data.garment_pairs import draw_pair
from ovton_jax.data.layout import PhotoFolder
from ovton_jax.data.sources import PairedPeople
from ovton_jax.tasks.plans import Plan, Request
from ovton_jax.tasks.registry import make_task
from ovton_jax.training.batches import stack_padded


@pytest.mark.parametrize("module", [warp, renderer])
def test_each_loss_term_has_a_value_for_each_row(module):
    task, key = make_task(module.get_config("tiny")), jax.random.key(0)
    frozen = task.frozen()
    batch = jax.eval_shape(task.preprocess, frozen, stack_padded([task.examples(train=True)[0]], 3), key)
    terms, _ = jax.eval_shape(task.loss, jax.eval_shape(task.init, key, batch), frozen, batch, key)
    assert {term.shape for term in terms.values()} == {(3,)}


def test_pairs_are_matched_by_stem_and_people_without_a_garment_are_left_out(tmp_path):
    pairs = [draw_pair(seed, (64, 48)) for seed in range(3)]
    for stem, pair in zip("abc", pairs, strict=True):
        arrays = {"image": pair.person.image, "parse": pair.person.parse, "body": pair.person.body}
        if stem != "a":
            arrays |= {"cloth": pair.product.image, "cloth-mask": pair.product_mask}
        for name, array in arrays.items():
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(array).save(tmp_path / name / f"{stem}.png")
    directory = PairedPeople(PhotoFolder(tmp_path), only_pairs=True)
    assert len(directory) == 2
    assert np.array_equal(directory[1].product.image, pairs[2].product.image)
    assert np.array_equal(directory[1].product_mask, pairs[2].product_mask)
    assert np.array_equal(directory[1].person.parse, pairs[2].person.parse)
    for preset in ("tiny", "gpu"):
        (config,) = Plan(Request(config=f"warp:{preset}", data=str(tmp_path))).configs
        assert make_task(config).examples(train=True)[0]["garment"].shape == (*config.size, 4)
    shutil.rmtree(tmp_path / "cloth")
    assert train.main(["--config=warp:tiny", f"--data={tmp_path}", f"--workdir={tmp_path}/run"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "term", "first_row"), [("warp", "cross_entropy", 1), ("renderer", "held_out/skin_l1", 0)]
)
def test_the_tiny_run_learns(task, term, first_row, tmp_path):
    """The renderer's training loss varies more between batches than it falls, so fixed examples score it."""
    assert train.main([f"--config={task}:tiny", f"--workdir={tmp_path}"]) == 0
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()[first_row:])
    losses = [row[term] for row in rows if term in row]
    assert losses[-1] < 0.85 * losses[0]
