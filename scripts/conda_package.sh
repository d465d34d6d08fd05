#!/usr/bin/env bash
# Makes a conda package of a wheel, in the channel `conda` beside that, and prints its path.
set -euo pipefail
usage='usage: conda_package.sh WHEEL PACKAGING_FOLDER'
TENON_WHEEL=$(realpath "${1:?$usage}")
PATH=$(realpath "${2:?$usage}")/bin:$PATH
channel=$(dirname "$TENON_WHEEL")/conda

name=$(basename "$TENON_WHEEL")
[[ $name =~ ^tenon_runtime-([^-]+)-cp3([0-9]+)-.*manylinux_2_([0-9]+)_ ]] || { echo "$name is no wheel of Tenon's" >&2; exit 1; }
export TENON_WHEEL TENON_VERSION=${BASH_REMATCH[1]} TENON_PYTHON_VERSION=3.${BASH_REMATCH[2]} TENON_GLIBC=2.${BASH_REMATCH[3]}

trap 'rm -rf "$channel"/{bld,src_cache,test,rattler-build-log.txt}' EXIT
if ! log=$(rattler-build build --recipe "$(dirname "$0")/../bindings/python/recipe.yaml" --channel conda-forge \
    --output-dir "$channel" --package-format conda:10 2>&1); then
    echo "$log" >&2
    exit 1
fi
ls -t "$channel"/linux-*/tenon-runtime-*.conda | head -n 1
