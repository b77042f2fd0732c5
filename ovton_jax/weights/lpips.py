"""LPIPS's weights: a VGG-16, and its authors' weight for each channel, which is bundled with their licence."""

from pathlib import Path

from ovton_jax.labels import Tree
from ovton_jax.weights.convert import load_vgg
from ovton_jax.weights.hub import load_tensors

_CHANNEL_WEIGHTS = Path(__file__).parent / "lpips_vgg"


def load_lpips(vgg: str) -> Tree:
    """Variables for `models.lpips`, from a model such as "timm/vgg16.tv_in1k"."""
    convs = load_vgg(vgg, 16, stages=6)["params"]  # it cuts the last stage short, and there is no sixth
    return [
        {"convs": [convs[name] for name in sorted(convs) if name.startswith(f"conv{stage}_")], "weights": weights}
        for stage, (_, weights) in enumerate(sorted(load_tensors(str(_CHANNEL_WEIGHTS)).items()), 1)
    ]
