"""The garment detector.

python -m ovton_jax.train --config configs/detector.py:lite --workdir runs/detector --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import optimizer, perception_config, source, with_pod


def garment_sources() -> dict[str, dict]:
    """For `lite`. The landmark network uses the same views, and so the same cached features."""
    return {
        "drawn_flats": source("drawn_flats", weight=45, count=1200, views=1),
        "catalogue": source(folder="catalogue", weight=25, count=84, views=8),
        "studio": source(folder="studio", weight=15, count=600, views=1),
        "street": source(folder="street", weight=7, count=400, views=1),
        "drawn_people": source("drawn_people", weight=8, count=300, views=1),
    }


@with_pod(batch_size=64)
def get_config(preset: str = "") -> ConfigDict:
    config = perception_config("detector", preset)
    if preset == "paper":  # all from RetinaNet, but for the frame's height and Detectron's warm-up
        config.size = (800, 608)
        config.epochs, config.batch_size = 90_000 * 16 / 118_287, 16  # 90,000 steps on COCO
        config.model.update(width=256, tower_depth=4, first_level=3, last_level=7)
        config.optimizers.network = optimizer("sgd", 0.01, weight_decay=1e-4, drops=(6 / 9, 8 / 9), warmup=500 / 90_000)
    elif preset == "lite":
        config.steps, config.batch_size = 800, 8
        config.model.update(trunk_width=16, width=64, tower_depth=1, first_level=5, last_level=6)
        config.data.sources = garment_sources() | {"flatlay": source(folder="flatlay_labelled", weight=50, views=2)}
    else:
        config.steps, config.batch_size = 30, 4
        config.model.update(width=16, tower_depth=1, first_level=3, last_level=5)
    return config
