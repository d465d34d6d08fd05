#include "backends/cuda/module/blas_library.h"

#include <dlfcn.h>

#include <optional>

#include "base/error.h"
#include "base/find_symbol.h"

namespace tenon::cuda {
namespace {

std::optional<BlasLibrary> open_library() {
    void* const library = dlopen(format("libcublas.so.{}", CUBLAS_VER_MAJOR).c_str(), RTLD_NOW);
    if (library == nullptr) return {};
    BlasLibrary found{};
    const bool is_whole = find_symbol(library, "cublasGetStatusString", found.describe) &&
                          find_symbol(library, "cublasCreate_v2", found.create) &&
                          find_symbol(library, "cublasSetStream_v2", found.set_stream) &&
                          find_symbol(library, "cublasSetWorkspace_v2", found.set_workspace) &&
                          find_symbol(library, "cublasGemmEx", found.multiply);
    return is_whole ? std::optional(found) : std::nullopt;
}

}  // namespace

const BlasLibrary* blas_library() {
    static const std::optional<BlasLibrary> library = open_library();
    return library ? &*library : nullptr;
}

}  // namespace tenon::cuda
