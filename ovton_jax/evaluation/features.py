"""The pretrained networks that scores look through, each called on one picture."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import cv2
import flax.linen as nn
import jax
import numpy as np
from PIL import Image

from ovton_jax import runtime
from ovton_jax.evaluation.settings import INCEPTION_2015
from ovton_jax.inference.programs import traced_once
from ovton_jax.labels import Picture, Size, Tree
from ovton_jax.models import inception
from ovton_jax.models.dinov2 import DinoV2
from ovton_jax.models.layers import to_signed
from ovton_jax.models.lpips import lpips
from ovton_jax.weights.dinov2 import load_dinov2
from ovton_jax.weights.inception import fetch_2015, load_inception, not_an_inception
from ovton_jax.weights.lpips import load_lpips

REPAINT_NETWORK = "facebook/dinov2-small"


def _on_one(name: str, function: Callable, variables: Tree) -> Callable:
    """Takes pictures from 0 to 255, without a batch axis."""
    compiled = partial(runtime.jit_convolutions(traced_once(function, name)), jax.device_put(variables))

    def run(*pictures: np.ndarray) -> Any:
        # An accelerator's default precision would make the scores depend on the device.
        with jax.default_matmul_precision("highest"):
            outputs = compiled(*(to_signed(picture[None]) for picture in pictures))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[0], outputs)

    return run


def resized(picture: Picture, size: Size, kernel: Image.Resampling = Image.Resampling.BICUBIC) -> Picture:
    return np.asarray(Image.fromarray(picture).resize(size[::-1], kernel))


def load_patch_features() -> Callable[[Picture], np.ndarray]:
    """What the repaint check compares."""
    network = _on_one("patch features", DinoV2(layers=(12,)).apply, load_dinov2(REPAINT_NETWORK))

    @lru_cache(4)  # every method is compared with the same photo and the same flat fill
    def features(pixels: bytes) -> np.ndarray:
        return network(np.frombuffer(pixels, np.uint8).reshape(448, 336, 3))

    return lambda picture: features(resized(picture, (448, 336)).tobytes())


class Inception:
    """Gives a picture's pooled features and logits."""

    PROTOCOL = "Resized to 299x299 (bilinear, no antialiasing, not rounded) and scaled to [-1, 1], as in pytorch-fid."

    def __init__(self, source: str) -> None:
        variables, self.is_of_2015 = load_inception(str(fetch_2015()) if source == INCEPTION_2015 else source)
        try:
            jax.eval_shape(inception.inception, variables, jax.ShapeDtypeStruct((1, *inception.SIZE, 3), np.float32))
        except (KeyError, ValueError, TypeError) as error:
            raise not_an_inception(source) from error
        self._run = _on_one("inception", inception.inception, variables)

    def __call__(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        return self._run(cv2.resize(picture.astype(np.float32), inception.SIZE, interpolation=cv2.INTER_LINEAR))


class ClassToken:
    """Gives DINOv2's summary of a picture."""

    PROTOCOL = "Resized to 224x224 (Pillow's bicubic), with ImageNet's mean and deviation; the last class token."

    def __init__(self, source: str) -> None:
        self._run = _on_one("class token", _class_token, load_dinov2(source))

    def __call__(self, picture: Picture) -> np.ndarray:
        return self._run(resized(picture, (224, 224)))


def _class_token(variables: Tree, image: jax.Array) -> Tree:
    network = DinoV2.fitting(variables, 3)
    last = f"block{network.layers[0]}"
    _, state = network.apply(variables, image, capture_intermediates=lambda module, _: module.name == last)
    [tokens] = state["intermediates"][last]["__call__"]
    return nn.LayerNorm().apply({"params": variables["params"]["norm"]}, tokens[:, 0])


def load_perceptual_distance(vgg: str) -> Callable[[Picture, Picture], np.ndarray]:
    return _on_one("lpips", lpips, load_lpips(vgg))
