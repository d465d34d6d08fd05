// The part of cuBLAS that the back end calls, as plain loops.
#pragma once

#include <vector>

#include "backends/cuda/shim/shim.h"
#include "types/type.h"

inline constexpr int CUBLAS_VER_MAJOR = 0;

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasComputeType_t { CUBLAS_COMPUTE_32F };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT };
using cudaDataType = tenon::Type;
inline constexpr cudaDataType CUDA_R_32F = tenon::Type::f32;
inline constexpr cudaDataType CUDA_R_16F = tenon::Type::f16;
inline constexpr cudaDataType CUDA_R_16BF = tenon::Type::bf16;

struct cublasContext {
    int device = 0;
    cudaStream_t stream = nullptr;
    void* workspace = nullptr;
};

inline const char* cublasGetStatusString(cublasStatus_t /*status*/) {
    return "invalid value";
}

inline cublasStatus_t cublasCreate(cublasContext** handle) {
    shim::expect_no_capture();
    *handle = new cublasContext;
    cudaGetDevice(&(*handle)->device);
    return CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasSetStream(cublasContext* handle, cudaStream_t stream) {
    *handle = {handle->device, stream, nullptr};
    return CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasSetWorkspace(cublasContext* handle, void* workspace, size_t /*bytes*/) {
    handle->workspace = workspace;
    return reinterpret_cast<uintptr_t>(workspace) % 256 == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

/// C [m, n] = alpha * transpose(A [k, m]) * B [k, n], all stored by columns.
inline cublasStatus_t cublasGemmEx(cublasContext* handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n,
                                   int k, const void* alpha, const void* a, cudaDataType a_type, int a_stride,
                                   const void* b, cudaDataType b_type, int b_stride, const void* beta, void* c,
                                   cudaDataType c_type, int c_stride, cublasComputeType_t, cublasGemmAlgo_t) {
    int device = 0;
    cudaGetDevice(&device);
    shim::expect(device == handle->device, "a cuBLAS handle is used on another device than its own");
    shim::expect(handle->workspace != nullptr, "cuBLAS would allocate during a capture");
    if (a_op != CUBLAS_OP_T || b_op != CUBLAS_OP_N || a_type != b_type || c_type != CUDA_R_32F ||
        *static_cast<const float*>(beta) != 0 || a_stride < k || b_stride < k || c_stride < m) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    ++shim::counts().blas_products;
    shim::enqueue(handle->stream, [=, factor = *static_cast<const float*>(alpha)] {
        const auto decode = [&](const void* matrix, int stride, int columns) {
            std::vector<float> values(size_t{1} * k * columns);
            for (int64_t i = 0; i < columns; ++i) {
                const auto* const column = static_cast<const char*>(matrix) + row_bytes(a_type, i * stride);
                info(a_type).decode(column, &values[i * k], k);
            }
            return values;
        };
        const std::vector<float> left = decode(a, a_stride, m);
        const std::vector<float> right = decode(b, b_stride, n);
        for (int64_t j = 0; j < n; ++j) {
            for (int64_t i = 0; i < m; ++i) {
                float sum = 0;
                for (int l = 0; l < k; ++l) sum += left[i * k + l] * right[j * k + l];
                static_cast<float*>(c)[j * c_stride + i] = factor * sum;
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}
