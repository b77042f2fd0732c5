"""One training step of each network."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.contender import Case, Outputs
from benchmarks.pytorch.baseline import Baseline, after_one_step, signed
from benchmarks.pytorch.kpvton import TryOnModule
from benchmarks.pytorch.losses import between_maps, gan_terms, total
from benchmarks.pytorch.oviton import CLASSES, AppearanceStage, ShapeStage, one_hot, sizes
from benchmarks.pytorch.vgg import Perception
from benchmarks.pytorch.weights import samples

Tensors = Mapping[str, Tensor]
_UNLABELLED = 255


class _Step(Baseline):
    def set_up(self, case: Case) -> None:
        self.config, self._batch = case.config, self.tensors(case.inputs)
        self.model = self.network(lambda: self.build(case.config["model"]), case.weights["network"], trained=True)
        if "perceptual" in case.config:
            self.vgg = self.network(lambda: Perception(case.config["perceptual"]), case.weights["vgg"])
        self._adam = self.adam(*((group, case.config["optimizers"][name]) for name, group in self.groups().items()))
        self._before = samples(self.model.flax_layers()) if self.has_values else {}
        self._loss = self.compiled(self.loss)

    @abstractmethod
    def build(self, fields: dict[str, Any]) -> nn.Module: ...

    @abstractmethod
    def loss(self, batch: Tensors) -> Tensors: ...

    def groups(self) -> dict[str, list[Tensor]]:
        return {"network": list(self.model.parameters())}

    def backward(self, terms: Tensors) -> None:
        total(list(terms.values())).backward()

    def run(self) -> None:
        self._adam.zero_grad()
        terms = self._loss(self._batch)
        self.backward(terms)
        self._adam.step()
        self._terms = {name: term.detach() for name, term in terms.items()}
        self.wait()

    def outputs(self) -> Outputs:
        return after_one_step(self._terms, self.model.flax_layers(), self._before, self._adam)


class _GanStep(_Step):
    """A compiled backward pass computes every gradient, so there the two terms are kept apart and share one."""

    def groups(self) -> dict[str, list[Tensor]]:
        generator = [*self.model.encoder.parameters(), *self.model.generator.parameters()]
        return {"generator": generator, "discriminator": list(self.model.discriminator.parameters())}

    def adversarial(self, condition: Tensor, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        fooling, judging = gan_terms(self.model.discriminator, condition, real, fake, apart=self.compiles)
        return {"adversarial": self.config["loss"]["adversarial"] * fooling, "discriminator": judging}

    def backward(self, terms: Tensors) -> None:
        if self.compiles:
            return super().backward(terms)
        groups = self.groups()
        terms["discriminator"].backward(inputs=groups["discriminator"], retain_graph=True)
        total([term for name, term in terms.items() if name != "discriminator"]).backward(inputs=groups["generator"])


class ShapeStep(_GanStep):
    def build(self, fields: dict[str, Any]) -> nn.Module:
        return ShapeStage(**sizes(fields))

    def loss(self, batch: Tensors) -> Tensors:
        body_model, layout = self.model.body_model(batch["body"], batch["uv"]), batch["layout"].long()
        logits, labelled = self.model.generate(body_model, self.model.encode(batch["masks"] / 255)), layout < CLASSES
        truth, generated = one_hot(layout * labelled) * labelled[:, None], logits.softmax(1) * labelled[:, None]
        errors = functional.cross_entropy(logits, layout, ignore_index=_UNLABELLED, reduction="none")
        cross_entropy = self.config["loss"]["cross_entropy"] * (errors.sum((1, 2)) / labelled.sum((1, 2))).mean()
        return self.adversarial(body_model, truth, generated) | {"cross_entropy": cross_entropy}


class AppearanceStep(_GanStep):
    def build(self, fields: dict[str, Any]) -> nn.Module:
        return AppearanceStage(**sizes(fields))

    def loss(self, batch: Tensors) -> Tensors:
        real, layout = signed(batch["picture"]), batch["layout"]
        fake = self.model.generate(layout, self.model.encode(real, layout))
        with torch.no_grad():
            targets = self.vgg(real)
        features = between_maps(functional.mse_loss, self.vgg(fake), targets, self.vgg.weights)
        return self.adversarial(one_hot(layout), real, fake) | {"features": features}


class TryOnStep(_Step):
    def build(self, fields: dict[str, Any]) -> nn.Module:
        return TryOnModule(fields["widths"], fields["depth"])

    def looser_tolerances(self) -> dict[str, float]:
        """PyTorch's own gradients move by a tenth when these batch norms run in channels_last."""
        return {"gradient": 0.4, "update": 0.8} if self.layout == torch.channels_last else {}

    def loss(self, batch: Tensors) -> Tensors:
        real, weights = signed(batch["picture"]), self.config["loss"]
        reserved = real * (batch["head"] | batch["bottoms"])[:, None]
        picture, _, mask = self.model(batch["body"], reserved, signed(batch["garment"]), batch["outline"])
        with torch.no_grad():
            targets = self.vgg(real)
        return {
            "image": weights["image"] * functional.l1_loss(picture, real),
            "mask": weights["mask"] * functional.l1_loss(mask, batch["garment_mask"].float()),
            "perceptual": between_maps(functional.l1_loss, self.vgg(picture), targets, self.vgg.weights),
        }
