#!/usr/bin/env bash
# Makes the R package's tarball, with the library's sources inside, in the given build folder.
# With `check` it then runs R CMD check, and fails on an error or a warning.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
TENON_BUILD=$(realpath "${1:?usage: r_package.sh BUILD_FOLDER [check]}")
export TENON_BUILD
# In an ASCII locale the check asks for en_US, and warns if that is not installed.
export LC_ALL=C.UTF-8
cd "$TENON_BUILD"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -R "$root/bindings/r" "$stage/tenon"
mkdir "$stage/tenon/tools/library"
cp -R "$root"/{CMakeLists.txt,CMakePresets.json,LICENSE,cmake,include,src} "$stage/tenon/tools/library"
rm -f tenon_*.tar.gz
R CMD build "$stage/tenon"

[ "${2:-}" = check ] || exit 0
# An empty repository keeps the check from asking CRAN about the dependencies.
mkdir -p "$stage/repository/src/contrib"
touch "$stage/repository/src/contrib/PACKAGES"
echo "options(repos = c(CRAN = 'file://$stage/repository'))" >"$stage/profile.R"
R_PROFILE_USER="$stage/profile.R" _R_CHECK_TESTS_NLINES_=0 R CMD check --no-manual tenon_*.tar.gz
! grep -E '^Status:.*(ERROR|WARNING)' tenon.Rcheck/00check.log
