"""O-VITON's online optimisation (section 3.3): tunes the appearance generator to one garment, in one compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from ovton_jax import runtime
from ovton_jax.labels import Tree
from ovton_jax.losses.adversarial import least_squares
from ovton_jax.losses.pictures import feature_matching
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.vgg import Perception

RUNNING, CONVERGED, MAX_STEPS, NON_FINITE = range(4)
_STOPS = {CONVERGED: "converged", MAX_STEPS: "max_steps", NON_FINITE: "non_finite"}
_FITTING_ROUNDS = 12
_PROGRESS_BARS: dict[int, tqdm] = {}  # of the loops under way, by id
_PROGRESS_IDS = count()


class Pair(NamedTuple):
    """One garment's task. Each array but `picture` has the reference's row, then the query's, or one row for both."""

    picture: jax.Array  # the reference, in [-1, 1], as a batch of one
    layouts: jax.Array
    bodies: jax.Array
    codes: jax.Array
    masks: jax.Array  # float32: where the garment is


class Fixed(NamedTuple):
    """What the loop reads and never changes."""

    pair: Pair
    targets: list[jax.Array]  # the reference's feature maps
    discriminator: Tree
    vgg: Tree


class State(NamedTuple):
    tuned: Tree  # the next weights to try, or in the fast mode, the next activations
    adam: optax.OptState
    measured: jax.Array  # how many finite losses are known
    losses: jax.Array  # (steps, 2): the whole loss, and L_ref
    query: jax.Array  # the picture that goes with the last finite loss
    stop: jax.Array


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """How one garment's optimisation went."""

    stop: str  # "converged", "max_steps" or "non_finite"
    losses: np.ndarray  # before the first step, and after each
    reference_losses: np.ndarray  # their part L_ref

    @property
    def steps(self) -> int:
        return max(len(self.losses) - 1, 0)

    def summary(self) -> dict[str, object]:
        before, after = self.losses[[0, -1]].tolist() if len(self.losses) else (None, None)
        return {"steps": self.steps, "stop": self.stop, "loss_before": before, "loss_after": after}


@dataclass(frozen=True, kw_only=True)
class OnlineOptimiser:
    """It stops once the loss changes by less than `tolerance` a step.

    Since single steps are noisy, the change is taken between the means of the last two runs of `span` losses.
    The `paper` mode tunes the generator's weights. The `fast` mode runs the generator once and tunes its last
    activations, which needs a pair with one row. Its first step fits them to the reference's pixels alone.
    """

    network: AppearanceNetwork
    perception: Perception
    adversarial: float  # the weight of both GAN terms
    learning_rate: float
    beta1: float
    beta2: float
    tolerance: float
    span: int
    max_steps: int
    fast_learning_rate: float = 0.012  # in the image's own units; a larger one leaves a speckle of its size
    fast_span: int = 1
    mode: str = "paper"

    @property
    def _adam(self) -> optax.GradientTransformation:
        rate = self.fast_learning_rate if self.mode == "fast" else self.learning_rate
        return optax.adam(rate, self.beta1, self.beta2)

    def _activations(self, generator: Tree, pair: Pair) -> Tree:
        variables = {"params": {"generator": generator}}
        return self.network.apply(variables, pair.layouts, pair.codes, pair.bodies, method="activations")

    def _fitted(self, activations: jax.Array, pair: Pair) -> jax.Array:
        """The picture is a blur or a squashing of the activations, so adding back its error converges."""

        def improved(_: int, current: jax.Array) -> jax.Array:
            error = pair.picture - self.network.picture(current, pair.layouts, pair.codes)
            return current + pair.masks[..., None] * error

        return jax.lax.fori_loop(0, _FITTING_ROUNDS, improved, activations)

    def terms(self, tuned: Tree, fixed: Fixed) -> tuple[dict[str, jax.Array], jax.Array]:
        """L_ref (equation 4) and L_qu (equation 5), and the query's picture."""
        pair = fixed.pair
        activations = tuned if self.mode == "fast" else self._activations(tuned, pair)
        pictures = self.network.picture(activations, pair.layouts, pair.codes)
        scores: Tree = self.network.apply({"params": fixed.discriminator}, pair.layouts, pictures, method="judge")
        fooling = self.adversarial * least_squares(scores, 1, pair.masks)
        maps = self.perception.maps(fixed.vgg, pictures[:1])
        features = feature_matching(
            maps, fixed.targets, self.perception.map_weights, pair.masks[:1], self.perception.power
        )
        return {"reference": features[0] + fooling[0], "query": fooling[-1]}, pictures[-1]

    def start(self, params: Tree, vgg: Tree, pair: Pair) -> tuple[State, Fixed]:
        zero, losses = jnp.zeros((), jnp.int32), jnp.full((self.max_steps + 1, 2), jnp.inf, jnp.float32)
        generator = params["generator"]  # copied, since the loop works in place
        tuned = self._activations(generator, pair) if self.mode == "fast" else jax.tree.map(jnp.copy, generator)
        state = State(tuned, self._adam.init(tuned), zero, losses, jnp.zeros_like(pair.picture[0]), zero)
        return state, Fixed(
            pair, self.perception.maps(vgg, pair.picture), {"discriminator": params["discriminator"]}, vgg
        )

    def step(self, state: State, fixed: Fixed) -> State:
        def total(tuned: Tree) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            terms, query = self.terms(tuned, fixed)
            return terms["reference"] + terms["query"], (terms["reference"], query)  # equation 6

        (loss, (reference, query)), gradients = jax.value_and_grad(total, has_aux=True)(state.tuned)
        updates, adam = self._adam.update(gradients, state.adam)
        tuned = optax.apply_updates(state.tuned, updates)
        if self.mode == "fast":
            tuned, adam = jax.lax.cond(
                state.measured == 0, lambda: (self._fitted(state.tuned, fixed.pair), state.adam), lambda: (tuned, adam)
            )
        finite, span = jnp.isfinite(loss), self.fast_span if self.mode == "fast" else self.span
        losses = state.losses.at[state.measured].set(jnp.stack([loss, reference]))
        earlier, later = losses[state.measured + 1 + jnp.arange(-2 * span, 0), 0].reshape(2, -1).mean(1)
        settled = (state.measured + 1 >= 2 * span) & (jnp.abs(later - earlier) / span < self.tolerance)
        reasons = [~finite, settled, state.measured >= self.max_steps]
        return State(
            tuned=tuned,
            adam=adam,
            measured=state.measured + finite,
            losses=losses,
            query=jnp.where(finite, query, state.query),
            stop=jnp.select(reasons, [NON_FINITE, CONVERGED, MAX_STEPS], RUNNING).astype(jnp.int32),
        )

    def loop(self, state: State, fixed: Fixed, progress_id: jax.Array | None = None) -> State:
        """Only the `paper` mode reports progress: a callback keeps a program out of the compile cache."""

        def advance(state: State) -> State:
            state = self.step(state, fixed)
            if self.mode == "paper" and progress_id is not None:
                jax.debug.callback(_report_progress, progress_id, state.losses[state.measured - 1, 0])
            return state

        return jax.lax.while_loop(lambda state: state.stop == RUNNING, advance, state)

    def __call__(self, params: Tree, vgg: Tree, pair: Pair, name: str = "") -> tuple[np.ndarray, Refinement]:
        """The query's picture from a generator tuned to the pair. `params`, the network's weights, stay as they are."""
        (start, loop), progress_id = compiled(self), next(_PROGRESS_IDS)
        with tqdm(desc=f"Refining {name}", unit=" steps", leave=False) as _PROGRESS_BARS[progress_id]:
            try:
                state = loop(*start(params, vgg, pair), np.int32(progress_id))
                losses = np.array(state.losses)[: int(state.measured)]
            finally:
                del _PROGRESS_BARS[progress_id]
        refinement = Refinement(stop=_STOPS[int(state.stop)], losses=losses[:, 0], reference_losses=losses[:, 1])
        return np.asarray(state.query), refinement


def _report_progress(progress_id: np.ndarray, loss: np.ndarray) -> None:
    if (bar := _PROGRESS_BARS.get(int(progress_id))) is not None:
        bar.set_postfix_str(f"loss {float(loss):.3g}", refresh=False)
        bar.update()


@cache
def compiled(optimiser: OnlineOptimiser) -> tuple[Callable, Callable]:
    return runtime.jit_convolutions(optimiser.start), runtime.jit_convolutions(optimiser.loop, donate_argnums=0)
