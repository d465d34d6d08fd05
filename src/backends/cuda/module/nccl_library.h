#pragma once

#include <cuda_runtime_api.h>

namespace tenon::cuda {

/// NCCL 2 comes with neither the driver nor the toolkit, so the module is built and works without it. Each function
/// returns 0 for success.
struct NcclLibrary {
    using Communicator = struct NcclCommunicator*;
    enum ElementType : int { bytes = 1, floats = 7 };
    static constexpr int sum = 0;

    const char* (*describe)(int result);
    int (*connect)(Communicator* one_for_each, int count, const int* ordinals);
    int (*begin_group)();
    int (*end_group)();
    int (*all_reduce)(const void* from, void* to, size_t count, ElementType, int operation, Communicator, cudaStream_t);
    int (*broadcast)(const void* from, void* to, size_t count, ElementType, int root, Communicator, cudaStream_t);
};

/// Opens it on first use. Null if it is not installed.
const NcclLibrary* nccl_library();

}  // namespace tenon::cuda
