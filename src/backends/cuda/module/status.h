#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace tenon::cuda {

/// Throws unless the call succeeded. `action` completes "cannot ...".
void check(cudaError_t status, const char* action);

/// Also makes the runtime forget a failure, which cuBLAS might otherwise take for its own.
bool succeeded(cudaError_t status);

template <auto destroy>
struct Destroyer {
    /// Failure is ignored: at exit, the runtime may be gone before the client's destructors run.
    template <class T>
    void operator()(T* handle) const {
        destroy(handle);
    }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

}  // namespace tenon::cuda
