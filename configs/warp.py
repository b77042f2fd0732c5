"""The learned warp of `auto`. It needs pairs: the plain layout with `cloth/` and `cloth-mask/`.

python -m ovton_jax.train --config configs/warp.py:gpu --workdir runs/warp --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import build_auto_config, source


def get_config(preset: str = "") -> ConfigDict:
    config = build_auto_config("warp", preset, batch_size=48, learning_rate=2e-3)
    config.loss.update(cross_entropy=2.0, dice=1.0, visibility=3.0, outline=1.0, pixels=2.0, perceptual=2.0)
    config.loss.update(bending=0.06, rigidity=0.5, seam=0.01)
    if preset == "tiny":
        config.size, config.backbone = (64, 64), ""
        config.model = {"widths": (4, 4, 8, 8), "attention_depth": 1}
        config.data.sources = {"drawn": source("drawn_pairs", count=9, views=1)}
        return config
    config.data.sources = {"studio": source("pairs", "studio_paired", 85), "bare": source("pairs", "studio_bare", 15)}
    if preset == "lite":
        config.size, config.backbone = (192, 144), ""
        config.model = {"widths": (32, 64, 128), "attention_depth": 4}
        config.loss.update(outline=2.0, bending=0.04, seam=0.02)  # these terms are in pixels
        config.steps, config.batch_size, config.checkpoint_every = 6000, 6, 400
        config.optimizers.network.learning_rate = 2.5e-3
        config.data.cache_records = True
    else:
        config.size, config.backbone = (384, 288), "facebook/dinov2-small"
        config.loss.vgg_stages = 3
        config.model = {"widths": (24, 48, 96, 192), "attention_depth": 5}
    return config
