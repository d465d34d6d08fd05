#pragma once

#include <vector>

#include "abi/compute/tensor_index.h"
#include "ggml.h"
#include "runtime/compile.h"

namespace tenon::abi {

class Arenas;

/// The way back from a Program to the client's graph.
struct ClientTensors {
    /// The client's tensor for each of the Program's.
    TensorIndex tensors;
    /// For each buffer: the tensor that owns it, or null for memory that the client has given its tensors.
    std::vector<ggml_tensor*> owners = {};
    /// How many of the graph's nodes became ops.
    int64_t node_ops = 0;

    /// The planned buffers that the client fills or reads.
    std::vector<ir::BufferId> exchanged = {};

    /// It refers to this.
    runtime::Naming naming() const;
};

struct LoweredGraph {
    ClientTensors client;
    runtime::BoundProgram source = {};
};

/// Whether a node is an op that will run: no view, and no branch that ggml_build_forward_select left dead.
bool runs(const ggml_tensor& node);

/// The buffer that a tensor lies in, which a view may know only through its source. May be null.
inline const ggml_backend_buffer* buffer_of(const ggml_tensor& tensor) {
    return tensor.buffer == nullptr && tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
}

/// Makes an op of each node that `runs`, in order. Tensors without memory get a planned buffer, as do those that an
/// earlier plan put in `arenas`. All others lie in external buffers.
LoweredGraph lower(const ggml_cgraph& graph, const Arenas* arenas);

}  // namespace tenon::abi
