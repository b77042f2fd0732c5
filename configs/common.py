"""Settings that the tasks share. Comments say where a value comes from; one without a source is ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ml_collections import ConfigDict

from ovton_jax.errors import InputError

PRESETS = ("paper", "lite", "tiny", "pod")
POD_DEVICE_COUNT = 16  # that a `pod` config is written for
GetConfig = Callable[..., ConfigDict]


def optimizer(name: str, learning_rate: float, **changes: Any) -> dict[str, Any]:
    """See `training.optimizers`. `drops`, `period` and `warmup` are shares of the run."""
    defaults = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0}
    schedule = {"schedule": "steps", "drops": (), "power": 1.0, "period": 1.0, "warmup": 0.0}
    return {"name": name, "learning_rate": learning_rate, **defaults, **schedule, **changes}


def short_run_optimizer(learning_rate: float = 6e-3) -> dict[str, Any]:
    """For `lite`: Muon, with a short warm-up and a linear decay to 0."""
    return optimizer("muon", learning_rate, beta2=0.99, weight_decay=0.02, schedule="polynomial", warmup=0.03)


def source(kind: str = "folder", folder: str = "", weight: float = 1.0, **changes: Any) -> dict[str, Any]:
    """See `data.sources.Source`."""
    return {"kind": kind, "folder": folder, "weight": float(weight), "count": 0, "views": 0, "wearing": (), **changes}


def base_config(task: str, preset: str) -> ConfigDict:
    """The caller adds `size`, `steps` or `epochs`, `batch_size` and `model`, and for `lite`, `data.sources`."""
    if preset not in PRESETS:
        raise InputError(f"The preset must be one of {', '.join(PRESETS)}, as in {task}.py:lite, not {preset!r}.")
    paper, tiny = preset == "paper", preset == "tiny"
    return ConfigDict(
        {
            "task": task,
            "seed": 0,
            "start_from": "",  # exported weights to go on from: a folder or a model hub name
            "steps": 0,  # 0 derives them from `epochs` and the size of the data
            "epochs": 0.0,
            "scales_batch": False,  # if so, `train` multiplies the batch by its devices over POD_DEVICE_COUNT
            "time_limit": 0,  # seconds after which the run ends, with its rates decayed to 0; 0 for none
            "log_every": 5 if tiny else 25,
            "checkpoint_every": 2000 if paper else 250,  # held-out scores and a preview come with each
            "keep_checkpoints": 2,  # the latest ones, beside that with the best held-out score
            "export_dtype": "float16" if preset == "lite" else "float32",
            "optimizers": {"network": optimizer("adam", 5e-3) if tiny else short_run_optimizer()},
            "compute": {
                "dtype": "float32",  # or bfloat16, for the convolutions; weights, norms and losses stay float32
                "microbatches": 1,  # gradients are summed over this many parts of each batch
                "remat": False,  # recompute activations for the backward pass, to save memory
                "shard_state": False,  # split weights and optimiser state over the devices
                "profile": False,  # trace a few steps into tensorboard/
            },
            "data": {
                "root": "data",
                "split": "train",
                "held_out_root": "",  # a prepared set to score on, in place of every 20th record
                "sources": {"drawn": source("drawn_people", count=9, views=1)} if tiny else {"photos": source()},
                "held_out": {"paper": 512, "lite": 96, "tiny": 2}[preset],
                "threads": 16 if paper else 1,
                "workers": 0,  # processes on each host, each with that many threads; 0 reads in the trainer's own
                "cache_records": False,  # keep decoded records in each worker's memory: about 1.5 MB each
            },
        }
    )


def scale_batch_size(config: ConfigDict, batch_size: int) -> None:
    """The run sees as many examples, at rates scaled with the batch (SGD) or with its root."""
    growth = batch_size / config.batch_size
    config.batch_size, config.steps = batch_size, round(config.steps / growth)
    for settings in config.optimizers.values():
        settings.learning_rate *= growth if settings.name == "sgd" else growth**0.5


def with_pod(batch_size: int) -> Callable[[GetConfig], GetConfig]:
    """Adds `pod`: `paper` with `batch_size` for POD_DEVICE_COUNT chips."""

    def get_config(others: GetConfig, preset: str = "") -> ConfigDict:
        if preset != "pod":
            return others(preset)
        config = others("paper")
        scale_batch_size(config, batch_size)
        for settings in config.optimizers.values():
            settings.warmup = max(settings.warmup, 0.01)
        return _adapt_to_pod(config)

    return lambda others: partial(get_config, others)


def _adapt_to_pod(config: ConfigDict) -> ConfigDict:
    config.scales_batch, config.checkpoint_every, config.compute.dtype = True, 1000, "bfloat16"
    config.data.update(workers=8, threads=2)
    return config


def adapt_to_gpu(config: ConfigDict, *, batch_size: int, time_limit: int) -> ConfigDict:
    """Turns `lite` into `gpu`: the same network, trained for `time_limit` seconds on one GPU with 16 CPU cores."""
    config.batch_size, config.time_limit, config.steps = batch_size, time_limit, 100_000
    config.log_every, config.checkpoint_every = 100, 1500
    config.compute.dtype = "bfloat16"
    config.data.update(workers=4, threads=1, cache_records=True)
    for settings in config.optimizers.values():
        settings.update(schedule="steps", warmup=0.001)
    if "cache_features" in config.data:
        config.data.cache_features = False
        for fields in config.data.sources.values():
            fields.views = 0
    return config


def build_auto_config(task: str, preset: str, *, batch_size: int, learning_rate: float) -> ConfigDict:
    """What the warp and the renderer share. `batch_size` and `learning_rate` are those of `gpu`."""
    if preset not in ("lite", "tiny", "gpu", "pod"):
        raise InputError(f"The preset must be one of lite, tiny, gpu, pod, as in {task}.py:lite, not {preset!r}.")
    config = base_config(task, "tiny" if preset == "tiny" else "lite")
    config.loss = {"vgg": "timm/vgg16.tv_in1k", "vgg_stages": 0}
    if preset == "tiny":
        config.steps, config.batch_size = 30, 2
        return config
    config.steps, config.batch_size = 2000, 2
    config.optimizers.network = short_run_optimizer(learning_rate / 2 if preset == "lite" else learning_rate)
    config.optimizers.network.weight_decay = 0.05
    if preset == "gpu":
        adapt_to_gpu(config, batch_size=batch_size, time_limit=1500)
    elif preset == "pod":
        config.steps, config.epochs, config.batch_size = 0, 300, 4 * batch_size
        _adapt_to_pod(config)
    return config


def perception_config(task: str, preset: str) -> ConfigDict:
    """For a network on `Trunk`: a ResNet-50 in `paper`, frozen DINOv2 features in `lite`."""
    config = base_config(task, preset)
    config.pretrained = "timm/resnet50.a1_in1k" if preset == "paper" else ""
    config.backbone = "facebook/dinov2-small" if preset == "lite" else ""
    config.data.feature_cache = ""  # ~/.cache/ovton_jax/features if empty; 0.9 MB a view
    config.data.cache_features = True  # else each step computes them on the device
    config.model = {
        "paper": {"trunk": "resnet50", "trunk_width": 64},
        "lite": {"trunk": "frozen_features", "trunk_width": 32},
        "tiny": {"trunk": "resnet10", "trunk_width": 4},
    }[preset]
    if preset != "paper":
        config.size = (448, 336) if preset == "lite" else (64, 48)
    return config


def pspnet_config(task: str, preset: str) -> ConfigDict:
    """What the parser and the body-part network share."""
    if preset == "gpu":
        config = adapt_to_gpu(pspnet_config(task, "lite"), batch_size=32, time_limit=420)
        config.data.sources.catalogue.count = 0
        config.data.sources.drawn_people.count = config.data.sources.drawn_flats.count = 300
        return config
    config = perception_config(task, preset)
    config.loss = {"dice": 0.0 if preset == "paper" else 1.0}
    if preset == "paper":
        config.size = (512, 256)  # O-VITON
        config.epochs, config.batch_size = 150_000 * 16 / 20_210, 16  # PSPNet: 150,000 steps on ADE20K
        config.model.update(width=512, dropout=0.1, decoder=False)  # PSPNet
        config.optimizers.network = optimizer(
            "sgd", 0.01, weight_decay=1e-4, schedule="polynomial", power=0.9
        )  # PSPNet
    elif preset == "lite":
        config.steps, config.batch_size = 2000, 8
        config.model.update(width=128, dropout=0.0, decoder=True)
        config.data.sources = {
            "studio": source(folder="studio_paired", weight=50, views=1),
            "street": source(folder="street_parts", weight=40, views=1),
            "catalogue": source(folder="products", weight=4, count=150, views=1),
            "flatlay": source("nobody", "flatlay", weight=1, views=1),
            "drawn_people": source("drawn_people", weight=4, count=100, views=1),
            "drawn_flats": source("drawn_flats", weight=1, count=60, views=1),
        }
    else:
        config.steps, config.batch_size = 30, 4
        config.model.update(width=16, dropout=0.1, decoder=True)
    return config


def oviton_config(task: str, preset: str, *, epochs: int, batch_size: int) -> ConfigDict:
    """What O-VITON's two stages share. `epochs` and `batch_size` are those of `paper`."""
    config = base_config(task, preset)
    config.size = (64, 32) if preset == "tiny" else (512, 256)  # paper
    widths: tuple[tuple[int, ...], ...]
    if preset == "paper":
        config.epochs, config.batch_size = epochs, batch_size
        widths = (16, 32, 64, 128, 256), (64, 128, 256, 512, 1024), (64, 128, 256, 512)  # pix2pixHD
        generator = discriminator = optimizer("adam", 2e-4, beta1=0.5)  # paper
    else:
        config.steps, config.batch_size = 30, 4 if preset == "tiny" else 8
        widths = (4, 4), (8, 8), (4, 4)
        generator, discriminator = optimizer("adam", 1e-2), optimizer("adam", 6e-4, beta1=0.5, beta2=0.99)
    config.optimizers = {"generator": dict(generator), "discriminator": dict(discriminator)}
    config.model = dict(zip(("encoder_widths", "widths", "discriminator_widths"), widths, strict=True))
    config.model.update(
        {"blocks": 9, "cell": 1, "lite": False} if preset == "paper" else {"blocks": 1, "cell": 2, "lite": True}
    )
    return config
