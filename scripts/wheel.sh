#!/usr/bin/env bash
# Packs a build that has the Python package as a wheel, with the libraries that it needs inside, and prints its path.
set -euo pipefail
usage='usage: wheel.sh BUILD_FOLDER PACKAGING_FOLDER [OUTPUT_FOLDER]'
build=$(realpath "${1:?$usage}")
PATH=$(realpath "${2:?$usage}")/bin:$PATH
output=$(realpath "${3:-$build}")
cd "$(dirname "$0")/.."
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$build" --component wheel --prefix "$work" --strip >/dev/null

# The licences of what is compiled in, and of the libraries that auditwheel copies.
if command -v dpkg-query >/dev/null; then
    mkdir "$work/tenon/licences"
    linked=$(ldd "$work/tenon/bin/tenon" | awk '$3 ~ "^/" { n = split($3, parts, "/"); print "*/" parts[n] }')
    owners=$(xargs dpkg-query --search <<<"$linked" 2>/dev/null | cut -d: -f1 || true)
    for package in libfmt-dev libcli11-dev nlohmann-json3-dev $owners; do
        [ ! -f "/usr/share/doc/$package/copyright" ] || cp "/usr/share/doc/$package/copyright" "$work/tenon/licences/$package"
    done
    cp "$(dirname "$(python -m nanobind --cmake_dir)")"-*.dist-info/licenses/LICENSE "$work/tenon/licences/nanobind"
fi

quietly() {
    "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; exit 1; }
}
quietly python -m pip wheel --no-deps --no-build-isolation --wheel-dir "$work/plain" . \
    -Cwheel.cmake=false -Cwheel.platlib=true "-Cwheel.packages=$work/tenon"
quietly auditwheel repair --wheel-dir "$work/repaired" "$work"/plain/*.whl

name=$(ls "$work/repaired")
mv "$work/repaired/$name" "$output/$name.incomplete"
mv "$output/$name.incomplete" "$output/$name"
echo "$output/$name"
