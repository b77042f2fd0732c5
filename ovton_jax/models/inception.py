"""Inception-v3 (Szegedy et al. 2016), frozen, for scoring pictures.

It is never trained, so it is a plain function: its widths and kernel sizes are those of its weights.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from ovton_jax.labels import Tree

SIZE = (299, 299)
_CLASSES_OF_2015 = 1008  # later weights have 1,000 or 1,001


def inception(variables: Tree, image: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Pooled features and logits. The 2015 network pools in its own way, and IS leaves out its logits' bias."""
    original = variables["fc"]["bias"].shape == (_CLASSES_OF_2015,)
    average = partial(nn.avg_pool, window_shape=(3, 3), padding="SAME", count_include_pad=not original)
    largest = partial(nn.max_pool, window_shape=(3, 3), padding="SAME")
    shrink = partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2))

    def conv(x: jax.Array, name: str, stride: int = 1, padding: str = "SAME") -> jax.Array:
        kernel, bias = variables[name]["kernel"], variables[name]["bias"]
        layout = ("NHWC", "HWIO", "NHWC")
        return nn.relu(jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout) + bias)

    def branch(x: jax.Array, name: str, depth: int, shrinks: bool = False) -> jax.Array:
        for index in range(1, depth):
            x = conv(x, f"{name}_{index}")
        last = f"{name}_{depth}" if f"{name}_{depth}" in variables else name
        return conv(x, last, 2, "VALID") if shrinks else conv(x, last)

    def fork(x: jax.Array, name: str, depth: int) -> list[jax.Array]:
        stem = branch(x, name, depth - 1)
        return [conv(stem, f"{name}_{depth}{side}") for side in "ab"]

    def mixed(x: jax.Array, block: str, middle: list[jax.Array], pooled: jax.Array) -> jax.Array:
        return jnp.concatenate([conv(x, f"{block}1x1"), *middle, conv(pooled, f"{block}_pool")], -1)

    def reduced(x: jax.Array, depths: dict[str, int]) -> jax.Array:
        return jnp.concatenate([*(branch(x, name, depth, True) for name, depth in depths.items()), shrink(x)], -1)

    x = conv(conv(image, "Conv2d_1a_3x3", 2, "VALID"), "Conv2d_2a_3x3", 1, "VALID")
    x = shrink(conv(x, "Conv2d_2b_3x3"))
    x = shrink(conv(conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", 1, "VALID"))
    for block in (f"Mixed_5{letter}.branch" for letter in "bcd"):
        x = mixed(x, block, [branch(x, f"{block}5x5", 2), branch(x, f"{block}3x3dbl", 3)], average(x))
    x = reduced(x, {"Mixed_6a.branch3x3": 1, "Mixed_6a.branch3x3dbl": 3})
    for block in (f"Mixed_6{letter}.branch" for letter in "bcde"):
        x = mixed(x, block, [branch(x, f"{block}7x7", 3), branch(x, f"{block}7x7dbl", 5)], average(x))
    x = reduced(x, {"Mixed_7a.branch3x3": 2, "Mixed_7a.branch7x7x3": 4})
    for block, pool in (("Mixed_7b.branch", average), ("Mixed_7c.branch", largest if original else average)):
        x = mixed(x, block, [*fork(x, f"{block}3x3", 2), *fork(x, f"{block}3x3dbl", 3)], pool(x))
    features = x.mean((1, 2))
    return features, features @ variables["fc"]["kernel"] + (0 if original else variables["fc"]["bias"])
