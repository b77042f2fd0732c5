"""The human parser.

python -m ovton_jax.train --config configs/parser.py:lite --workdir runs/parser --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import pspnet_config, source, with_pod


@with_pod(batch_size=64)
def get_config(preset: str = "") -> ConfigDict:
    config = pspnet_config("parser", preset)
    config.loss.auxiliary = 0.4  # PSPNet
    if preset in ("lite", "gpu"):
        config.data.sources.flatlay = source(folder="flatlay_labelled", weight=18, views=2)
    if preset == "gpu":
        config.model.update(trunk_width=48, edge_width=24)
        config.data.sources.flatlay.update(weight=10.0, views=0)
        config.data.sources.catalogue.weight = 14.0
    return config
