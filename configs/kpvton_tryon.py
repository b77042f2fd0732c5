"""KP-VTON's try-on module. It has one more preset, `paper_640`: the paper's 640x480 variant.

python -m ovton_jax.train --config configs/kpvton_tryon.py:lite --workdir runs/tryon --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import base_config, optimizer, source, with_pod


@with_pod(batch_size=16)
def get_config(preset: str = "") -> ConfigDict:
    large = preset == "paper_640"
    config = base_config("kpvton_tryon", "paper" if large else preset)
    if preset.startswith("paper"):
        config.size = (640, 480) if large else (256, 192)  # paper
        config.epochs, config.batch_size = 18_500 * 4 / 14_221, 4  # paper: 18,500 steps on 14,221 pairs
        config.optimizers.network = optimizer("adam", 1e-4, beta1=0.5)  # paper
        widths = (64, 128, 256, 512, 1024)  # paper; the extra level's width is ours
        config.model = {"widths": (*widths, 1024) if large else widths, "depth": 2, "layered": False}
        config.loss = {"image": 1.0, "mask": 1.0}  # paper
        config.perceptual = {"model": "timm/vgg19.tv_in1k", "depth": 19, "weights": (1.0,) * 5, "shrink": 1}  # paper
    elif preset == "lite":
        config.size = (256, 192)  # paper
        config.steps, config.batch_size = 3000, 8
        config.model = {"widths": (32, 48, 80, 112, 144), "depth": 1, "layered": True}
        config.loss = {"image": 6.0, "mask": 2.0}
        config.perceptual = {"model": "timm/vgg16.tv_in1k", "depth": 16, "weights": (0.5, 0.3), "shrink": 2}
        config.data.sources = {  # bare arms and shoulders are the hardest part, and the rarest
            "sleeveless": source(folder="studio_paired", weight=30, wearing=("vest", "sling")),
            "short_sleeves": source(folder="studio_paired", weight=40, wearing=("short sleeve top",)),
            "long_sleeves": source(folder="studio_paired", weight=20, wearing=("long sleeve top",)),
            "street": source(folder="street", weight=6, wearing=("vest", "sling", "short sleeve top")),
            "drawn_people": source("drawn_pairs", weight=4, count=2000),
        }
    else:
        config.size = (64, 48)
        config.steps, config.batch_size = 30, 4
        config.model = {"widths": (8, 8), "depth": 1, "layered": True}
        config.loss = {"image": 1.0, "mask": 1.0}
        config.perceptual = {"model": "", "depth": 16, "weights": (), "shrink": 1}
    return config
