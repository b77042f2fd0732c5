"""KP-VTON's keypoints prediction module.

python -m ovton_jax.train --config configs/kpvton_keypoints.py:lite --workdir runs/keypoints --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import base_config, optimizer, short_run_optimizer, source, with_pod


@with_pod(batch_size=128)
def get_config(preset: str = "") -> ConfigDict:
    config = base_config("kpvton_keypoints", preset)
    if preset == "paper":
        config.size = (256, 192)  # paper
        config.epochs, config.batch_size = 200_000 * 8 / 14_221, 8  # paper: 200,000 steps on 14,221 pairs
        config.optimizers.network = optimizer("adam", 1e-4, beta1=0.5, drops=(0.5,))  # paper
        config.model = {"width": 64, "features": 256, "corrects_guess": False}  # paper
    elif preset == "lite":
        config.size = (128, 96)
        config.steps, config.batch_size = 600, 16
        config.optimizers.network = short_run_optimizer(3e-3)
        config.model = {"width": 8, "features": 128, "corrects_guess": True}
        config.data.sources = {
            "studio": source(folder="studio_paired", weight=80),
            "street": source(folder="street", weight=10),
            "drawn_people": source("drawn_pairs", weight=10, count=2000),
        }
    else:
        config.size = (64, 64)
        config.steps, config.batch_size = 30, 4
        config.model = {"width": 2, "features": 16, "corrects_guess": False}
    return config
