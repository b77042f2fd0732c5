"""The networks' convolution. Every choice of form that depends on the back end is here.

An accelerator gets XLA's own. The CPU gets `winograd` where a layer is wide, and `direct` elsewhere.
"""

from collections.abc import Sequence
from functools import partial, reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax.traverse_util import flatten_dict, unflatten_dict

from ovton_jax import runtime
from ovton_jax.labels import Tree
from ovton_jax.models.channels import ClassChannels, CoarseChannels
from ovton_jax.models.direct import by_patches, direct, padded, plain_convolution
from ovton_jax.models.windows import adjoint
from ovton_jax.models.winograd import NARROW_TILE, TILE, transform_kernel, winograd, with_transformed_kernel

type Channels = jax.Array | ClassChannels | CoarseChannels

_WIDE = 80  # channels, from which the products that Winograd saves outweigh its transforms
_VERY_WIDE = 256  # channels, from which it pays to transform a kernel ahead
_TRANSFORMED = "transformed"  # a collection of variables

# Contexts for tracing, as in `with compute_dtype("bfloat16"):`. Convolutions take and give float32 in any case.
compute_dtype = jax.make_user_context("float32")
target_platform = jax.make_user_context(None)  # if the program is not for this machine's back end


class Conv(nn.Module):
    """Padded by half its reach unless `padding` is given. `transposed` enlarges by the stride, instead of shrinking."""

    features: int
    kernel: int = 3
    stride: int = 1
    padding: int | None = None
    dilation: int = 1
    reflect: bool = False
    transposed: bool = False
    bias: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.normal(0.02)
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: jax.Array | tuple[Channels, ...]) -> jax.Array:
        """A tuple stands for its parts' channels side by side. It needs `reflect`, a stride of 1 and an odd kernel."""
        inputs = sum(map(_depth, x)) if isinstance(x, tuple) else x.shape[-1]
        channels = (self.features, inputs) if self.transposed else (inputs, self.features)
        kernel = self.param("kernel", self.kernel_init, (self.kernel, self.kernel, *channels))
        kernel = kernel.astype(compute_dtype.value)
        y = _convolve_parts(x, kernel) if isinstance(x, tuple) else self._convolved(x.astype(kernel.dtype), kernel)
        y = y.astype(jnp.float32)
        return y + self.param("bias", self.bias_init, (self.features,)) if self.bias else y

    @nn.nowrap
    def _convolved(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        padding = self.dilation * (self.kernel // 2) if self.padding is None else self.padding
        if self.transposed:
            size = tuple(self.stride * side for side in x.shape[1:3])
            return convolve_transposed(x, kernel, self.stride, padding, size)
        if self.reflect:
            x, padding = _reflected(x, padding), 0
        if self.dilation > 1:
            return plain_convolution(x, kernel, self.stride, padding, self.dilation)
        return convolve(x, kernel, self.stride, padding, self.get_variable(_TRANSFORMED, "kernel"))


LecunConv = partial(Conv, kernel_init=nn.initializers.lecun_normal())  # for the networks with batch norm


def for_inference(variables: Tree) -> Tree:
    """On the CPU, adds the widest kernels' Winograd transforms, unless they would take a quarter of its memory."""
    wide = {
        path: leaf
        for path, leaf in flatten_dict(variables["params"]).items()
        if leaf.shape[:2] == (3, 3) and min(leaf.shape[2:], default=0) >= _VERY_WIDE
    }
    size = 4 * sum(leaf.nbytes for leaf in wide.values())  # 36 points for 9 taps
    if not (wide and _on_cpu()) or 4 * size > runtime.get_memory_limit():
        return variables
    return {**variables, _TRANSFORMED: unflatten_dict(jax.tree.map(transform_kernel, wide))}


def _depth(part: Channels) -> int:
    return part.depth if isinstance(part, ClassChannels | CoarseChannels) else part.shape[-1]


def _convolve_parts(parts: Sequence[Channels], kernel: jax.Array) -> jax.Array:
    """With reflected borders. Parts that gain nothing from their structure share one convolution."""
    sums, dense = [], []
    for part, own in zip(parts, jnp.split(kernel, np.cumsum([*map(_depth, parts[:-1])], dtype=int), 2), strict=True):
        # Look-ups and a kernel for each row would cost an accelerator more than these few channels do.
        if isinstance(part, ClassChannels) and not (_on_cpu() and part.cell == 1 and kernel.dtype == jnp.float32):
            part = part.dense()
        if isinstance(part, ClassChannels | CoarseChannels):
            sums.append(part.convolved(own))
        else:
            dense.append((part.astype(kernel.dtype), own))
    if dense:
        maps, kernels = zip(*dense, strict=True)
        sums.append(convolve(_reflected(jnp.concatenate(maps, -1), len(kernel) // 2), jnp.concatenate(kernels, 2)))
    return reduce(jnp.add, sums)


def _on_cpu() -> bool:
    return (target_platform.value or jax.default_backend()) == "cpu"


def _reflected(x: jax.Array, padding: int) -> jax.Array:
    if not _on_cpu():
        return jnp.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)], "reflect")
    # As a gather, the gradient is one quick pass. The slices of `pad` fuse with their neighbours into a slow one.
    rows, columns = (jnp.asarray(np.pad(np.arange(side), padding, "reflect")) for side in x.shape[1:3])
    pixels, places = x.reshape(len(x), -1, x.shape[-1]), rows[:, None] * x.shape[2] + columns
    return jax.vmap(lambda row: row.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False))(pixels)


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0, transformed: jax.Array | None = None
) -> jax.Array:
    """PyTorch's `conv2d`, with a square (height, width, inputs, outputs) kernel, and perhaps `for_inference`'s."""
    if not _on_cpu():
        return plain_convolution(x, kernel, stride, padding)
    if not _suits_winograd(x, kernel, stride):
        return direct(x, kernel, stride, padding)
    if transformed is not None:
        return with_transformed_kernel(padded(x, padding, padding), transformed)
    # With few pixels, time goes into moving the transformed kernel, which a narrower tile keeps smaller.
    few_pixels = len(kernel) == 3 and x[..., 0].size < x.shape[-1]
    return winograd(padded(x, padding, padding), kernel, NARROW_TILE if few_pixels else TILE)


def _suits_winograd(x: jax.Array, kernel: jax.Array, stride: int) -> bool:
    """In bfloat16, its transforms would round too much."""
    taps, _, inputs, outputs = kernel.shape
    harmonic_mean = 2 * inputs * outputs / (inputs + outputs)
    return stride == 1 and taps in (3, 4) and harmonic_mean >= _WIDE and x.dtype == jnp.float32


def convolve_transposed(x: jax.Array, kernel: jax.Array, stride: int, padding: int, size: tuple[int, ...]) -> jax.Array:
    """The adjoint of `convolve` on an input of `size`. The kernel is (height, width, outputs, inputs)."""
    convolution = by_patches if _on_cpu() else plain_convolution
    return adjoint(lambda y: convolution(y, kernel, stride, padding), (len(x), *size, kernel.shape[2]), x)


def space_to_depth(x: jax.Array, factor: int) -> jax.Array:
    return rearrange(x, "batch (height i) (width j) channels -> batch height width (i j channels)", i=factor, j=factor)


def depth_to_space(x: jax.Array, factor: int) -> jax.Array:
    return rearrange(x, "batch height width (i j channels) -> batch (height i) (width j) channels", i=factor, j=factor)
