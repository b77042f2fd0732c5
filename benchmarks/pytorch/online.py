"""O-VITON's online optimisation: Adam on all of the generator's weights, until the loss settles."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.contender import Case, Figures, Outputs
from benchmarks.pytorch.baseline import Baseline, after_one_step, as_output
from benchmarks.pytorch.losses import mask_weights, masked_squares, total
from benchmarks.pytorch.oviton import AppearanceStage, one_hot, sizes, spread
from benchmarks.pytorch.oviton_lite import LiteStage
from benchmarks.pytorch.vgg import Perception
from benchmarks.pytorch.weights import named_layers, samples


def has_settled(losses: list[float], span: int, tolerance: float) -> bool:
    """Whether the means of the last two runs of `span` losses differ by less than `tolerance` a step."""
    return len(losses) >= 2 * span and abs(fmean(losses[-span:]) - fmean(losses[-2 * span : -span])) / span < tolerance


class _Online(Baseline):
    def set_up(self, case: Case) -> None:
        fields, self.settings = case.config["model"], case.config["online"]
        self._lite, self._power = fields["lite"], case.config["perceptual"]["power"]
        self.stage = self.network(
            lambda: LiteStage(fields) if self._lite else AppearanceStage(**sizes(fields)), case.weights["network"]
        )
        self.stage.generator.requires_grad_(True)
        self._vgg = self.network(lambda: Perception(case.config["perceptual"]), case.weights["vgg"])
        self.pairs = [self.tensors(pair) for pair in case.inputs["pairs"]]
        self._loss = self.compiled(self._terms)

    @torch.no_grad()
    def start(self, pair: Mapping[str, Tensor]) -> None:
        """Works out, once, all that no step changes."""
        regions, targets = one_hot(pair["layouts"]), self._vgg(pair["picture"])
        if self._lite:
            x = self.stage.generator_input(pair["layouts"], pair["codes"], pair["bodies"])
        else:
            x = torch.cat([regions, spread(pair["codes"], regions)], 1)
        scores = self.stage.discriminator(torch.cat([regions[:1], pair["picture"]], 1))  # for their sizes
        self._fixed = {
            **pair,
            "x": x.contiguous(memory_format=self.layout),
            "regions": regions.contiguous(memory_format=self.layout),
            "targets": targets,
            "map_weights": [mask_weights(pair["masks"][:1], target) for target in targets],
            "score_weights": [mask_weights(pair["masks"], score) for score in scores],
        }
        self.optimiser = self.adam((self.stage.generator.parameters(), self.settings))

    def _terms(self, fixed: Mapping[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
        """Equations 4 and 5, and the query's picture."""
        if self._lite:
            noises = [tensor for name, tensor in fixed.items() if name.startswith("noise")]
            pictures = self.stage.paint(fixed["x"], noises, fixed["regions"], fixed["codes"], fixed["painted"])
        else:
            pictures = self.stage.generator(fixed["x"]).tanh()
        scores = zip(
            self.stage.discriminator(torch.cat([fixed["regions"], pictures], 1)), fixed["score_weights"], strict=True
        )
        fooling = self.settings["adversarial"] * total([masked_squares(score - 1, under) for score, under in scores])
        maps = zip(self._vgg.weights, self._vgg(pictures[:1]), fixed["targets"], fixed["map_weights"], strict=True)
        features = total([weight * masked_squares(ours - theirs, under) for weight, ours, theirs, under in maps])
        return (features[0] + 1e-8) ** self._power + fooling[0], fooling[-1], pictures[-1:].detach()

    def step(self) -> None:
        self.optimiser.zero_grad()
        reference, query, self.picture = self._loss(self._fixed)
        loss = reference + query
        loss.backward()
        self.optimiser.step()
        self.loss, self.reference = loss.detach(), reference.detach()


class OnlineStep(_Online):
    def set_up(self, case: Case) -> None:
        super().set_up(case)
        self._layers = named_layers(self.stage.generator)
        self._before = samples(self._layers) if self.has_values else {}
        self.start(self.pairs[0])

    def run(self) -> None:
        self.step()
        self.wait()

    def outputs(self) -> Outputs:
        outputs = after_one_step({"total": self.loss}, self._layers, self._before, self.optimiser)
        return outputs | {"values/query": as_output(self.picture)[0]}


class OnlineTotal(_Online):
    def set_up(self, case: Case) -> None:
        super().set_up(case)
        self._base = {name: tensor.clone() for name, tensor in self.stage.generator.state_dict().items()}

    def _restart(self, pair: Mapping[str, Tensor]) -> None:
        self.stage.generator.load_state_dict(self._base)
        self.start(pair)

    def first_run(self) -> None:
        self._first: Outputs = {}
        for index, pair in enumerate(self.pairs):
            self._restart(pair)
            self.step()
            self._first[f"values/query{index}"] = as_output(self.picture)[0]
            self._first[f"loss/{index}"] = np.array([self.reference.item(), self.loss.item()])

    def outputs(self) -> Outputs:
        return self._first

    def _refine(self, pair: Mapping[str, Tensor]) -> tuple[int, float]:
        self._restart(pair)
        losses: list[float] = []
        for _ in range(self.settings["max_steps"] + 1):
            self.step()
            losses.append(self.loss.item())
            if not math.isfinite(losses[-1]) or has_settled(losses, self.settings["span"], self.settings["tolerance"]):
                break
        return len(losses) - 1, self.reference.item()

    def run(self) -> None:
        self._ends = [self._refine(pair) for pair in self.pairs]
        self.wait()

    def figures(self) -> Figures:
        return {"steps": [steps for steps, _ in self._ends], "reference_losses": [loss for _, loss in self._ends]}
