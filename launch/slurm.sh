#!/usr/bin/env bash
# Trains on a Slurm cluster with one task per GPU. The job saves before its time limit and requeues itself.
#
#   launch/slurm.sh --nodes N --gpus-per-node G [OPTION...] -- TRAIN_ARGUMENT...
#
#   --dry-run   prints the command and submits nothing
#   --no-check  skips train's own dry run, which otherwise comes first
#
# Any other --flag=value, such as --time=24:00:00 or --partition=gpu, goes to sbatch. Every node must see the active
# Python environment and train's --workdir.
set -euo pipefail
launch=$(dirname "$0")
# shellcheck source=launch/common.sh
source "$launch/common.sh"

nodes=$required gpus_per_node=$required
parse_arguments 'nodes gpus_per_node' "$@"
require_count --nodes "$nodes"
require_count --gpus-per-node "$gpus_per_node"
workdir=$(train_flag --workdir)
[[ $workdir ]] || fail "Train needs --workdir."
[[ $workdir == gs://* ]] || workdir=$(realpath -m -- "$workdir")
check_training

# Jobs on one work folder share a name, which makes Slurm run them one at a time.
# JAX picks a task's GPU by the task's number on its node, so each task must see all of the node's GPUs.
run sbatch "--job-name=ovton-$(cksum <<<"${workdir%/}" | tr ' ' -)" --dependency=singleton \
    "--nodes=$nodes" "--ntasks-per-node=$gpus_per_node" "--gpus-per-node=$gpus_per_node" --cpus-per-task=8 \
    --export=ALL --requeue --signal=TERM@300 --open-mode=append "${scheduler_flags[@]}" \
    "$launch/slurm_job.sh" "${train[@]}"
