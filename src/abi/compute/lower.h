#pragma once

#include <vector>

#include "abi/compute/tensor_index.h"
#include "ggml.h"
#include "ir/program.h"

namespace tenon::abi {

/// A graph as a Program, with the way back to the client's tensors.
struct LoweredGraph {
    ir::Program program;
    /// The client's tensor for each of the Program's; the compiler adds further ones after these.
    TensorIndex tensors;
    /// For each buffer that lowering made: the tensor that owns it, or null for the client's memory.
    std::vector<ggml_tensor*> owners;
    /// For each buffer. Those of planned buffers are null until an Arena binds them.
    std::vector<std::byte*> addresses;
};

/// Whether a node is an op that will run: no view, and no branch that ggml_build_forward_select left dead.
bool runs(const ggml_tensor& node);

/// The buffer that a tensor lies in, which a view may know only through its source. May be null.
inline const ggml_backend_buffer* buffer_of(const ggml_tensor& tensor) {
    return tensor.buffer == nullptr && tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
}

/// Makes an op of each node that `runs`, in order. Tensors without memory get a planned buffer, as do those that an
/// earlier plan put in `arena`. All others lie in one external buffer, so that offsets show how they overlap.
LoweredGraph lower(const ggml_cgraph& graph, const ggml_backend_buffer* arena);

}  // namespace tenon::abi
