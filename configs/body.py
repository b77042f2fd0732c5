"""The body-part network.

python -m ovton_jax.train --config configs/body.py:lite --workdir runs/body --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import pspnet_config, with_pod


@with_pod(batch_size=64)
def get_config(preset: str = "") -> ConfigDict:
    config = pspnet_config("body", preset)
    config.model.uv = preset not in ("lite", "gpu")  # no real photo in lite's data has UV
    config.loss.uv, config.loss.joints = 1.0, 0.25
    return config
