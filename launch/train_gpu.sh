#!/usr/bin/env bash
# Trains several networks at once on one GPU, with their `gpu` presets, into WORK/export.
#
#   launch/train_gpu.sh DATA WORK TASK:SECONDS... [--config.TASK.NAME=VALUE...]
#
# DATA is the WORK/data of launch/train_lite.sh. Each task ends SECONDS after its start and logs to WORK/TASK.log.
# BACKBONE and VGG may name directories of pretrained weights, for a machine without a network connection.
set -euo pipefail
data=${1:?DATA}
work=${2:?WORK}
shift 2

export XLA_PYTHON_CLIENT_PREALLOCATE=false # the processes share the GPU's memory
export XLA_FLAGS="${XLA_FLAGS:-} --xla_gpu_enable_triton_gemm=false" # tuning those kernels takes minutes
export OMP_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 # the input workers fill the cores
mkdir -p "$work"

process_ids=()
for job in "$@"; do
    [[ $job == --* ]] && continue
    task=${job%:*}
    settings=(--config.data.root="$data" --config.time_limit="${job#*:}")
    [[ -n ${BACKBONE:-} && $task != renderer ]] && settings+=(--config.backbone="$BACKBONE")
    [[ -n ${VGG:-} && ($task == renderer || $task == warp) ]] && settings+=(--config.loss.vgg="$VGG")
    for setting in "$@"; do
        [[ $setting == --config."$task".* ]] && settings+=("$setting")
    done
    python -m ovton_jax.train --config "$task:gpu" --workdir "$work/$task" --export "$work/export" \
        "${settings[@]}" >"$work/$task.log" 2>&1 &
    process_ids+=($!)
done

status=0
for process_id in "${process_ids[@]}"; do
    wait "$process_id" || status=1
done
((status == 0)) || { echo "A task failed: see $work/*.log." >&2 && exit 1; }

python - "$work/export" <<'END'
import sys
from pathlib import Path

from ovton_jax.tasks.registry import TASKS
from ovton_jax.training.outputs import copy_missing_networks
from ovton_jax.weights.exported import BUNDLED

copied_tasks = copy_missing_networks(BUNDLED, TASKS, Path(sys.argv[1]))
print(f"The weights are in {sys.argv[1]}, with the bundled (non-commercial) {', '.join(copied_tasks) or 'none'}.")
END
