#!/usr/bin/env bash
# Installs this checkout, in editable mode, into a virtual environment with the Python of .python-version.
#
#   ./install.sh [EXTRA,...]     for example: ./install.sh demo,cuda
#
# The environment is .venv in the checkout, or the directory in OVTON_JAX_VENV. uv finds or downloads the interpreter.
# If uv is not on PATH, any python3 installs it into a temporary directory.
set -euo pipefail
if (($# > 1)) || [[ ${1-} == -* ]]; then
    sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"
    [[ $1 == --help ]] && exit 0 || exit 2
fi
checkout=$(cd "$(dirname "$0")" && pwd)
venv=${OVTON_JAX_VENV:-$checkout/.venv}
python_version=$(<"$checkout/.python-version")

if [[ -e $venv && $("$venv/bin/python" --version 2>&1) != "Python $python_version".* ]]; then
    echo "$venv is not a Python $python_version environment. Delete or rename it, and run this again." >&2
    exit 1
fi

if ! command -v uv >/dev/null; then
    tools=$(mktemp -d)
    trap 'rm -rf "$tools"' EXIT
    # Inside the checkout, pyenv's python3 would read .python-version and fail if pyenv lacks that version.
    (cd "$tools" && python3 -m venv . && bin/pip install --quiet --disable-pip-version-check "uv>=0.14")
    PATH=$PATH:$tools/bin
fi

[[ -e $venv ]] || uv venv --seed --python "$python_version" "$venv" # --seed adds pip
uv pip install --python "$venv" --editable "$checkout${1:+[$1]}"
