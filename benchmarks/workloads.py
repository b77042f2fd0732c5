"""The rows of the table. Their parts go by name, so that a process imports only the framework that it runs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from benchmarks.contender import Case, Contender

VARIANTS = ("eager", "channels_last", "compile")
CUDA_VARIANTS = ("cuda_graphs",)  # torch.compile's "reduce-overhead" mode
REDUCED_PRECISIONS = ("tf32", "bfloat16")


@dataclass(frozen=True)
class Workload:
    case: str  # a module and a function in benchmarks.cases
    contender: str  # a module and a class, in both benchmarks.ours and benchmarks.pytorch
    repeats: int
    same_work: bool = True  # or else the two sides only reach the same loss, and FLOPs say nothing

    def make_case(self, **options: Any) -> Case:
        return resolve_name(f"benchmarks.cases.{self.case}")(**options)

    def ours(self, case: Case) -> Contender:
        return resolve_name(f"benchmarks.ours.{self.contender}")(case)

    def baseline(self, case: Case, variant: str, device: str) -> Contender:
        return resolve_name(f"benchmarks.pytorch.{self.contender}")(case, variant, device)


WORKLOADS = {
    "oviton_forward": Workload("paper:oviton_forward", "inference:OVitonForward", repeats=5),
    "online_step": Workload("paper:online_step", "online:OnlineStep", repeats=3),
    "online_total": Workload("bundled:online_total", "online:OnlineTotal", repeats=2, same_work=False),
    "shape_train": Workload("paper:shape_train", "training:ShapeStep", repeats=3),
    "appearance_train": Workload("paper:appearance_train", "training:AppearanceStep", repeats=3),
    "kpvton_train": Workload("paper:kpvton_train", "training:TryOnStep", repeats=3),
    "kpvton_forward": Workload("paper:kpvton_forward", "inference:KpVtonForward", repeats=9),
}
