"""The renderer of `auto`. It needs labelled people, and no pairs.

python -m ovton_jax.train --config configs/renderer.py:gpu --workdir runs/renderer --config.data.root=DIR
"""

from ml_collections import ConfigDict

from ovton_jax.configs.common import build_auto_config, optimizer, source


def get_config(preset: str = "") -> ConfigDict:
    config = build_auto_config("renderer", preset, batch_size=16, learning_rate=1.5e-3)
    config.loss.update(l1=3.0, gradients=3.0, classes=0.5, perceptual=5.0, skin_weight=8.0)
    # An incomplete renderer draws only a top's outlines, shading and bared skin, which two CPU cores can teach it.
    config.scope = {"complete": preset != "lite"}
    # Of each adversarial gradient's norm to that of the other losses, at the image and at VGG's features.
    config.loss.update(pixel_adversarial_ratio=0.12, feature_adversarial_ratio=0.8)
    if preset != "lite":
        config.optimizers.discriminator = optimizer("adam", 4e-4, beta1=0.3, beta2=0.99)
    if preset == "tiny":
        config.size = (64, 64)
        config.loss.update(crop_size=(32, 32), discriminator_width=4)
        config.model = {"widths": (4, 4, 8, 8), "encoder_depths": (0, 0, 0), "decoder_depths": (0, 1, 0)}
        config.model.attention_depth = 1
        return config
    config.data.sources = {
        "studio": source(folder="studio_paired", weight=50),
        "bare": source(folder="studio_bare", weight=8),
        "arms": source(folder="studio_arms", weight=32),
        "street": source(folder="street", weight=10 if preset == "lite" else 30),
    }
    if preset == "lite":
        config.size, config.loss.crop_size = (256, 192), (128, 128)
        config.model = {"widths": (32, 48, 96, 128), "encoder_depths": (0, 1, 1), "decoder_depths": (1, 1, 1)}
        config.model.attention_depth = 2
        config.steps, config.batch_size, config.checkpoint_every = 4500, 4, 500
        config.optimizers.network.learning_rate = 2e-3
        config.data.update(cache_records=True, held_out=48)
    else:
        config.size = (512, 384)
        config.loss.update(crop_size=(320, 256), discriminator_width=32, vgg_stages=5)
        config.model = {"widths": (48, 96, 160, 256), "encoder_depths": (1, 1, 1), "decoder_depths": (1, 2, 2)}
        config.model.attention_depth = 3
    return config
