#!/usr/bin/env bash
# Packs a build as a tarball and, where dpkg's tools are present, as a .deb. They go into the build folder by default.
set -euo pipefail
build=$(realpath "${1:?usage: package.sh BUILD_FOLDER [OUTPUT_FOLDER]}")
output=$(realpath "${2:-$build}")
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# dpkg-shlibdeps expects this layout.
root=$work/debian/tenon
DESTDIR=$root "$(dirname "$0")/install.sh" "$build" /usr --strip >/dev/null
cd "$work"

# The headers of these are compiled in, so their licences go along.
documents=$root/usr/share/doc/tenon
for package in libfmt-dev libcli11-dev nlohmann-json3-dev; do
    if [ -f "/usr/share/doc/$package/copyright" ]; then
        cp "/usr/share/doc/$package/copyright" "$documents/copyright.$package"
        echo "share/doc/tenon/copyright.$package" >>"$root/usr/share/tenon/installed-files.txt"
    fi
done

# Each package gets its name only when it is whole.
publish() {
    mv "$1" "$output/$1.incomplete"
    mv "$output/$1.incomplete" "$output/$1"
    echo "$output/$1"
}

name=tenon-$version-linux-$(uname -m)
tar --create --gzip --file "$name.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner \
    --directory "$root" --transform "s|^usr|$name|S" usr
publish "$name.tar.gz"

if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "Without dpkg-shlibdeps, no .deb is made" >&2
    exit 0
fi

# dpkg keeps its own list.
rm -r "$root/usr/share/tenon"
cp "$documents/LICENSE" "$documents/copyright"
mkdir "$root/DEBIAN"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

# Not the CUDA and MPI modules, which are opened only where they are of use, nor the DSP's code.
mapfile -t binaries < <(find "$root/usr" -type f \( -name tenon -o -name 'libggml*' -o -name libtenon-exec.so \))
printf 'Source: tenon\n\nPackage: tenon\nArchitecture: any\n' >debian/control
depends=$(dpkg-shlibdeps -O --warnings=0 "${binaries[@]}")

architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<END
Package: tenon
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The Tenon authors} <${DEBEMAIL:-maintainers@tenon.invalid}>
Installed-Size: $(du --summarize --apparent-size --block-size=1K "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates, python3-venv
Suggests: libvulkan1, qemu-user
Section: science
Priority: optional
Description: tensor runtime with the API of ggml
 Tenon runs language models, and runs programs built for ggml, such as
 llama.cpp and whisper.cpp, unchanged. Its libraries and headers lie in
 folders of their own, so it can be installed beside ggml.
END
name=tenon_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$root" "$name" >/dev/null
publish "$name"
