"""The papers' losses, as means over the batch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def total(terms: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(terms)).sum(0)


def least_squares(scores: Sequence[Tensor], target: float) -> Tensor:
    return total([(score - target).square().mean() for score in scores])


def gan_terms(
    discriminator: nn.Module, condition: Tensor, real: Tensor, fake: Tensor, *, apart: bool
) -> tuple[Tensor, Tensor]:
    """The generator's term and the discriminator's.

    With `apart`, each reaches only its own player. Without, the fake is judged once, and each needs its own `backward`.
    """
    real, fake = torch.cat([condition, real], 1), torch.cat([condition, fake], 1)
    if apart:
        frozen = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
        fooled, caught = torch.func.functional_call(discriminator, frozen, (fake,)), discriminator(fake.detach())
    else:
        fooled = caught = discriminator(fake)
    return least_squares(fooled, 1), (least_squares(discriminator(real), 1) + least_squares(caught, 0)) / 2


def between_maps(
    distance: Callable[[Tensor, Tensor], Tensor], ours: Sequence[Tensor], theirs: Sequence[Tensor], weights: list[float]
) -> Tensor:
    return total([weight * distance(our, their) for our, their, weight in zip(ours, theirs, weights, strict=True)])


def mask_weights(masks: Tensor, like: Tensor) -> Tensor:
    """(batch, height, width) masks at the size of a map, with each row summing to 1."""
    weights = functional.interpolate(masks[:, None], like.shape[2:], mode="bilinear", antialias=True)[:, 0]
    return weights / weights.sum((1, 2), keepdim=True).clamp(min=1e-3)


def masked_squares(values: Tensor, weights: Tensor) -> Tensor:
    """Each row's mean square, under `mask_weights`."""
    return (values.square().mean(1) * weights).sum((1, 2))
