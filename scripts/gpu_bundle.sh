#!/usr/bin/env bash
# Gathers from a build what checks a GPU, into a folder that needs only a driver and the C library.
set -euo pipefail
build=$(realpath "${1:?usage: gpu_bundle.sh BUILD_FOLDER BUNDLE_FOLDER}")
bundle=${2:?the folder of the bundle is not named}
source=$(dirname "$0")/..

mkdir -p "$bundle"
rm -rf "${bundle:?}"/{bin,lib,spare,licences}
mkdir "$bundle"/{bin,lib,spare,licences}
install "$source/tests/gpu/check.sh" "$bundle/check"
cp "$source/LICENSE" "$bundle/licences/tenon"
cp "$build/bin/tenon" "$build"/tests/gpu_{ops,tool} "$bundle/bin"
cp --no-dereference "$build"/lib/lib{ggml*.so.0*,ggml-base-any.so,tenon-*.so} "$bundle/lib"
find "$bundle/bin" "$bundle/lib" -type f -exec strip {} +

# The libraries that these need, for a machine that lacks them. Vulkan's loader is not part of every driver.
loader=$("${CC:-cc}" -print-file-name=libvulkan.so.1)
{
    ldd "$bundle"/bin/* "$bundle"/lib/libggml*.so* | awk '$2 == "=>" && $3 ~ /^\// { print $3 }'
    [ ! -f "$loader" ] || echo "$loader"
} | grep -vE '/lib(c|m|dl|rt|pthread|resolv|ggml[^/]*)\.so' | sort -u | while read -r library; do
    cp --dereference "$library" "$bundle/spare"
    package=$(dpkg --search "*/$(basename "$library")" 2>/dev/null | head -1 | cut -d: -f1) || continue
    [ ! -f "/usr/share/doc/$package/copyright" ] || cp "/usr/share/doc/$package/copyright" "$bundle/licences/$package"
done
tar --create --gzip --remove-files --file "$(realpath "$bundle")/spare.tar.gz" --directory "$bundle" spare
echo "$bundle has $(du --summarize --si "$bundle" | cut -f1)B. Copy it to a machine with a GPU, and run its check."
