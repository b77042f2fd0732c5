"""The garment landmark network.

python -m ovton_jax.train --config configs/landmarks.py:lite --workdir runs/landmarks --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import optimizer, perception_config, with_pod
from ovton_jax.configs.detector import garment_sources


@with_pod(batch_size=256)
def get_config(preset: str = "") -> ConfigDict:
    config = perception_config("landmarks", preset)
    config.loss = {"sigma": 1.4 if preset == "paper" else 1.0, "hard_share": 8 / 17}  # in cells; CPN
    if preset == "paper":  # all from CPN, but for the length: six of its halvings, 3.6M examples apart
        config.size = (256, 192)
        config.epochs, config.batch_size = 144, 32  # of COCO's 150,000 people
        config.model.update(width=256, stride=4, softmax=False)
        config.optimizers.network = optimizer("adam", 5e-4, weight_decay=1e-5, schedule="halving", period=1 / 6)
    elif preset == "lite":
        config.steps, config.batch_size = 2000, 8
        config.model.update(trunk_width=24, width=64, stride=8, softmax=True)
        config.loss.hard_share = 0.9  # the worst of the fitted landmarks are often wrong labels
        config.data.sources = garment_sources()
    else:
        config.steps, config.batch_size = 30, 4
        config.model.update(width=16, stride=4, softmax=True)
    return config
