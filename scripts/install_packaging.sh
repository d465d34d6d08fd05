#!/usr/bin/env bash
# Installs into a folder the given version of Python, and the tools that make the wheel and the conda package. Does
# nothing if they are current.
set -euo pipefail
folder=$(realpath -m "${1:?usage: install_packaging.sh FOLDER PYTHON_VERSION}")
recipe=$(sha256sum <"$0")
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

echo "Installing into $folder: Python $2 and rattler-build from conda-forge, and from PyPI the tools that make a wheel"
"$(dirname "$0")/setup.sh" package
"$(dirname "$0")/conda_install.sh" "$folder" "python $2.*" pip 'rattler-build ==0.63.0' patchelf
"$folder/bin/python" -m pip install --quiet --root-user-action=ignore \
    nanobind==3.1.0 scikit-build-core==1.2.1 auditwheel==6.8.2
echo "$recipe" >"$folder/recipe"
