#include "backends/cuda/module/blas_library.h"

#include <dlfcn.h>

#include <optional>

#include "base/error.h"

namespace tenon::cuda {
namespace {

std::optional<BlasLibrary> open_library() {
    void* const library = dlopen(format("libcublas.so.{}", CUBLAS_VER_MAJOR).c_str(), RTLD_NOW);
    if (library == nullptr) return {};
    const auto find = [&]<class Function>(const char* name, Function& function) {
        function = reinterpret_cast<Function>(dlsym(library, name));
        return function != nullptr;
    };
    BlasLibrary found{};
    const bool is_whole = find("cublasGetStatusString", found.describe) && find("cublasCreate_v2", found.create) &&
                          find("cublasSetStream_v2", found.set_stream) &&
                          find("cublasSetWorkspace_v2", found.set_workspace) && find("cublasGemmEx", found.multiply);
    return is_whole ? std::optional(found) : std::nullopt;
}

}  // namespace

const BlasLibrary* blas_library() {
    static const std::optional<BlasLibrary> library = open_library();
    return library ? &*library : nullptr;
}

}  // namespace tenon::cuda
