#include "backends/cuda/module/blas.h"

#include "backends/cuda/module/blas_library.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

void check(cublasStatus_t status, const char* action) {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS cannot {}: {}", action, blas_library()->describe(status));
}

int row_stride(const device::View& matrix) {
    return static_cast<int>(matrix.strides[1] / info(matrix.type).block_bytes);
}

}  // namespace

bool Blas::is_installed() {
    return blas_library() != nullptr;
}

Blas::Blas(cudaStream_t stream, void* workspace, size_t workspace_bytes) {
    check(blas_library()->create(&handle_), "start");
    // In this order, because setting the stream resets the workspace.
    check(blas_library()->set_stream(handle_, stream), "take a stream");
    check(blas_library()->set_workspace(handle_, workspace, workspace_bytes), "take a workspace");
}

void Blas::multiply(const device::View& weights, const device::View& x, float* sums) {
    const cudaDataType type = x.type == Type::f32 ? CUDA_R_32F : x.type == Type::f16 ? CUDA_R_16F : CUDA_R_16BF;
    const auto rows = static_cast<int>(weights.shape[1]);
    const float one = 1;
    const float zero = 0;
    // cuBLAS takes our rows for columns.
    check(blas_library()->multiply(handle_, CUBLAS_OP_T, CUBLAS_OP_N, rows, static_cast<int>(x.shape[1]),
                                   static_cast<int>(weights.shape[0]), &one, weights.data, type, row_stride(weights),
                                   x.data, type, row_stride(x), &zero, sums, CUDA_R_32F, rows, CUBLAS_COMPUTE_32F,
                                   CUBLAS_GEMM_DEFAULT),
          "multiply");
}

}  // namespace tenon::cuda
