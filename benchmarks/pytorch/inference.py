"""One picture through each paper's networks."""

from collections.abc import Mapping
from contextlib import nullcontext

import torch
from torch import Tensor

from benchmarks.contender import Case, Outputs
from benchmarks.pytorch.baseline import Baseline, as_output, signed
from benchmarks.pytorch.kpvton import KeypointModule, TryOnModule, tps_warp
from benchmarks.pytorch.oviton import AppearanceStage, ShapeStage, sizes


class OVitonForward(Baseline):
    def set_up(self, case: Case) -> None:
        config, weights, self._inputs = case.config, case.weights, self.tensors(case.inputs)
        self._shape = self.network(lambda: ShapeStage(**sizes(config["shape"])), weights["shape"])
        self._appearance = self.network(lambda: AppearanceStage(**sizes(config["appearance"])), weights["appearance"])
        self._lay_out = self.compiled(self._shape_stage, frozen=True)
        self._paint = self.compiled(self._appearance_stage, frozen=True)

    def _shape_stage(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        body_model = self._shape.body_model(inputs["body"], inputs["uv"])
        logits = self._shape.generate(body_model, self._shape.encode(inputs["masks"] / 255))
        return logits, logits.max(1).indices.byte()

    def _appearance_stage(self, inputs: Mapping[str, Tensor], layout: Tensor) -> Tensor:
        codes = self._appearance.encode(signed(inputs["pictures"]), inputs["parses"])
        chosen = codes[inputs["row_of_class"], torch.arange(codes.shape[1], device=codes.device)]
        return self._appearance.generate(layout, chosen[None])

    @torch.inference_mode()
    def run(self) -> None:
        self._logits, layout = self._lay_out(self._inputs)
        self._picture = self._paint(self._inputs, layout)
        self.wait()

    @torch.inference_mode()
    def outputs(self) -> Outputs:
        repainted = self._paint(self._inputs, self._inputs["parses"][:1].clone())
        outputs = {"values/logits": self._logits, "values/repainted": repainted, "after_argmax/picture": self._picture}
        return {name: as_output(tensor) for name, tensor in outputs.items()}


class KpVtonForward(Baseline):
    def set_up(self, case: Case) -> None:
        self._config, self._inputs = case.config, self.tensors(case.inputs)
        size, keypoints, tryon = (case.config[name] for name in ("size", "keypoints", "tryon"))
        self._keypoints = self.network(
            lambda: KeypointModule(size, keypoints["width"], keypoints["features"]), case.weights["keypoints"]
        )
        self._tryon = self.network(lambda: TryOnModule(tryon["widths"], tryon["depth"]), case.weights["tryon"])
        self._dress = self.compiled(self._stages, frozen=True)

    def _stages(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        points = self._keypoints(inputs["body"], inputs["flat"], self._config["kind"]).float()
        in_pixels = (points + 1) / 2 * points.new_tensor(self._config["size"][::-1])
        with torch.autocast(self.device, enabled=False) if self.has_values else nullcontext():  # geometry is float32
            warped = tps_warp(inputs["shot"].float(), inputs["on_shot"], in_pixels, self._config["smoothing"])
        reserved = signed(inputs["picture"]) * (inputs["head"] | inputs["bottoms"])[:, None]
        outline = warped[:, 3] / 255 * ~inputs["head"]
        picture, rendered, _ = self._tryon(inputs["body"], reserved, signed(warped[:, :3]), outline)
        return {"values/landmarks": points, "values/rendered": rendered, "values/picture": picture}

    @torch.inference_mode()
    def run(self) -> None:
        self._outputs = self._dress(self._inputs)
        self.wait()

    def outputs(self) -> Outputs:
        return {name: as_output(tensor) for name, tensor in self._outputs.items()}
