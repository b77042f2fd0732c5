"""What O-VITON's two stages share: a network whose discriminator has an optimiser of its own."""

from collections.abc import Callable

import jax

from ovton_jax.labels import Tree
from ovton_jax.losses.adversarial import gan_terms
from ovton_jax.tasks.base import NetworkTask
from ovton_jax.training.task import Variables


class AdversarialTask(NetworkTask):
    """The network has a `discriminator`, which its method `judge(condition, sample)` calls."""

    def grouped(self, variables: Tree) -> Variables:
        players = dict(variables["params"])
        discriminator = {"discriminator": players.pop("discriminator")}
        return {"generator": {"params": players}, "discriminator": {"params": discriminator}}

    def whole(self, variables: Variables) -> Tree:
        return {"params": variables["generator"]["params"] | variables["discriminator"]["params"]}

    def adversarial_terms(
        self, variables: Variables, condition: jax.Array, real: jax.Array, fake: jax.Array
    ) -> dict[str, jax.Array]:
        apply: Callable = self.network.apply
        fooling, judging = gan_terms(
            lambda weights, sample: apply(weights, condition, sample, method="judge"),
            variables["discriminator"],
            real,
            fake,
        )
        return {"adversarial": self.config.loss.adversarial * fooling, "discriminator": judging}
