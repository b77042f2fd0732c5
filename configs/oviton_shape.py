"""O-VITON's shape stage.

python -m ovton_jax.train --config configs/oviton_shape.py:lite --workdir runs/shape --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import oviton_config, short_run_optimizer, source, with_pod
from ovton_jax.labels import GARMENTS


@with_pod(batch_size=64)
def get_config(preset: str = "") -> ConfigDict:
    config = oviton_config("oviton_shape", preset, epochs=40, batch_size=21)  # paper
    config.model.update(code_depth=10, classes=tuple(range(20)), uv=True, mask_cell=1)  # paper
    config.loss = {"adversarial": 1.0, "cross_entropy": 1.0, "dice": 0.0}  # paper
    # The paper gives no limits; these have been used with SwapNet's scheme, which it follows.
    config.perturbation = {
        "degrees": 10.0,
        "shear_degrees": 20.0,
        "shift": (0.1, 0.1),
        "scale": (0.2, 0.2),
        "mirror": 0.0,
    }
    config.overlapping = 0.0  # the share of masks that include their hidden parts
    if preset == "paper":
        return config
    # The masks of skin and background would give away the old garment's outline.
    config.model.update(classes=tuple(map(int, GARMENTS)), uv=False)
    config.loss = {"adversarial": 0.05, "cross_entropy": 5.0, "dice": 1.0}
    config.perturbation.update(degrees=5.0, shear_degrees=7.0, shift=(0.04, 0.012), scale=(0.15, 0.06), mirror=0.5)
    config.overlapping = 0.7
    if preset == "lite":
        config.size, config.steps = (384, 192), 5000
        config.model.update(encoder_widths=(8, 16, 32), widths=(24, 48, 80, 112), blocks=3, mask_cell=6)
        config.model.discriminator_widths = (16, 32, 48)
        config.loss.adversarial = 0.6  # much less rounds the corners of hems
        config.optimizers.generator = short_run_optimizer()
        config.data.sources = {
            "street": source(folder="street", weight=75),
            "studio": source(folder="studio_paired", weight=25),
        }
    else:
        config.model.mask_cell = 4
    return config
