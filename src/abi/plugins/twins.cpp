#include "abi/plugins/twins.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "abi/plugins/memory.h"
#include "base/arithmetic.h"

namespace tenon::abi::plugins {
namespace {

void make_node(ggml_tensor& twin, const ir::Node& node) {
    twin.op = static_cast<ggml_op>(node.op);
    twin.flags = node.flags;
    std::ranges::copy(node.parameters, twin.op_params);
}

bool is_occupied(const ggml_cgraph& graph, size_t slot) {
    return (graph.occupied[slot / 64] >> slot % 64 & 1) != 0;
}

/// The tensor's slot, or else a free one. Plug-ins search the table themselves, from the same first slot.
size_t slot_of(const ggml_cgraph& graph, const ggml_tensor& tensor) {
    size_t slot = reinterpret_cast<uintptr_t>(&tensor) / 16 % graph.n_slots;
    while (is_occupied(graph, slot) && graph.slots[slot] != &tensor) slot = (slot + 1) % graph.n_slots;
    return slot;
}

/// What a twin in host memory names as its buffer.
ggml_backend_buffer* host_buffer() {
    static ggml_backend_buffer* const buffer = ggml_backend_cpu_buffer_from_ptr(nullptr, 0);
    return buffer;
}

}  // namespace

LooseTensor twin_of(const ir::Layout& layout) {
    LooseTensor twin;
    twin.type = to_ggml(layout.type);
    std::ranges::copy(layout.shape, twin.ne);
    std::ranges::copy(layout.strides, twin.nb);
    return twin;
}

LoneNode::LoneNode(const ir::Program& program, const ir::Op& op) : node(twin_of(program.tensors[op.output])) {
    const ir::Node& original = program.nodes[op.node];
    make_node(node, original);
    for (int i = 0; i < ir::max_inputs; ++i) {
        if (original.sources[i] != ir::none)
            node.src[i] = &(sources[i] = twin_of(program.tensors[original.sources[i]]));
    }
}

class TwinGraph::Builder {
public:
    Builder(TwinGraph& result, const ir::Program& program, device::Addresses addresses, bool in_host_memory)
        : result_(result), program_(program), addresses_(addresses), in_host_memory_(in_host_memory) {}

    void add(std::span<const ir::Op> ops) {
        for (const ir::Op& op : ops) add_op(op);
        auto view = views_.begin();
        for (const ir::Op& op : ops) {
            for (; view != views_.end() && view->first < op.node; ++view) result_.nodes_.push_back(view->second);
            result_.nodes_.push_back(&result_.twins_.at(op.output));
        }
    }

private:
    void add_op(const ir::Op& op) {
        require(op.node != ir::none, "this graph was built before the plug-in that is to compute it was loaded");
        const ir::Node& node = program_.nodes[op.node];
        ggml_tensor& twin = *twin_for(op.output, op.output);
        make_node(twin, node);
        for (int i = 0; i < ir::max_inputs; ++i) {
            if (op.inputs[i] != ir::none) {
                twin.src[i] = twin_for(op.inputs[i], op.output);
            } else if (node.sources[i] != ir::none) {
                // The destination of a copy, which is the node itself if that has a mirror.
                twin.src[i] = op.output == op.node ? twin_for(node.sources[i], op.output) : &twin;
            }
        }
    }

    /// A tensor without elements has no address, and is given that of `neighbour`.
    ggml_tensor* twin_for(ir::TensorId id, ir::TensorId neighbour) {
        const auto [entry, is_new] = result_.twins_.try_emplace(id);
        LooseTensor& twin = entry->second;
        if (!is_new) return &twin;
        const ir::Tensor& tensor = program_.tensors[id];
        twin = twin_of(tensor);
        const ir::Node* const node = id < std::ssize(program_.nodes) ? &program_.nodes[id] : nullptr;
        const bool is_view = node != nullptr && node->viewed != ir::none && !tensor.empty() &&
                             program_.tensors[node->viewed].buffer == tensor.buffer;
        if (is_view) {
            twin.view_src = twin_for(node->viewed, neighbour);
            twin.view_offs = tensor.offset - program_.tensors[node->viewed].offset;
        }
        if (is_view && node->only_views) {
            make_node(twin, *node);
            twin.src[0] = twin_for(node->sources[0], neighbour);
            views_.emplace(id, &twin);
        }
        place(twin, device::view_of(program_, tensor.empty() ? neighbour : id, addresses_).data);
        return &twin;
    }

    void place(ggml_tensor& twin, std::byte* address) {
        if (in_host_memory_) {
            twin.buffer = host_buffer();
            twin.data = address;
            return;
        }
        PluginMemory* const memory = PluginMemory::find(address);
        if (memory == nullptr) fail("{} is not in the plug-in's memory", label(twin));
        memory->place(twin, address - memory->base());
        if (std::ranges::count(result_.memories_, memory) == 0) result_.memories_.push_back(memory);
    }

    TwinGraph& result_;
    const ir::Program& program_;
    device::Addresses addresses_;
    bool in_host_memory_;
    /// Ids are in the order of the client's nodes.
    std::map<ir::TensorId, ggml_tensor*> views_;
};

TwinGraph::TwinGraph(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                     bool in_host_memory) {
    Builder(*this, program, addresses, in_host_memory).add(ops);
    static std::atomic<uint64_t> graphs = 0;
    graph_.uid = ++graphs;
    graph_.size = graph_.n_nodes = static_cast<int>(nodes_.size());
    graph_.nodes = nodes_.data();

    graph_.n_slots = 2 * twins_.size() + 1;
    slots_.resize(graph_.n_slots);
    use_counts_.resize(graph_.n_slots);
    occupied_.resize(divide_up(graph_.n_slots, 64));
    graph_.slots = slots_.data();
    graph_.use_counts = use_counts_.data();
    graph_.occupied = occupied_.data();
    for (const auto& [id, twin] : twins_) {
        const size_t slot = slot_of(graph_, twin);
        occupied_[slot / 64] |= uint64_t{1} << slot % 64;
        slots_[slot] = &twin;
        // A mirror is used by its transfer, which the plug-in does not see.
        use_counts_[slot] = id < std::ssize(program.nodes) ? program.nodes[id].uses : INT32_MAX;
    }
}

int32_t use_count(const ggml_cgraph& graph, const ggml_tensor& node) {
    const size_t slot = slot_of(graph, node);
    return is_occupied(graph, slot) ? graph.use_counts[slot] : 0;
}

}  // namespace tenon::abi::plugins
