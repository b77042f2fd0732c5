import numpy as np
import pytest
import torch
from torchmetrics.functional.image import structural_similarity_index_measure

from ovton_jax.metrics.pictures import cie76, srgb_to_lab, ssim

PICTURE = np.random.default_rng(0).integers(0, 256, (10, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)


@pytest.mark.parametrize("other", [PICTURE, PICTURE // 2, 255 - PICTURE, np.roll(PICTURE, 1, 0), 0 * PICTURE])
def test_ssim_equals_torchmetrics_over_whole_windows(other):
    first, second = (torch.from_numpy(image / 255).permute(2, 0, 1)[None] for image in (PICTURE, other))
    _, similarities = structural_similarity_index_measure(first, second, data_range=1.0, return_full_image=True)
    assert ssim(PICTURE, other) == pytest.approx(float(similarities[..., 5:-5, 5:-5].mean()), abs=1e-6)


@pytest.mark.parametrize("pair", [(PICTURE, PICTURE[..., :1]), (PICTURE[:10], PICTURE[:10])])
def test_ssim_refuses_unequal_or_tiny_pictures(pair):
    with pytest.raises(ValueError, match="one shape"):
        ssim(*pair)


def test_lab_and_cie76_give_the_published_values_of_red_white_and_black():
    red, white, black = srgb_to_lab(np.uint8([[255, 0, 0], [255, 255, 255], [0, 0, 0]]))
    assert red == pytest.approx([53.24, 80.09, 67.20], abs=0.01)
    assert cie76(white, black) == pytest.approx(100, abs=0.01)
