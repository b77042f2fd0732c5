"""Losses on label maps, which may be finer than the logits by a whole factor."""

import jax
import jax.numpy as jnp


def class_shares(labels: jax.Array, logits: jax.Array) -> jax.Array:
    """Each class's share of each of the logits' cells. Unlabelled pixels count for no class."""
    batch, height, width, classes = logits.shape
    cells = labels.reshape(batch, height, labels.shape[1] // height, width, labels.shape[2] // width)
    return jax.nn.one_hot(cells, classes).mean(axis=(2, 4))


def cross_entropy(logits: jax.Array, shares: jax.Array) -> jax.Array:
    """The mean over labelled pixels."""
    total = -jnp.sum(shares * jax.nn.log_softmax(logits), axis=(1, 2, 3))
    return total / jnp.maximum(shares.sum(axis=(1, 2, 3)), 1)


def dice(logits: jax.Array, shares: jax.Array) -> jax.Array:
    """One minus the soft Dice score, averaged over the classes present: it gives small classes their say."""
    predicted = jax.nn.softmax(logits) * shares.sum(-1, keepdims=True)
    overlap, truth = jnp.sum(predicted * shares, axis=(1, 2)), shares.sum(axis=(1, 2))
    score = 2 * overlap / (jnp.sum(predicted**2 + shares**2, axis=(1, 2)) + 1e-3)
    # A class with a few stray pixels would be mostly label noise.
    weight = jnp.minimum(truth / (2e-3 * logits.shape[1] * logits.shape[2]), 1)
    return jnp.sum(weight * (1 - score), axis=-1) / jnp.maximum(weight.sum(-1), 1)
