import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from ovton_jax.models.layers import ConvBlock, resize
from ovton_jax.models.pspnet import adaptive_average_pool

X = np.random.default_rng(0).normal(size=(3, 14, 10, 4)).astype(np.float32)
NCHW = torch.tensor(X).permute(0, 3, 1, 2)


def assert_matches(ours, theirs):
    np.testing.assert_allclose(ours, theirs.permute(0, 2, 3, 1), atol=2e-5)


@pytest.mark.parametrize("size", [(28, 20), (7, 5), (19, 23)])
def test_resize_matches_pytorch(size):
    assert_matches(resize(X, size), functional.interpolate(NCHW, size, mode="bilinear"))


@pytest.mark.parametrize("bins", [1, 2, 3, 6])
def test_pyramid_pooling_matches_pytorch(bins):
    assert_matches(adaptive_average_pool(X, bins), functional.adaptive_avg_pool2d(NCHW, bins))


@pytest.mark.parametrize(("kernel", "stride", "mirrored"), [(3, 1, False), (3, 1, True), (3, 2, False), (4, 2, False)])
def test_conv_block_matches_pytorch_and_ignores_padded_rows(kernel, stride, mirrored):
    block = ConvBlock(5, kernel, stride, mirrored_borders=mirrored)
    variables = block.init(jax.random.key(0), X, False)
    padded = np.concatenate([X, 9 * X[:1]])
    ours, _ = block.apply(variables, padded, True, np.array([1, 1, 1, 0]), mutable=["batch_stats"])
    weight = torch.tensor(np.array(variables["params"]["Conv_0"]["kernel"])).permute(3, 2, 0, 1)
    x = functional.conv2d(functional.pad(NCHW, (1,) * 4, "reflect" if mirrored else "constant"), weight, stride=stride)
    assert_matches(ours[:3], functional.batch_norm(x, None, None, training=True).relu())
