// In place of the module's file of this name. SHIM_WITHOUT_CUBLAS makes the library seem absent.

#include "backends/cuda/module/blas_library.h"

#include <cstdlib>

const tenon::cuda::BlasLibrary* tenon::cuda::blas_library() {
    static constexpr BlasLibrary library{cublasGetStatusString, cublasCreate, cublasSetStream, cublasSetWorkspace,
                                         cublasGemmEx};
    return std::getenv("SHIM_WITHOUT_CUBLAS") == nullptr ? &library : nullptr;
}
