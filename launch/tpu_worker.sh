#!/usr/bin/env bash
# What tpu.sh runs on each worker, from ~/ovton/upload: install, start JOB LOGS RELEASE COMMAND..., or stop.
# When the job finishes or fails, the log goes to the gs:// directory LOGS, and the command line RELEASE runs.
set -euo pipefail
cd "$(dirname "$0")/.."

# The trainer inherits the lock, so it is held for exactly as long as anything of the job is alive.
lock() {
    exec 9>lock
    flock -n 9 || { echo "A job is already running on this worker." >&2 && exit 1; }
}

case $1 in
    install)
        lock
        # The TPU images' own Python is too old; uv fetches a newer one.
        python3 -m pip install --quiet --upgrade --target tools uv==0.14.1
        tools/bin/uv venv --quiet --clear --python 3.14 venv
        wheels=(upload/*.whl)
        tools/bin/uv pip install --quiet --python venv --constraint upload/constraints.txt \
            --reinstall-package ovton-jax "${wheels[0]}[tpu]"
        # systemd otherwise removes the job's shared memory when the SSH session ends.
        sudo loginctl enable-linger "$(id -un)"
        ;;
    start)
        lock
        echo "$2" >job
        PATH=$PWD/venv/bin:$PATH PYTHONUNBUFFERED=1 setsid bash upload/tpu_worker.sh repeat "${@:3}" \
            </dev/null >>train.log 2>&1 &
        echo $! >pid
        ;;
    repeat)
        trap 'kill $! || true; exit' TERM
        restarts_left=10
        while true; do
            status=0
            "${@:4}" &
            wait $! || status=$?
            echo "Training exited with status $status."
            case $status in
                42) ;;
                134 | 137) ((restarts_left-- > 0)) || break ;; # it lost a peer, or was killed
                *) break ;;
            esac
            sleep 10 # lets the other workers exit too
        done
        gcloud storage cp train.log "$2/$HOSTNAME.log" || true
        if [[ $3 ]]; then
            sleep 60 & # for the other workers' logs
            wait $!
            bash -c "$3"
        fi
        exit "$status"
        ;;
    stop)
        flock -n lock true || kill "$(cat pid)"
        flock lock true
        ;;
esac
