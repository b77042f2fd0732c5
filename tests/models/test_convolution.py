import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from ovton_jax import runtime
from ovton_jax.models.channels import ClassChannels, CoarseChannels
from ovton_jax.models.convolution import (
    Conv,
    convolve,
    convolve_transposed,
    depth_to_space,
    for_inference,
    space_to_depth,
    target_platform,
)
from ovton_jax.models.direct import plain_convolution
from ovton_jax.models.layers import bilinear_matrix, max_pool
from ovton_jax.models.winograd import winograd


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_matches_pytorch(ours, theirs, kernel, *maps, atol=1e-4):
    """In value, and in the gradient of every argument. Both take the kernel, then NHWC or NCHW maps."""
    tensors = [torch.tensor(array, requires_grad=True) for array in (kernel, *maps)]
    value = theirs(tensors[0].permute(3, 2, 0, 1), *(x.permute(0, 3, 1, 2) for x in tensors[1:])).permute(0, 2, 3, 1)
    cotangent = normal(*value.shape)
    expected = [value.detach(), *torch.autograd.grad(value, tensors, torch.tensor(cotangent))]

    @jax.jit
    def value_and_gradients(cotangent, *arguments):
        value, pull_back = jax.vjp(ours, *arguments)
        return value, *pull_back(cotangent)

    for found, wanted in zip(value_and_gradients(cotangent, kernel, *maps), expected, strict=True):
        np.testing.assert_allclose(found, wanted.numpy(), atol=atol, rtol=1e-5, strict=True)


# Each size has an odd and an even side. With a stride, the last row or column of some is never read.
@pytest.mark.parametrize(
    ("convolution", "taps", "stride", "padding"),
    [
        (convolve, 3, 1, 1),
        (convolve, 3, 2, 1),
        (convolve, 3, 2, 0),
        (convolve, 4, 1, 2),
        (convolve, 4, 2, 2),
        (convolve, 7, 1, 0),
        (convolve, 7, 3, 3),
        (plain_convolution, 4, 2, 2),
    ],
)
def test_convolution_matches_pytorch(convolution, taps, stride, padding):
    assert_matches_pytorch(
        lambda kernel, x: convolution(x, kernel, stride, padding),
        lambda weight, x: functional.conv2d(x, weight, stride=stride, padding=padding),
        normal(taps, taps, 3, 5),
        normal(2, 11, 8, 3),
    )


@pytest.mark.parametrize(("taps", "padding"), [(7, 0), (4, 2)])
def test_a_convolution_with_few_outputs_matches_pytorch(taps, padding):
    assert_matches_pytorch(
        lambda kernel, x: convolve(x, kernel, 1, padding),
        lambda weight, x: functional.conv2d(x, weight, padding=padding),
        normal(taps, taps, 5, 2),
        normal(2, 11, 8, 5),
    )


@pytest.mark.parametrize(("taps", "sides"), [(3, (6, 6)), (3, (6, 4)), (4, (6, 6))])
def test_winograd_matches_pytorch_where_tiles_overhang_the_map(taps, sides):
    assert_matches_pytorch(
        lambda kernel, x: winograd(x, kernel, sides),
        lambda weight, x: functional.conv2d(x, weight),
        normal(taps, taps, 3, 5),
        normal(2, 13, 11, 3),
    )


@pytest.mark.parametrize("size", [(5, 4), (11, 8)])
def test_a_wide_layer_matches_pytorch(size):
    assert_matches_pytorch(
        lambda kernel, x: convolve(x, kernel, 1, 1),
        lambda weight, x: functional.conv2d(x, weight, padding=1),
        normal(3, 3, 80, 96),
        normal(1, *size, 80),
        atol=1e-3,  # of values up to 100
    )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU transforms kernels")
def test_a_kernel_transformed_for_inference_takes_the_place_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "CGROUP_DIRECTORY", tmp_path)
    (tmp_path / "memory.max").write_text("30000000\n")
    assert list(for_inference({"params": {"kernel": normal(3, 3, 256, 260)}})) == ["params"]
    (tmp_path / "memory.max").write_text("max\n")
    x, kernel = normal(1, 5, 4, 256), normal(3, 3, 256, 260) / 100
    variables = for_inference({"params": {"kernel": kernel}}) | {"params": {"kernel": 0 * kernel}}
    np.testing.assert_allclose(jax.jit(Conv(260).apply)(variables, x), plain_convolution(x, kernel, 1, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "taps", "stride", "padding", "extra"),
    [("cpu", 3, 2, 1, (1, 0)), ("cpu", 4, 2, 2, (0, 1)), ("cpu", 7, 3, 3, (2, 0)), ("tpu", 3, 2, 1, (1, 1))],
)
def test_transposed_convolution_matches_pytorch(monkeypatch, backend, taps, stride, padding, extra):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    size = tuple((side - 1) * stride + taps - 2 * padding + more for side, more in zip((5, 4), extra, strict=True))
    assert_matches_pytorch(
        lambda kernel, x: convolve_transposed(x, kernel, stride, padding, size),
        lambda weight, x: functional.conv_transpose2d(x, weight, None, stride, padding, extra),
        normal(taps, taps, 3, 5),
        normal(2, 5, 4, 5),
    )


def nearest_matrix(before, after):
    return np.eye(before, dtype=np.float32)[np.arange(after) * before // after]


@pytest.mark.parametrize(("mode", "matrix", "taps"), [("nearest", nearest_matrix, 7), ("bilinear", bilinear_matrix, 3)])
def test_coarse_channels_equal_their_enlargement(mode, matrix, taps):
    def folded(kernel, x, grid):
        coarse = CoarseChannels(grid, matrix(4, 12), matrix(3, 6))
        return Conv(5, taps, reflect=True).apply({"params": {"kernel": kernel}}, (x, coarse))

    def enlarged(weight, x, grid):
        x = torch.cat([x, functional.interpolate(grid, (12, 6), mode=mode)], 1)
        return functional.conv2d(functional.pad(x, (taps // 2,) * 4, "reflect"), weight)

    assert_matches_pytorch(folded, enlarged, normal(taps, taps, 6, 5), normal(2, 12, 6, 2), normal(2, 4, 3, 4))


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
@pytest.mark.parametrize("depth", [0, 4])
def test_class_channels_equal_their_one_hot_map_and_broadcast_codes(platform, depth):
    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 255]), (2, 9, 6))
    regions = torch.tensor(labels[:, None] == np.arange(3)[:, None, None]).float()

    def folded(kernel, x, codes=None):
        classes = ClassChannels(labels, 3, codes=codes[:, 0] if depth else None)
        with target_platform(platform):
            return Conv(5, 7, reflect=True).apply({"params": {"kernel": kernel}}, (x[..., :1], classes, x[..., 1:]))

    def broadcast(weight, x, *codes):
        spread = [torch.einsum("nchw,ndc->ndhw", regions, each[:, :, 0]) for each in codes]
        x = torch.cat([x[:, :1], regions, *spread, x[:, 1:]], 1)
        return functional.conv2d(functional.pad(x, (3,) * 4, "reflect"), weight)

    codes = [normal(2, 1, 3, depth)] if depth else []
    assert_matches_pytorch(folded, broadcast, normal(7, 7, 5 + depth, 5), normal(2, 9, 6, 2), *codes)


def test_max_pool_matches_pytorch():
    assert_matches_pytorch(
        lambda kernel, x: max_pool(kernel * x),
        lambda weight, x: functional.max_pool2d(weight * x, 2),
        normal(1, 1, 1, 1),
        normal(2, 7, 6, 3),
    )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU has gradients of its own")
def test_gradients_use_only_the_layout_that_is_fast_inside_a_loop():
    def layouts(convolution):
        gradient = jax.grad(
            lambda x, kernel: convolution(x, kernel, 1, 1).sum() + convolution(x, kernel, 2, 1).sum(), (0, 1)
        )
        program = jax.jit(gradient).lower(normal(2, 8, 8, 3), normal(3, 3, 3, 5)).as_text("hlo")
        return {word.rstrip(",") for word in program.split() if word.startswith(("dim_labels", "lhs_dilate"))}

    assert layouts(convolve) == {"dim_labels=b01f_01io->b01f"} != layouts(plain_convolution)


def test_space_to_depth_gathers_each_square_and_depth_to_space_undoes_it():
    x = normal(2, 6, 4, 3)
    np.testing.assert_array_equal(space_to_depth(x, 2)[1, 2, 1], x[1, 4:6, 2:4].ravel())
    np.testing.assert_array_equal(depth_to_space(space_to_depth(x, 2), 2), x)
