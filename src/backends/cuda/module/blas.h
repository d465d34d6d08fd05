#pragma once

#include <cuda_runtime_api.h>

#include "device/view.h"

struct cublasContext;

namespace tenon::cuda {

/// cuBLAS on the current device. It must be made before a capture starts, and lasts as long as the process.
class Blas {
public:
    static bool is_installed();

    /// `workspace` keeps cuBLAS from allocating, which in a capture would add nodes to the graph.
    Blas(cudaStream_t stream, void* workspace, size_t workspace_bytes);

    /// Queues MulMat for two matrices of one float type with dense rows, giving dense F32 sums. Rows of `x` may be
    /// longer than those of `weights`.
    void multiply(const device::View& weights, const device::View& x, float* sums);

private:
    cublasContext* handle_ = nullptr;
};

}  // namespace tenon::cuda
