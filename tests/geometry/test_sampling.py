import jax
import numpy as np
import torch

from ovton_jax.geometry.sampling import pixel_centres, sample


def test_sampling_at_pixel_centres_returns_each_picture():
    pictures = np.random.default_rng(0).integers(0, 256, (2, 3, 5, 7, 3), np.uint8)
    centres = pixel_centres((5, 7))
    assert centres[0, 0].tolist() == [0.5, 0.5] and centres[-1, -1].tolist() == [6.5, 4.5]
    np.testing.assert_array_equal(sample(pictures, centres), pictures)


def test_values_and_gradients_equal_grid_sample():
    random = np.random.default_rng(0)
    images, points = random.normal(size=(2, 9, 13, 3)), random.uniform(-4, 17, (2, 20, 10, 2))
    points[0, 0, 0] = 1e12, -1e12
    cotangent = random.normal(size=(2, 20, 10, 3)).astype(np.float32)
    sampled, pull_back = jax.vjp(sample, images, points)

    inputs = [torch.tensor(array, requires_grad=True) for array in (images, points)]
    grid = inputs[1] / torch.tensor([13, 9]) * 2 - 1
    expected = torch.nn.functional.grid_sample(inputs[0].movedim(3, 1), grid, "bilinear", "border", False).movedim(1, 3)
    expected.backward(torch.tensor(cotangent))

    np.testing.assert_allclose(sampled, expected.detach(), atol=1e-5)
    for gradient, tensor in zip(pull_back(cotangent), inputs, strict=True):
        np.testing.assert_allclose(gradient, tensor.grad, atol=1e-4)
