#!/usr/bin/env bash
# Installs a build under the given prefix, or under that within DESTDIR, in place of an earlier installation.
set -euo pipefail
build=${1:?usage: install.sh BUILD_FOLDER PREFIX [OPTION OF cmake --install]...}
prefix=${2:?the prefix is empty}
# Not every shell expands the tilde in PREFIX=~/folder.
prefix=$(realpath --canonicalize-missing --no-symlinks -- "${prefix/#\~\//$HOME/}")
umask 022

# A module that this build lacks must not stay beside the new library.
if [ -f "${DESTDIR:-}$prefix/share/tenon/installed-files.txt" ]; then
    "$(dirname "$0")/uninstall.sh" "$prefix"
fi
# After sudo, CMake's own list would belong to root and stop the next installation.
trap 'rm -f "$build/install_manifest.txt"' EXIT
cmake --install "$build" --prefix "$prefix" "${@:3}" >/dev/null
echo "Installed Tenon in ${DESTDIR:-}$prefix"
