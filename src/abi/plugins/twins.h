#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "abi/graph.h"
#include "abi/tensor.h"
#include "device/view.h"

/// Whether ggml's allocator lets the op's result lie on an input. In no public header.
extern "C" __attribute__((visibility("default"))) bool ggml_op_can_inplace(ggml_op op);

// From a Program back to ggml's tensors. A twin stands for one of the Program's tensors. It is not the client's own,
// because a loaded Program outlives the client's graph, and because a mirror is in no graph of the client's.
namespace tenon::abi::plugins {

class PluginMemory;

/// A leaf without memory.
LooseTensor twin_of(const ir::Layout& layout);

/// An op and its sources, without memory, to ask a plug-in about.
struct LoneNode {
    LoneNode(const ir::Program& program, const ir::Op& op);
    LoneNode(const LoneNode&) = delete;

    LooseTensor node;
    std::array<LooseTensor, ir::max_inputs> sources;
};

/// A segment as a ggml graph. The views between its ops stand where the client had them, and each node has its count of
/// uses in the client's whole graph, since a plug-in finds what it can fuse by those.
class TwinGraph {
public:
    /// `in_host_memory` says whether the device works in the host's memory, and not in a plug-in's.
    TwinGraph(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
              bool in_host_memory);
    TwinGraph(const TwinGraph&) = delete;

    ggml_cgraph& graph() { return graph_; }
    std::span<PluginMemory* const> memories() const { return memories_; }

private:
    class Builder;

    /// The map's elements stay where they are.
    std::unordered_map<ir::TensorId, LooseTensor> twins_;
    std::vector<PluginMemory*> memories_;
    std::vector<ggml_tensor*> nodes_;
    std::vector<const ggml_tensor*> slots_;
    std::vector<uint64_t> occupied_;
    std::vector<int32_t> use_counts_;
    ggml_cgraph graph_{};
};

/// How many nodes use this one, as far as the graph knows.
int32_t use_count(const ggml_cgraph& graph, const ggml_tensor& node);

}  // namespace tenon::abi::plugins
