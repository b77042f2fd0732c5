import json
from dataclasses import replace
from unittest.mock import MagicMock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ovton_jax import runtime
from ovton_jax.labels import Parse
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import VGG, Perception
from ovton_jax.pipelines import online
from ovton_jax.pipelines.online import OnlineOptimiser, Pair, compiled

SIZE = (16, 12)
NETWORK = AppearanceNetwork(
    code_depth=4, encoder_widths=(2,), widths=(4, 6), blocks=0, discriminator_widths=(3, 4), noise=1, lite=True
)
# Every test shares this one, since each other would be compiled anew.
OPTIMISER = OnlineOptimiser(
    network=NETWORK,
    perception=Perception(model="", depth=16, weights=(2.0,), shrink=1, pixels=10.0),
    adversarial=0.5,
    learning_rate=3e-3,
    beta1=0.5,
    beta2=0.999,
    tolerance=1e-4,
    span=2,
    max_steps=12,
)


def random_params(module, *inputs):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
    return jax.tree.map(lambda leaf: jax.device_put(rng.normal(0, 0.1, leaf.shape).astype(np.float32)), shapes)


def garment(seed, label=Parse.TOP):
    rng, layouts = np.random.default_rng(seed), np.zeros((2, *SIZE), np.uint8)
    layouts[0, 2:11, 1:8] = layouts[1, 5:15, 4:11] = label
    return Pair(
        picture=rng.uniform(-1, 1, (1, *SIZE, 3)).astype(np.float32),
        layouts=layouts,
        bodies=rng.integers(25, size=layouts.shape, dtype=np.uint8),
        codes=rng.uniform(-0.5, 0.5, (2, len(Parse), NETWORK.code_depth)).astype(np.float32),
        masks=(layouts == label).astype(np.float32),
    )


TOP, SKIRT = garment(1), garment(2, Parse.SKIRT)


def with_masks(reference, query):
    return TOP._replace(masks=TOP.masks * np.float32([reference, query])[:, None, None])


@pytest.fixture(scope="module")
def params():
    return random_params(NETWORK, TOP.picture, TOP.layouts[:1], TOP.bodies[:1])


@pytest.fixture(scope="module")
def vgg():
    return {"params": random_params(VGG(16, 1), TOP.picture)}


@pytest.fixture(scope="module")
def refine(params, vgg):
    return lambda pair, params=params: OPTIMISER(params, vgg, pair)


@pytest.fixture(scope="module")
def plain_loop(params, vgg):
    """Section 3.3 in plain Python, one picture at a time. It gives each step's loss and query picture."""

    def under(mask, values):
        weights = jax.image.resize(mask, values.shape[1:3], "linear")[..., None]
        return (weights * values).mean() / (weights.mean() + 1e-12)

    def objective(generator, pair):
        def painted(row):
            variables, layout = {"params": params | {"generator": generator}}, pair.layouts[row, None]
            image = NETWORK.apply(variables, layout, pair.codes[row, None], pair.bodies[row, None], method="generate")
            scales = NETWORK.apply(variables, layout, image, method="judge")
            return image, sum(under(pair.masks[row], (scores - 1) ** 2) for scores in scales)

        (reference, reference_gan), (query, query_gan) = painted(0), painted(1)
        ours, theirs = (VGG(16, 1).apply(vgg, image)[0] for image in (reference, pair.picture))
        likeness = 10 * under(pair.masks[0], (reference - pair.picture) ** 2)
        likeness += 2 * under(pair.masks[0], (ours - theirs) ** 2)
        return likeness + 0.5 * reference_gan + 0.5 * query_gan, query[0]

    adam = optax.adam(3e-3, 0.5, 0.999)

    @runtime.jit_convolutions
    def step(generator, moments, pair):
        (loss, query), gradient = jax.value_and_grad(objective, has_aux=True)(generator, pair)
        updates, moments = adam.update(gradient, moments)
        return optax.apply_updates(generator, updates), moments, loss, query

    def run(pair):
        generator, losses, queries = params["generator"], [], []
        moments = jax.jit(adam.init)(generator)
        while len(losses) <= 12 and not (len(losses) > 3 and abs(sum(losses[-2:]) - sum(losses[-4:-2])) / 4 < 1e-4):
            generator, moments, loss, query = step(generator, moments, pair)
            losses.append(float(loss))
            queries.append(np.asarray(query))
        return losses, queries

    return run


def test_the_compiled_loop_equals_a_plain_one_up_to_its_cap(refine, plain_loop):
    (query, refinement), (losses, queries) = refine(TOP), plain_loop(TOP)
    assert (refinement.stop, refinement.steps, len(losses)) == ("max_steps", 12, 13)
    np.testing.assert_allclose(refinement.losses, losses, rtol=1e-4)
    np.testing.assert_allclose(query, queries[-1], atol=1e-3)
    assert losses[-1] < 0.95 * losses[0] and np.abs(queries[-1] - queries[-2]).max() > 5e-3


def test_the_query_loss_alone_moves_the_weights(refine):
    (untuned, _), (query, refinement) = refine(with_masks(0, 0)), refine(with_masks(0, 1))
    assert refinement.losses[-1] < 0.95 * refinement.losses[0]
    assert np.abs(query - untuned).max() > 0.01


def test_the_reference_s_gan_term_steers_the_weights(refine, params):
    blind = params | {
        "discriminator": jax.tree.map(lambda leaf: jax.device_put(np.zeros_like(leaf)), params["discriminator"])
    }
    (judged, first), (unjudged, second) = (refine(with_masks(1, 0), weights) for weights in (params, blind))
    assert first.steps == second.steps
    assert np.abs(judged - unjudged).max() > 0.01


def test_empty_masks_change_nothing_and_converge(refine, plain_loop):
    query, refinement = refine(with_masks(0, 0))
    assert (refinement.stop, refinement.losses.tolist()) == ("converged", [0, 0, 0, 0])
    np.testing.assert_allclose(query, plain_loop(TOP)[1][0], atol=1e-5)


def test_a_result_does_not_depend_on_what_ran_before_it(refine, params):
    before = jax.tree.map(np.array, params)
    (first, first_run), (other, _), (again, second_run) = map(refine, (TOP, SKIRT, TOP))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first_run.losses, second_run.losses)
    assert np.abs(first - other).max() > 0.1
    jax.tree.map(np.testing.assert_array_equal, params, before)


def test_it_compiles_once_for_all_garments(params, vgg):
    for pair in (TOP, SKIRT):
        replace(OPTIMISER, network=NETWORK.clone())(params, vgg, pair)
    assert [function._cache_size() for function in compiled(OPTIMISER)] == [1, 1]


def test_callback_reports_every_step_of_one_loop(refine, monkeypatch):
    bar = MagicMock()
    bar.__enter__.return_value = bar
    monkeypatch.setattr(online, "tqdm", lambda **_: bar)
    losses = refine(TOP)[1].losses
    assert [call.args[0] for call in bar.set_postfix_str.call_args_list] == [f"loss {loss:.3g}" for loss in losses]
    assert not online._PROGRESS_BARS


def test_a_loss_that_is_never_finite_gives_no_steps_and_valid_json(refine):
    query, refinement = refine(TOP._replace(picture=np.full_like(TOP.picture, np.nan)))
    assert np.isfinite(query).all()
    summary = json.loads(json.dumps(refinement.summary(), allow_nan=False))
    assert summary == {"steps": 0, "stop": "non_finite", "loss_before": None, "loss_after": None}


def test_the_fast_mode_starts_as_the_paper_s_and_ends_far_nearer_the_reference(params, vgg):
    stripes = np.broadcast_to(0.5 * np.cos(np.arange(SIZE[0], dtype=np.float32))[:, None, None], (1, *SIZE, 3))
    both_rows = jax.tree.map(lambda leaf: leaf[:1].repeat(len(leaf), 0), TOP._replace(picture=stripes))
    inside = both_rows.masks[0] > 0
    both_rows.codes[:, Parse.TOP, :3] = stripes[0, inside].mean(0)
    slow, paper = OPTIMISER(params, vgg, both_rows)
    quick, fast = replace(OPTIMISER, mode="fast", fast_learning_rate=0.006)(
        params, vgg, jax.tree.map(lambda leaf: leaf[:1], both_rows)
    )
    assert fast.losses[0] == pytest.approx(paper.losses[0], rel=1e-4)
    assert fast.reference_losses[1] < paper.reference_losses[-1]
    assert fast.losses[-1] < fast.losses[1]  # the later steps work on the whole loss
    assert np.abs(quick - stripes[0])[inside].mean() < 0.05 < np.abs(slow - stripes[0])[inside].mean()


class Scripted(OnlineOptimiser):
    """Its one weight has a gradient of -1, so it counts Adam's steps. That count picks the loss and is the picture."""

    def terms(self, generator, fixed):
        step = jnp.round(generator / self.learning_rate)
        loss = fixed.pair.codes[step.astype(int)] + (jax.lax.stop_gradient(generator) - generator)
        return {"reference": loss, "query": 0.0}, jnp.full_like(fixed.pair.picture[0], step)


@pytest.mark.parametrize(
    ("span", "losses", "stop", "steps"),
    [
        (1, [0, 0], "converged", 1),  # a first loss of 0 has nothing to be compared with
        (1, [9, 8, 7.5, 7.25], "converged", 3),  # a change of exactly the tolerance is not under it
        (1, [3, 5, 7, 6, 5, 4, 4.25], "converged", 6),  # a rise counts by its size
        (1, [9, 8, 7, 6, 5, 4, 3, 2], "max_steps", 7),
        (1, [9, 8, 7, 6, 5, 4, 3, 3], "converged", 7),
        (1, [9, 8, np.nan], "non_finite", 1),
        (1, [9, 8, 7, 6, 5, np.inf], "non_finite", 4),
        (2, [9, 9, 7, 7, 5, 5, 3, 3], "max_steps", 7),  # a single flat step does not stop it
        (2, [9, 7, 9, 7], "converged", 3),  # and noise does not keep it going
        (2, [9, 8, 7, 6, 6, 6], "converged", 5),
    ],
)
def test_each_stop_reports_the_last_finite_loss_and_its_picture(span, losses, stop, steps):
    perception = replace(OPTIMISER.perception, weights=())
    changes = {"perception": perception, "tolerance": 0.5, "span": span, "max_steps": 7}
    pair = TOP._replace(codes=np.pad(np.float32(losses), (0, 8 - len(losses))))
    query, refinement = Scripted(**vars(OPTIMISER) | changes)(
        {"generator": np.float32(0), "discriminator": {}}, {}, pair
    )
    summary = json.loads(json.dumps(refinement.summary(), allow_nan=False))
    assert summary == {"steps": steps, "stop": stop, "loss_before": losses[0], "loss_after": losses[steps]}
    assert (query == steps).all()
