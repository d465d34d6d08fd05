#!/usr/bin/env bash
# Runs clang-tidy on the files named on stdin, with the compile commands of the given build folder.
set -euo pipefail
build=${1:?usage: tidy.sh BUILD_FOLDER CLANG_TIDY}
program=${2:?usage: tidy.sh BUILD_FOLDER CLANG_TIDY}
files=$(cat)

tidy() {
    xargs -r -P "$(nproc)" -I FILE "$program" --quiet FILE "$@" 2> >(grep -v 'warnings\? generated\|Processing file' >&2)
}

# Tests compile most of the C files themselves, so the build has no commands for them.
sed -n '/\.c$/p' <<<"$files" | tidy -- -std=gnu11 -Iinclude -Wall -Wextra
# The compile commands are GCC's, and have warning options that clang does not know. Clang also finds a
# deprecated function inside std::stable_sort of GCC 12's library.
sed '/\.c$/d' <<<"$files" | tidy -p "$build" --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-deprecated-declarations
