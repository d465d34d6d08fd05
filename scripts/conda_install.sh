#!/usr/bin/env bash
# Installs conda-forge packages into a folder, with no conda on the machine. Does nothing if they are there.
set -euo pipefail
prefix=$(realpath -m "${1:?usage: conda_install.sh FOLDER SPEC...}")
specs=("${@:2}")
[ "$(cat "$prefix/specs" 2>/dev/null)" != "${specs[*]}" ] || exit 0

installer=$(dirname "$prefix")/installer
python3 -m venv "$installer"
"$installer/bin/pip" install --quiet py-rattler==0.30.0
"$installer/bin/python" "$(dirname "$0")/../src/cli/launch/conda_environment.py" "$prefix" "$prefix" "${specs[@]}"
echo "${specs[*]}" >"$prefix/specs"
