#!/usr/bin/env bash
# Trains on a GKE cluster through gcluster, which restarts the job after a preemption.
#
#   launch/gke.sh --name NAME --cluster CLUSTER --location LOCATION --image IMAGE --compute-type TYPE [OPTION...] \
#       -- TRAIN_ARGUMENT...
#
#   --image IMAGE         built from launch/Dockerfile, and pushed where the cluster can pull it
#   --compute-type TYPE   as gcluster spells it, such as v6e-16
#   --dry-run             prints the command and submits nothing
#   --no-check            skips train's own dry run, which otherwise comes first
#
# Any other --flag=value goes to `gcluster job submit`. Train's --workdir must be a gs:// folder.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

name=$required cluster=$required location=$required image=$required compute_type=$required
parse_arguments 'name cluster location image compute_type' "$@"
train_in_bucket
check_training

# exec makes Python the container's first process, which is the one that gets SIGTERM.
command=$(quote exec "${train[@]}")
# Kubernetes rewrites $(NAME) and $$ even inside quotes, so the quotes close and reopen after each dollar sign.
dollar="\$''"
# A process that loses a peer aborts: 134, or 139 as a container's first process. Input workers need /dev/shm.
run gcluster job submit "--name=$name" "--cluster=$cluster" "--location=$location" "--image=$image" \
    "--compute-type=$compute_type" --restarts=50 --restart-on-exit-codes=42,134,137,139,143 --grace-period=5m \
    --mount=/dev/shm:/dev/shm:rw \
    ${scheduler_flags[@]+"${scheduler_flags[@]}"} "--command=${command//\$/$dollar}"
