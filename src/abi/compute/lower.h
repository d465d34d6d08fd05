#pragma once

#include <vector>

#include "abi/compute/tensor_index.h"
#include "compile/compile.h"
#include "ggml.h"

namespace tenon::abi {

class Arenas;

/// A graph as a Program, with the way back to the client's tensors.
struct LoweredGraph {
    ir::Program program;
    /// The client's tensor for each of the Program's; the compiler adds further ones after these.
    TensorIndex tensors;
    /// For each buffer that lowering made: the tensor that owns it, or null for the client's memory.
    std::vector<ggml_tensor*> owners = {};
    /// For each buffer. Those of planned buffers are null until Arenas bind them.
    std::vector<std::byte*> addresses = {};
    /// For each buffer, up to the last of the client's: its kind of memory, or null for the plan's.
    std::vector<const device::MemoryKind*> homes = {};
    /// How many of the graph's nodes became ops.
    int64_t node_ops = 0;

    compile::Origins origins = {};
    /// In a Program that spans kinds of memory, these describe the compiler's tensors, and are in `tensors` too.
    std::vector<ggml_tensor> added = {};

    bool is_added(const ggml_tensor& tensor) const {
        return tensors.find(&tensor) >= tensors.size() - std::ssize(added);
    }
};

/// Whether a node is an op that will run: no view, and no branch that ggml_build_forward_select left dead.
bool runs(const ggml_tensor& node);

/// The buffer that a tensor lies in, which a view may know only through its source. May be null.
inline const ggml_backend_buffer* buffer_of(const ggml_tensor& tensor) {
    return tensor.buffer == nullptr && tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
}

/// Makes a planned buffer last until the run has ended.
void keep_for_client(ir::Buffer& buffer);

/// Makes an op of each node that `runs`, in order. Tensors without memory get a planned buffer, as do those that an
/// earlier plan put in `arenas`. All others lie in one external buffer for each kind of memory, so that offsets show
/// how they overlap.
LoweredGraph lower(const ggml_cgraph& graph, const Arenas* arenas);

}  // namespace tenon::abi
