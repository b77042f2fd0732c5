#!/usr/bin/env bash
# Trains every network of the bundled weights, into WORK/export. Run it again to resume.
#
#   launch/train_lite.sh DATA WORK [TIMES]
#
# DATA holds studio/, street/, catalogue/ and flatlay/ (see docs/model-card.md).
# TIMES multiplies the number of steps: 1 suits two CPU cores, 10 or more a GPU.
# With 0, it only writes WORK/data, which launch/train_gpu.sh reads too.
set -euo pipefail
data=$(realpath "${1:?DATA}")
work=${2:?WORK}
times=${3:-1}

# glibc otherwise returns XLA's large buffers to the system after every step, at a cost in speed on the CPU.
export MALLOC_ARENA_MAX=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000

for set in studio street catalogue; do
    python -m ovton_jax.prepare --photos "$data/$set" --output "$work/data/$set" --keep-labels
done
ln -sfn "$data/flatlay" "$work/data/flatlay"
while read -r folder kinds; do
    mkdir -p "$work/named/$folder" # the folders reuse each other's file names
    for photo in "$data/flatlay/$folder"/*; do
        ln -sf "$photo" "$work/named/$folder/$folder-${photo##*/}"
    done
    # shellcheck disable=SC2086
    python -m ovton_jax.prepare --photos "$work/named/$folder" --output "$work/data/flatlay_labelled" --garment $kinds
done <<END
dress short-sleeve-dress long-sleeve-dress vest-dress sling-dress
longsleeve long-sleeve-top
outwear short-sleeve-outwear long-sleeve-outwear
pants trousers
shorts shorts
skirt skirt
t-shirt short-sleeve-top
undershirt vest sling
END
python "$(dirname "$0")/build_gpu_data.py" "$data" "$work/data"
python -m ovton_jax.prepare --photos "$work/data/studio_paired" --output "$work/data/studio_paired" --keep-labels
((times)) || exit 0

for task in parser body detector landmarks kpvton_keypoints kpvton_tryon oviton_shape oviton_appearance warp renderer; do
    steps=$(python -c "from ovton_jax.configs.$task import get_config; print(get_config('lite').steps)")
    python -m ovton_jax.train --config "$task:lite" --workdir "$work/$task" --export "$work/export" \
        --config.data.root="$work/data" --config.steps=$((steps * times))
done
