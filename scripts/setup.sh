#!/usr/bin/env bash
# Makes sure that the system packages for the purpose named are present.
# On Debian it installs those that are missing; elsewhere it names them.
set -euo pipefail

# A Debian package, then the command or header that shows it is there.
needs=(
    "g++ c++"
    "cmake cmake"
    "ninja-build ninja"
    "pkg-config pkg-config"
    "libfmt-dev <fmt/core.h>"
    "libcli11-dev <CLI/CLI.hpp>"
    "nlohmann-json3-dev <nlohmann/json.hpp>"
    "libpcre2-dev <pcre2.h>"
    "libutf8proc-dev <utf8proc.h>"
    "libcurl4-openssl-dev <curl/curl.h>"
    "libssl-dev <openssl/evp.h>"
    "ca-certificates"
)
# Tenon builds without these, and then has no Vulkan or MPI, or does not know the machine's topology.
optional=("glslc glslc" "libvulkan-dev <vulkan/vulkan_core.h>" "libhwloc-dev <hwloc.h>")
purpose=${1:?usage: setup.sh run|build|test|package|gpu|r|arm|emulated-x86|sanitizers}
[ "$purpose" = run ] || optional+=(libopenmpi-dev "openmpi-bin mpirun" "libxxhash-dev <xxhash.h>")
if [ "$purpose" = r ] || [ "$purpose" = test ]; then
    needs+=("r-base-core Rscript" r-cran-cpp11 r-cran-knitr r-cran-markdown)
fi
if [ "$purpose" = package ] || [ "$purpose" = test ]; then
    needs+=(dpkg-dev "python3-venv python3")
fi
if [ "$purpose" = arm ]; then
    needs+=("g++-aarch64-linux-gnu aarch64-linux-gnu-g++" "libgtest-dev <gtest/gtest.h>" "qemu-user qemu-aarch64")
elif [ "$purpose" = gpu ]; then
    needs+=("libgtest-dev <gtest/gtest.h>" "libgmock-dev <gmock/gmock.h>" "python3-venv python3")
elif [ "$purpose" = emulated-x86 ]; then
    needs+=("libgmock-dev <gmock/gmock.h>" "libsimde-dev <simde/x86/avx512.h>")
elif [ "$purpose" = sanitizers ]; then
    needs+=("clang-19 clang++-19" libclang-rt-19-dev "llvm-19 llvm-symbolizer-19" "libgmock-dev <gmock/gmock.h>")
elif [ "$purpose" = test ]; then
    needs+=(
        "libgtest-dev <gtest/gtest.h>"
        "libgmock-dev <gmock/gmock.h>"
        "clang-format clang-format"
        "git git"
        "openssl openssl"
        "espeak-ng espeak-ng"
        "chromium-headless-shell chromium-headless-shell"
        "qemu-user qemu-x86_64"
        "clang-19 clang++-19"
        libclang-rt-19-dev
        "lld-19 ld.lld-19"
        r-cran-lintr r-cran-roxygen2 r-cran-testthat
        "mesa-vulkan-drivers"
        "vulkan-validationlayers"
    )
fi

on_debian() {
    [ -r /etc/os-release ] && grep -qx 'ID=debian' /etc/os-release
}

is_present() {
    local package=$1 sign=${2:-}
    case $sign in
        '') ;;
        '<'*) printf '#if !__has_include(%s)\n#error\n#endif\n' "$sign" | "${CXX:-c++}" -x c++ -E - >/dev/null 2>&1 || return 1 ;;
        *) command -v "$sign" >/dev/null || return 1 ;;
    esac
    # These leave no sign of their own.
    case $package in
        ca-certificates) ! on_debian || [ -s /etc/ssl/certs/ca-certificates.crt ] ;;
        dpkg-dev) ! on_debian || command -v dpkg-shlibdeps >/dev/null ;;
        libclang-rt-19-dev) [ -d "$(clang++-19 -print-resource-dir 2>/dev/null)/include/fuzzer" ] ;;
        libopenmpi-dev) pkg-config --exists ompi-c 2>/dev/null ;;
        python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
        r-cran-*) Rscript -e "find.package('${package#r-cran-}')" >/dev/null 2>&1 ;;
        mesa-vulkan-drivers) compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' >/dev/null ;;
        vulkan-validationlayers) [ -e /usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json ] ;;
    esac
}

missing=()
note_missing() {
    for need in "$@"; do
        read -r package sign <<<"$need"
        is_present "$package" "$sign" || missing+=("$package")
    done
}
note_missing "${needs[@]}"
essential=${#missing[@]}
note_missing "${optional[@]}"
[ ${#missing[@]} -gt 0 ] || exit 0

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if ! on_debian || { [ ${#as_root[@]} -gt 0 ] && ! command -v sudo >/dev/null; }; then
    if [ "$essential" = 0 ] && [ "$purpose" != test ]; then
        echo "Building without these, which give Vulkan, MPI and the placement of threads: ${missing[*]}" >&2
        exit 0
    fi
    echo "Missing, by their Debian names: ${missing[*]}" >&2
    echo "Install these or your system's equivalents, then run make again." >&2
    exit 1
fi

echo "Installing with apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
