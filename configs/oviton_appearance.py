"""O-VITON's appearance stage, and the online optimisation that is exported with it.

python -m ovton_jax.train --config configs/oviton_appearance.py:lite --workdir runs/appearance --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import oviton_config, short_run_optimizer, source, with_pod


@with_pod(batch_size=32)
def get_config(preset: str = "") -> ConfigDict:
    config = oviton_config("oviton_appearance", preset, epochs=80, batch_size=7)  # paper
    config.model.update(code_depth=30, noise=0)  # paper
    config.crop = ()  # of the training views, if not the whole frame
    config.loss = {"adversarial": 1.0}  # paper
    config.perceptual = {"model": "timm/vgg19.tv_in1k", "depth": 19, "shrink": 1, "pixels": 0.0, "power": 1.0}  # paper
    config.perceptual.weights = (10 / 32, 10 / 16, 10 / 8, 10 / 4, 10.0)  # pix2pixHD
    config.online = {"learning_rate": 1e-3, "beta1": 0.5, "beta2": 0.999, "tolerance": 0.5, "span": 1}  # paper
    config.online.update(adversarial=1.0, max_steps=400, window=(), fast_learning_rate=0.012, fast_span=1)
    if preset == "lite":
        config.crop, config.steps = (192, 128), 3600
        config.model.update(code_depth=16, noise=32, encoder_widths=(16, 24, 32), widths=(40, 80, 128, 160), blocks=3)
        config.model.discriminator_widths = (24, 48, 96)
        config.perceptual.update(model="timm/vgg16.tv_in1k", depth=16, shrink=2, pixels=30.0, weights=(3.0, 1.0, 0.3))
        config.optimizers.generator = short_run_optimizer(3e-3) | {"beta1": 0.8}
        config.optimizers.discriminator = short_run_optimizer(1.5e-3) | {"beta1": 0.5}
        # With the root, prints that no code could predict do not drown out the shading of plain cloth.
        config.perceptual.power = 0.5
        config.loss.adversarial = config.online.adversarial = 0.3
        config.online.update(tolerance=0.003, span=10, window=(256, 192))
        config.data.sources = {
            "street": source(folder="street", weight=50),
            "studio": source(folder="studio", weight=50),
        }
    elif preset == "tiny":
        config.model.update(code_depth=6, noise=2)
        config.perceptual.update(model="", pixels=100.0, weights=())
        config.online.update(tolerance=0.01, max_steps=10, window=(32, 32))
    return config
