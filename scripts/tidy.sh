#!/usr/bin/env bash
# Runs clang-tidy on the files named on stdin, with the compile commands of the given build folder.
set -euo pipefail

# The compile commands are GCC's, and have warning options that clang does not know.
xargs -P "$(nproc)" -n 4 clang-tidy -p "${1:?usage: tidy.sh BUILD_FOLDER}" --quiet \
    --extra-arg=-Wno-unknown-warning-option 2> >(grep -v 'warnings\? generated' >&2)
