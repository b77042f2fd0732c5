"""What the baselines share: their device, and the ways to run a network."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.agreement import step_outputs
from benchmarks.contender import Case, Contender, Outputs, Tree
from benchmarks.pytorch.weights import Layers, load_flax, samples
from benchmarks.workloads import Workload


def use_precision(precision: str, device: str) -> torch.autocast:
    """Also sets this process's switches."""
    torch.set_flush_denormal(True)  # as XLA does
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
    # Cached casts would outlive the optimiser's updates.
    return torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False)


def count_flops(workload: Workload, case: Case) -> int:
    """Of the convolutions and matrix products in one run of the plain model."""
    baseline = workload.baseline(case, "eager", "meta")
    with FlopCounterMode(display=False) as counter:
        baseline.run()
    return counter.get_total_flops()


def signed(picture: Tensor) -> Tensor:
    return picture / 127.5 - 1


def as_output(tensor: Tensor) -> np.ndarray:
    return (tensor.movedim(1, -1) if tensor.ndim == 4 else tensor).numpy(force=True)


def after_one_step(terms: Mapping[str, Tensor], layers: Layers, before: Outputs, adam: torch.optim.Adam) -> Outputs:
    moments = samples(layers, lambda parameter: adam.state[parameter]["exp_avg"])
    return step_outputs({name: term.item() for name, term in terms.items()}, moments, before, samples(layers))


class Baseline(Contender):
    """`compile` is channels_last too. On the meta device there are no values: that is for counting FLOPs."""

    def __init__(self, case: Case, variant: str, device: str) -> None:
        self.compiles, self.device, self.has_values = variant in ("compile", "cuda_graphs"), device, device != "meta"
        self._compile_mode = "reduce-overhead" if variant == "cuda_graphs" else None
        self.layout = torch.contiguous_format if variant == "eager" else torch.channels_last
        self.set_up(case)
        self.wait()

    @abstractmethod
    def set_up(self, case: Case) -> None: ...

    def network(self, build: Callable[[], nn.Module], variables: Tree, *, trained: bool = False) -> Any:
        with torch.device("meta"):
            network: Any = build()
        network.to(memory_format=self.layout).to_empty(device=self.device)
        if self.has_values:
            load_flax(network.flax_layers(), variables)
        return network.train(trained).requires_grad_(trained)

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """Arrays with four axes are NHWC pictures, except for the stack of masks."""

        def tensor(name: str, array: np.ndarray) -> Tensor:
            values = torch.tensor(array).to(self.device)
            is_picture = array.ndim == 4 and name != "masks"
            return values.movedim(-1, 1).contiguous(memory_format=self.layout) if is_picture else values

        return {name: tensor(name, array) for name, array in arrays.items()}

    def compiled(self, function: Callable, *, frozen: bool = False) -> Callable:
        if not self.compiles:
            return function
        from torch._inductor import config

        # As an option of `compile`, it would come too late for the tracer to treat the weights as constants.
        config.freezing = frozen
        return torch.compile(function, fullgraph=True, dynamic=False, mode=self._compile_mode)

    def adam(self, *groups: tuple[Iterable[Tensor], Mapping[str, float]]) -> torch.optim.Adam:
        """Each group is some parameters and their settings."""
        entries = [
            {"params": parameters, "lr": settings["learning_rate"], "betas": (settings["beta1"], settings["beta2"])}
            for parameters, settings in groups
        ]
        return torch.optim.Adam(entries, fused=self.has_values)

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def device_peak_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else None
