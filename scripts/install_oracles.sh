#!/usr/bin/env bash
# Installs, under the given folder, what the tests compare with and the linters. Does nothing if they are current.
set -euo pipefail
folder=${1:?usage: install_oracles.sh FOLDER}
here=$(dirname "$0")

recipe=$(cat "$0" "$here/requirements.txt" | sha256sum)
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

echo "Installing into $folder: llama.cpp, whisper.cpp, PyTorch and clang-tidy from conda-forge, and scripts/requirements.txt from PyPI"
python3 -m venv --clear "$folder/installer"
"$folder/installer/bin/pip" install --quiet py-rattler==0.30.0

environment() {
    "$folder/installer/bin/python" "$here/conda_environment.py" "$folder/$1" "${@:2}"
}
# The two clients bring different releases of ggml, so they cannot share an environment.
environment llama 'llama.cpp ==9222 cpu*'
environment whisper 'whisper.cpp ==1.8.3'
# PyPI's PyTorch brings gigabytes of CUDA libraries.
environment python 'python 3.11.*' 'pytorch-cpu 2.13.*' pip
"$folder/python/bin/python" -m pip install --quiet --root-user-action=ignore -r "$here/requirements.txt"
# From version 22 clang-tidy passes over system headers, which halves its time.
environment clang 'clang-tools ==22.1.0' 'clang-22 ==22.1.0'

echo "$recipe" >"$folder/recipe"
