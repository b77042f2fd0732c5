"""Optimisers and learning-rate schedules, from their configs."""

import jax
import optax
from ml_collections import ConfigDict

from ovton_jax.errors import InputError
from ovton_jax.labels import Tree


def make_schedule(config: ConfigDict, steps: int) -> optax.Schedule:
    """The rate of each update, counted from 0. Boundaries are shares of the run, so they follow `steps`."""
    rate = config.learning_rate
    match config.schedule:
        case "steps":  # a tenth of the rate from each of `drops` on; constant without any
            schedule = optax.piecewise_constant_schedule(rate, {round(share * steps): 0.1 for share in config.drops})
        case "polynomial":
            schedule = optax.polynomial_schedule(rate, 0.0, config.power, steps)
        case "halving":
            schedule = optax.exponential_decay(rate, max(1, round(config.period * steps)), 0.5, staircase=True)
        case other:
            raise InputError(f"The schedule must be steps, polynomial or halving, not {other}.")
    warmup = round(config.warmup * steps)
    if not warmup:
        return schedule
    ramp = optax.linear_schedule(1 / warmup, 1.0, warmup - 1)
    return lambda step: ramp(step) * schedule(step) if warmup > 1 else schedule(step)


def _kernels_as_matrices(params: Tree) -> Tree:
    """Muon sees a kernel as inputs by outputs. Vectors and thin kernels are left to Adam."""

    def axes(leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if leaf.ndim < 2 or leaf.shape[-1] < 8:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map(axes, params)


def make_optimizer(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    schedule = make_schedule(config, steps)
    decay = optax.add_decayed_weights(config.weight_decay)
    match config.name:
        case "adam":
            return optax.chain(decay, optax.adam(schedule, config.beta1, config.beta2))
        case "sgd":
            return optax.chain(decay, optax.sgd(schedule, momentum=config.beta1))
        case "muon":
            return optax.contrib.muon(
                schedule,
                beta=config.beta1,
                weight_decay=config.weight_decay,
                adam_b2=config.beta2,
                muon_weight_dimension_numbers=_kernels_as_matrices,
                consistent_rms=0.2,  # steps of Adam's size, so that one rate serves both
            )
        case other:
            raise InputError(f"The optimiser must be adam, sgd or muon, not {other}.")
