#pragma once

#include <cublas_v2.h>

namespace tenon::cuda {

/// cuBLAS takes half a gigabyte and does not come with the driver, so the module must work without it.
struct BlasLibrary {
    decltype(&cublasGetStatusString) describe;
    decltype(&cublasCreate) create;
    decltype(&cublasSetStream) set_stream;
    decltype(&cublasSetWorkspace) set_workspace;
    /// cublasGemmEx, which C++ sees overloaded.
    cublasStatus_t (*multiply)(cublasContext*, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                               const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                               cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
};

/// Opens it on first use. Null if it is not installed.
const BlasLibrary* blas_library();

}  // namespace tenon::cuda
