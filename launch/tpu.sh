#!/usr/bin/env bash
# Trains on a Cloud TPU: creates it if need be, installs this checkout on every worker, and starts the job.
# Run it again after a preemption. It leaves a healthy TPU and a running job alone.
#
#   launch/tpu.sh --name NAME --zone ZONE --type TYPE [OPTION...] -- TRAIN_ARGUMENT...
#
#   --type TYPE          the accelerator type, such as v6e-16
#   --project PROJECT    if not gcloud's default
#   --runtime VERSION    if not the usual one for the type
#   --spot, --reserved   the kind of capacity; on demand without either
#   --direct             creates a TPU VM at once, not through a queued resource
#   --keep               keeps the TPU when the job ends; otherwise one that this script created is deleted
#   --dry-run            prints the commands that start from nothing, and runs none
#   --no-check           skips train's own dry run, which otherwise comes first
#
# Any other --flag=value goes to gcloud's create command. Train's --workdir must be a gs:// folder.
set -euo pipefail
launch=$(dirname "$0")
# shellcheck source=launch/common.sh
source "$launch/common.sh"

name=$required zone=$required type=$required
project='' runtime='' direct=false keep=false
parse_arguments 'name zone type project runtime direct keep' "$@"
train_in_bucket
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || fail "--name takes lower-case letters, digits and hyphens, not $name."
[[ $runtime ]] || case $type in
    v3-* | v4-*) runtime=tpu-ubuntu2204-base ;;
    v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
    v5p-*) runtime=v2-alpha-tpuv5 ;;
    v6e-*) runtime=v2-alpha-tpuv6e ;;
    *) fail "No runtime version is known for $type: give --runtime." ;;
esac
check_training

place=("--zone=$zone" ${project:+"--project=$project"})
ssh=(gcloud compute tpus tpu-vm ssh "$name" "${place[@]}")
if $direct; then
    resource=(gcloud compute tpus tpu-vm)
    create_flags=("--version=$runtime")
    state_field=state force=''
else
    resource=(gcloud compute tpus queued-resources)
    create_flags=("--runtime-version=$runtime" "--node-id=$name")
    state_field=state.state force=--force
fi
delete=("${resource[@]}" delete "$name" "${place[@]}")
description=ovton_jax # marks a TPU as this script's own

# Prints nothing if the TPU is absent. Unlike `describe`, `list` tells that apart from a failed call.
read_state() {
    run "${resource[@]}" list "${place[@]}" "--format=value(name.basename(),$state_field)" |
        awk -v name="$name" '$1 == name { print $2 }'
}

provide_tpu() {
    local state created=false
    while true; do
        state=$(read_state)
        case $state in
            ACTIVE | READY) return ;;
            '' | SUSPENDED | FAILED | PREEMPTED | TERMINATED)
                ! $created || fail "$name is ${state:-gone} just after its creation. Run this again to retry." 1
                if $dry_run; then echo "# If it is preempted or failed: $(quote "${delete[@]}" --quiet)"; fi
                [[ -z $state ]] || run "${delete[@]}" --quiet
                run "${resource[@]}" create "$name" "${place[@]}" "--accelerator-type=$type" "${create_flags[@]}" \
                    "--description=$description" ${scheduler_flags[@]+"${scheduler_flags[@]}"}
                if $dry_run; then return; fi
                created=true
                ;;
            ACCEPTED | WAITING_FOR_RESOURCES | *ING)
                echo "$name is $state. Waiting."
                sleep 30
                ;;
            *) fail "$name is $state. Start or delete it, then run this again." 1 ;;
        esac
    done
}

on_workers() {
    run "${ssh[@]}" --worker=all "--command=$1"
}

print_next_steps() {
    echo "# Follow the log:  $(quote "${ssh[@]}" --worker=all '--command=tail -n 50 -F ovton/train.log')"
    echo "# Save and stop:   $(quote "${ssh[@]}" --worker=all '--command=bash ovton/upload/tpu_worker.sh stop')"
    if [[ $release ]]; then echo "# When the job finishes or fails, it deletes the TPU."; fi
    echo "# The TPU is billed until it is deleted:  $(quote "${delete[@]}" ${force:+"$force"})"
}

# The wheel comes first, so that a checkout that does not build costs no TPU time.
scratch=$(run mktemp -d)
scratch=${scratch:-SCRATCH}
trap 'run rm -rf "$scratch"' EXIT
run python -m pip wheel --quiet --no-deps "--wheel-dir=$scratch/upload" "$launch/.."
run cp "$launch/tpu_worker.sh" "$launch/constraints.txt" "$scratch/upload"

provide_tpu
# Whatever happens from here, the user should know how to stop paying.
release=''
trap 'run rm -rf "$scratch"; print_next_steps' EXIT
found_description=$(run gcloud compute tpus tpu-vm describe "$name" "${place[@]}" '--format=value(description)')
if ! $keep && { $dry_run || [[ $found_description == "$description" ]]; }; then
    release=$(quote "${delete[@]}" ${force:+"$force"} --quiet --async)
fi

job=job-$(quote "${train[@]}" | cksum | tr ' ' -)
running=$(on_workers 'mkdir -p ovton && { flock -n ovton/lock rm -rf ovton/upload || cat ovton/job; }')
if [[ $running == *"$job"* ]]; then
    echo "This job is already running on $name, so nothing was changed."
    exit 0
fi
[[ $running != *job-* ]] || fail "Another job is running on $name. Stop it first, or choose another --name." 1

run gcloud compute tpus tpu-vm scp --recurse "$scratch/upload" "$name:ovton/" "${place[@]}" --worker=all
# Two calls, so that the workers start together, and only if all could install.
if ! on_workers 'bash ovton/upload/tpu_worker.sh install'; then
    [[ -z $release ]] || bash -c "$release"
    fail "The installation failed, so the job was not started${release:+ and the TPU is being deleted}." 1
fi
workdir=$(train_flag --workdir)
on_workers "bash ovton/upload/tpu_worker.sh start $job $(quote "${workdir%/}/logs" "$release" "${train[@]}")"
