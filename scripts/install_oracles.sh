#!/usr/bin/env bash
# Installs, under the given folder, what the tests compare with and the linters. Does nothing if they are current.
set -euo pipefail
folder=$(realpath -m "${1:?usage: install_oracles.sh FOLDER}")
here=$(dirname "$0")

recipe=$(cat "$0" "$here/requirements.txt" | sha256sum)
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

echo "Installing into $folder: llama.cpp, whisper.cpp, PyTorch, lavapipe and clang-tidy from conda-forge, and from" \
    "PyPI llama-cpp-python, pywhispercpp and scripts/requirements.txt"

environment() {
    "$here/conda_install.sh" "$folder/$1" "${@:2}"
}
pip_install() {
    "$folder/python/bin/python" -m pip install --quiet --root-user-action=ignore "$@"
}
# A binding, in a folder of its own, since each brings its own ggml.
binding() {
    pip_install --no-deps --target "$folder/bindings/$1-$2" "$1==$2" "${@:3}"
}

# The two clients bring different releases of ggml, so they cannot share an environment.
environment llama 'llama.cpp ==9222 cpu*'
environment whisper 'whisper.cpp ==1.8.3'
# PyPI's PyTorch brings gigabytes of CUDA libraries.
environment python 'python 3.11.*' 'pytorch-cpu 2.13.*' pip
pip_install -r "$here/requirements.txt"
# From version 22 clang-tidy passes over system headers, which halves its time.
environment clang 'clang-tools ==22.1.0' 'clang-22 ==22.1.0'
# Debian 12's lavapipe has no cooperative matrices.
environment vulkan 'mesa-lavapipe 26.2.*' 'vulkan-validation-layers 1.4.341.*'

rm -rf "$folder/bindings"
binding pywhispercpp 1.5.0 --only-binary :all:
binding pywhispercpp 1.5.1 --only-binary :all:
# This one has no wheel. pip takes a fifth of the time without what the binding never loads, and without optimising the
# C++. ggml's dot products are C.
echo 'set(LLAMA_BUILD_COMMON OFF)' >"$folder/without-common.cmake"
binding llama-cpp-python 0.3.38 --no-cache-dir -C cmake.build-type=None \
    -C cmake.define.CMAKE_C_FLAGS=-O2 -C cmake.define.CMAKE_PROJECT_llama.cpp_INCLUDE="$folder/without-common.cmake" \
    -Ccmake.define.{LLAVA_BUILD,GGML_LLAMAFILE,GGML_CPU_REPACK,GGML_CCACHE}=OFF -C cmake.define.GGML_RPC=ON

echo "$recipe" >"$folder/recipe"
