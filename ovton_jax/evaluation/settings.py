"""What to measure on a set of pictures, and through which networks. The command reads this before it loads JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ovton_jax.labels import Size

METRICS = ("ssim", "lpips", "inception", "dinov2")
INCEPTION_2015 = "2015"  # as `inception`: the weights that define FID, from their official address


@dataclass(frozen=True, kw_only=True)
class Settings:
    metrics: Sequence[str] = METRICS
    size: Size | None = None  # to resize every picture to first
    inception: str = "timm/inception_v3.tv_in1k"
    vgg: str = "timm/vgg16.tv_in1k"
    dinov2: str = "facebook/dinov2-small"


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """For the checks of `evaluate compare`."""

    pairs_directory: Path | None = None  # replaces viton-hd/
    real_directory: Path | None = None  # real images for the swap check
    stride: int = 1  # selects every nth person, starting with the first
    vgg: str | None = None  # LPIPS's network; None omits LPIPS
