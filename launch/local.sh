#!/usr/bin/env bash
# Trains with several processes on this Linux machine, each acting as one host.
#
#   launch/local.sh --processes N [OPTION...] -- TRAIN_ARGUMENT...
#
#   --processes N     how many to start; each takes one GPU
#   --cpu-devices K   gives each K CPU devices instead
#   --restarts N      how often to resume after a process is killed or aborts (3)
#   --dry-run         prints the commands and trains nothing
#   --no-check        skips train's own dry run, which otherwise comes first
#
# SIGTERM or Ctrl-C makes the job save and exit 42; a second Ctrl-C kills it.
# If one process fails, the rest stop and its status is returned.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

processes=$required
cpu_devices='' restarts=3
parse_arguments 'processes cpu_devices restarts' "$@"
((${#scheduler_flags[@]} == 0)) || fail "Unknown option ${scheduler_flags[0]}. See --help."
require_count --processes "$processes"
require_count --cpu-devices "${cpu_devices:-1}"
[[ $restarts == 0 ]] || require_count --restarts "$restarts"
check_training

port=$(run python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
running=()
groups=()
stop() { kill -TERM "${running[@]}" 2>/dev/null || true; }
kill_all() { kill -KILL -- "${groups[@]}" 2>/dev/null || true; }
trap 'restarts=0; stop' TERM HUP
trap 'restarts=0; stop; trap "exit 130" INT' INT
trap kill_all EXIT

for ((index = 0; index < processes; index++)); do
    devices=("JAX_LOCAL_DEVICE_IDS=$index")
    [[ -z $cpu_devices ]] || devices=(JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$cpu_devices")
    # Each leads a process group, so that its helpers can be ended too, and dies if this script is killed.
    command=(setsid setpriv --pdeathsig KILL env "JAX_COORDINATOR_ADDRESS=127.0.0.1:${port:-PORT}"
        "JAX_NUM_PROCESSES=$processes" "JAX_PROCESS_ID=$index" "${devices[@]}" "${train[@]}")
    if $dry_run; then
        echo "$(quote "${command[@]}") &"
    else
        "${command[@]}" 3>&- &
        running+=($!)
        groups+=("-$!")
    fi
done

# This polls because `wait -n` can miss a process that a signal killed.
status=0
failed=false
ticks_left=100
while ((${#running[@]})); do
    sleep 0.1 || true
    for index in "${!running[@]}"; do
        ! kill -0 "${running[index]}" 2>/dev/null || continue
        code=0
        wait "${running[index]}" || code=$?
        unset 'running[index]'
        if ((code != 0)) && ! $failed; then
            status=$code
            ((code == 42)) || { failed=true && stop; }
        fi
    done
    # A process that waits for a dead one never gets to act on SIGTERM.
    if $failed && ((--ticks_left == 0)); then kill_all; fi
done
if ((restarts > 0 && (status == 134 || status == 137))); then
    echo "${0##*/}: A process ended with status $status, so the job resumes from its last checkpoint." >&2
    kill_all
    exec "$0" "--processes=$processes" ${cpu_devices:+"--cpu-devices=$cpu_devices"} "--restarts=$((restarts - 1))" \
        --no-check -- "${train[@]:3:${#train[@]}-4}"
fi
exit "$status"
