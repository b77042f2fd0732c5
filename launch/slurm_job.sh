#!/usr/bin/env bash
# The batch script that slurm.sh submits: runs its arguments as every task, and requeues the job if they exit 42 or lose a peer.
set -uo pipefail

# A preemption can signal this shell too. With a trap, it carries on once srun has ended.
trap : TERM
# The first task to exit 42 must not get the others killed.
# Some Slurm releases do not pass --cpus-per-task on from sbatch.
srun --kill-on-bad-exit=0 "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}" "$@"
status=$?
restart=$((status == 42))
# A task that loses a peer aborts (134), and the peer may have been killed (137). That can recur, so it is bounded.
if ((status == 134 || status == 137)) && ((${SLURM_RESTART_COUNT:-0} < 50)); then restart=1; fi
# scancel also makes the tasks exit 42, but by then the job is no longer RUNNING.
if ((restart)) && [[ $(scontrol show job "$SLURM_JOB_ID") == *JobState=RUNNING* ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
