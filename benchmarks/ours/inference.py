"""One picture through each paper's networks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.contender import Case, Outputs, Tree
from benchmarks.ours.device import Ours, on_device
from ovton_jax import runtime
from ovton_jax.data.person import from_unit
from ovton_jax.geometry.sampling import pixel_centres, sample
from ovton_jax.geometry.tps import thin_plate_spline
from ovton_jax.models.convolution import for_inference
from ovton_jax.models.kpm import KeypointPredictor
from ovton_jax.models.layers import to_signed
from ovton_jax.models.oviton_appearance import AppearanceNetwork
from ovton_jax.models.oviton_shape import ShapeNetwork
from ovton_jax.models.tryon_module import TryOnModule


class _Forward(Ours):
    def __init__(self, case: Case) -> None:
        self._config, self._inputs = case.config, on_device(case.inputs)
        loaded = {name: for_inference(variables) for name, variables in on_device(case.weights).items()}
        self._weights = jax.block_until_ready(loaded)


class OVitonForward(_Forward):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._lay_out = runtime.jit_convolutions(self._shape_stage)
        self._paint = runtime.jit_convolutions(self._appearance_stage)

    def _shape_stage(self, variables: Tree, inputs: Tree) -> tuple[jax.Array, jax.Array]:
        apply: Tree = partial(ShapeNetwork(**self._config["shape"]).apply, variables)
        logits = apply(inputs["body"], inputs["uv"], apply(inputs["masks"], method="encode"), method="generate")
        return logits, logits.argmax(-1).astype(jnp.uint8)

    def _appearance_stage(self, variables: Tree, inputs: Tree, layout: jax.Array) -> jax.Array:
        apply: Tree = partial(AppearanceNetwork(**self._config["appearance"]).apply, variables)
        codes = apply(to_signed(inputs["pictures"]), inputs["parses"], method="encode")
        chosen = codes[inputs["row_of_class"], jnp.arange(codes.shape[1])]
        return apply(layout, chosen[None], inputs["body"], method="generate")

    def run(self) -> None:
        self._logits, layout = self._lay_out(self._weights["shape"], self._inputs)
        self._picture = self._paint(self._weights["appearance"], self._inputs, layout).block_until_ready()

    def outputs(self) -> Outputs:
        repainted = self._paint(self._weights["appearance"], self._inputs, self._inputs["parses"][:1])
        outputs = {"values/logits": self._logits, "values/repainted": repainted, "after_argmax/picture": self._picture}
        return jax.tree.map(np.array, outputs)


class KpVtonForward(_Forward):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._dress = runtime.jit_convolutions(self._stages)

    def _stages(self, weights: Tree, inputs: Tree) -> dict[str, jax.Array]:
        config, size, on_shot = self._config, self._config["size"], inputs["on_shot"]
        points: Tree = KeypointPredictor(**config["keypoints"]).apply(
            weights["keypoints"], inputs["body"], inputs["flat"], jnp.array([config["kind"]]), inputs["flat"]
        )
        points, centres = points[:, : on_shot.shape[1]], pixel_centres(size).reshape(-1, 2)
        flow = thin_plate_spline(from_unit(points, size), on_shot, centres, smoothing=config["smoothing"])
        warped = sample(inputs["shot"], flow.reshape(1, *size, 2))
        garment, outline = warped[..., :3], warped[..., 3] / 255 * ~inputs["head"]
        layers: Tree = TryOnModule(**config["tryon"]).apply(
            weights["tryon"], inputs | {"garment": garment, "outline": outline}
        )
        picture = layers["rendered"] + layers["mask"][..., None] * (to_signed(garment) - layers["rendered"])
        return {"values/landmarks": points, "values/rendered": layers["rendered"], "values/picture": picture}

    def run(self) -> None:
        self._outputs = jax.block_until_ready(self._dress(self._weights, self._inputs))

    def outputs(self) -> Outputs:
        return jax.tree.map(np.array, self._outputs)
