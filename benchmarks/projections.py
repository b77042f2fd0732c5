"""Lowers every full-size step for TPU and CUDA, and projects its memory and time. It needs no accelerator.

python -m benchmarks.projections [--only TASK,TASK] [--set compute.remat=True ...]

Memory and FLOPs are those of the accelerators' program as XLA plans it for as many CPU devices.
"""

import argparse
import ast
from typing import NamedTuple

import jax
from jax.sharding import AxisType

from benchmarks.programs import Program, drawn_config, online_loop, training_step
from ovton_jax.runtime import DATA_AXIS
from ovton_jax.tasks.registry import PAPER_TASKS

DEVICES = {"paper": 8, "paper_640": 8, "pod": 16}
FLOPS_PER_SECOND = 0.3 * 197e12  # an assumed share of a TPU v5e's peak
LINK_BYTES_PER_SECOND = 0.3 * 400e9  # and of its links, over which the gradients go out and back
PAPER_ONLINE_STEPS = 80
# The CPU's usual plan spends memory on running things side by side, and on a library's own buffers.
_AS_AN_ACCELERATOR_PLANS = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": "",
}


class Cost(NamedTuple):
    gigabytes: float
    flops: float


def cost(program: Program) -> Cost:
    """For each device. A loop's body counts once."""
    program.export()
    compiled = program.lower().compile(_AS_AN_ACCELERATOR_PLANS)
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return Cost((held + memory.temp_size_in_bytes) / 1e9, compiled.cost_analysis()["flops"])


def training_row(task: str, preset: str, settings: dict[str, object]) -> str:
    config, count = drawn_config(task, preset), DEVICES[preset]
    config.update_from_flattened_dict(settings)
    mesh = jax.make_mesh((count,), (DATA_AXIS,), (AxisType.Auto,), devices=jax.devices()[:count])
    program = training_step(config, mesh)
    gigabytes, flops = cost(program)
    flops *= config.compute.microbatches
    weight_bytes = sum(4 * leaf.size for leaf in jax.tree.leaves(program.arguments[0].variables))
    seconds = flops / FLOPS_PER_SECOND + 2 * weight_bytes / LINK_BYTES_PER_SECOND
    cells = f"{gigabytes:.1f} | {flops / 1e12:.3g} | {config.steps * seconds / 3600:.2g} h"
    return f"| `{task}:{preset}` | {count} | {config.batch_size} | {cells} | {config.batch_size / seconds:,.0f} |"


def online_row() -> str:
    gigabytes, flops = cost(online_loop(drawn_config("oviton_appearance", "paper")))
    seconds = PAPER_ONLINE_STEPS * flops / FLOPS_PER_SECOND
    cells = f"{gigabytes:.1f} | {flops / 1e12:.3g} | {seconds:.2g} s"
    return f"| Online loop, {PAPER_ONLINE_STEPS} steps | 1 | 2 | {cells} | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda names: names.split(","), default=[*PAPER_TASKS, "online"])
    parser.add_argument("--presets", type=lambda names: names.split(","), default=list(DEVICES))
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="config settings, as in Python")
    flags = parser.parse_args()
    settings = {name: ast.literal_eval(value) for name, value in (entry.split("=") for entry in flags.set)}
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(DEVICES.values()))
    print("| Config | Chips | Batch | GB a chip | TFLOP a step and chip | Projected time | Examples/s to keep up |")
    print("|---" * 7 + "|")
    for task in flags.only:
        if task == "online":
            print(online_row(), flush=True)
            continue
        for preset in flags.presets:
            if preset != "paper_640" or task == "kpvton_tryon":
                print(training_row(task, preset, settings), flush=True)


if __name__ == "__main__":
    main()
