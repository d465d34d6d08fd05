#include "abi/compute/allocations.h"

#include <algorithm>

#include "abi/compute/arena.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

/// What the tensor's own fields tell.
Allocation as_found(const ggml_tensor& tensor) {
    const ggml_tensor& source = *owner_of(&tensor);
    Allocation row{&tensor};
    if (source.data == nullptr) return row;
    if (is_elided(source)) return {&tensor, "fused"};
    row.storage = planned_arena(source) != nullptr ? "transient" : "client";
    row.buffer = source.buffer;
    if (row.buffer != nullptr) {
        row.offset = static_cast<const std::byte*>(source.data) - row.buffer->memory->base() +
                     static_cast<int64_t>(tensor.view_offs);
    }
    return row;
}

/// A graph lists parameters among its nodes, but no step makes them.
class ListedGraph {
public:
    ListedGraph(std::span<ggml_tensor* const> leaves, std::span<ggml_tensor* const> nodes)
        : leaves_(leaves.begin(), leaves.end()) {
        for (ggml_tensor* node : nodes)
            ((node->flags & GGML_TENSOR_FLAG_PARAM) != 0 && node->op == GGML_OP_NONE ? leaves_ : nodes_)
                .push_back(node);
    }

    ggml_cgraph get() {
        ggml_cgraph graph{};
        graph.n_leafs = static_cast<int>(leaves_.size());
        graph.leafs = leaves_.data();
        graph.n_nodes = static_cast<int>(nodes_.size());
        graph.nodes = nodes_.data();
        return graph;
    }

private:
    std::vector<ggml_tensor*> leaves_;
    std::vector<ggml_tensor*> nodes_;
};

std::vector<Allocation> all_as_found(const ggml_cgraph& graph) {
    std::vector<Allocation> rows;
    for (const auto& list : {leaves_of(graph), nodes_of(graph)}) {
        for (const ggml_tensor* tensor : list) rows.push_back(as_found(*tensor));
    }
    return rows;
}

/// Gives each row the time from the first to the last node that touches its source.
void add_accesses(const ggml_cgraph& graph, std::span<Allocation> rows) {
    TensorIndex sources;
    std::vector<Allocation::Span> accesses;
    for (int now = 0; now < graph.n_nodes; ++now) {
        const auto touch = [&](const ggml_tensor* tensor) {
            if (tensor == nullptr) return;
            auto* const source = const_cast<ggml_tensor*>(owner_of(tensor));
            if (sources.find(source) == ir::none) {
                sources.add(source);
                accesses.push_back({now, now});
            }
            accesses[sources.find(source)].last = now;
        };
        touch(graph.nodes[now]);
        std::ranges::for_each(graph.nodes[now]->src, touch);
    }
    for (Allocation& row : rows) {
        if (const ir::TensorId id = sources.find(owner_of(row.tensor)); id != ir::none) row.use = accesses[id];
    }
}

/// For the first op of each step, and for the end of the run: the index of a node at which that happens. Fusion moves
/// ops, so it is the earliest of the step's nodes that keeps the steps in order.
std::vector<int64_t> find_times(const ggml_cgraph& graph, const PlannedGraph& plan) {
    const ir::Program& program = plan.program();
    std::vector<int64_t> node_of(program.tensors.size(), graph.n_nodes);
    for (int index = 0; index < graph.n_nodes; ++index) node_of[plan.tensors.find(graph.nodes[index])] = index;
    std::vector<int64_t> times(program.ops.size() + 1, graph.n_nodes);
    int64_t previous = -1;
    for (size_t first = 0; first < program.ops.size(); first += program.ops[first].step_size) {
        for (const ir::Op& op : program.step_at(first)) {
            if (node_of[op.output] > previous) times[first] = std::min(times[first], node_of[op.output]);
        }
        if (!program.ops[first].operation.is<ir::Moment>()) previous = times[first];
    }
    // A moment is updated as part of the node that follows it.
    for (auto index = std::ssize(program.ops) - 1; index >= 0; --index) {
        if (program.ops[index].operation.is<ir::Moment>()) times[index] = times[index + 1];
    }
    return times;
}

const char* name_of(ir::Storage storage) {
    if (storage == ir::Storage::transient) return "transient";
    return storage == ir::Storage::output ? "output" : "input";
}

/// Whether the plan is for this graph, and not for another that shares some tensors with it.
bool describes(const PlannedGraph& plan, const ggml_cgraph& graph) {
    const auto is_known = [&](const ggml_tensor* tensor) { return plan.tensors.find(tensor) != ir::none; };
    const auto count = std::ranges::count_if(nodes_of(graph), [](const ggml_tensor* node) { return runs(*node); });
    return count == plan.node_ops && std::ranges::all_of(leaves_of(graph), is_known) &&
           std::ranges::all_of(nodes_of(graph), is_known);
}

}  // namespace

std::vector<Allocation> list_allocations(const ggml_cgraph& scheduled, const PlannedGraph& plan, const Arenas& arenas) {
    ListedGraph listed = plan.added.empty() ? ListedGraph(leaves_of(scheduled), nodes_of(scheduled))
                                            : ListedGraph(leaves_of(scheduled), nodes_with_copies(scheduled, plan));
    const ggml_cgraph graph = listed.get();
    std::vector<Allocation> rows = all_as_found(graph);
    add_accesses(graph, rows);
    const ir::Program& program = plan.program();
    const std::vector<compile::Lifetime> lifetimes = compile::find_lifetimes(program);
    const std::vector<int64_t> times = find_times(graph, plan);
    for (Allocation& row : rows) {
        const ir::Tensor& tensor = program.tensors[plan.tensors.find(row.tensor)];
        const ir::Buffer& buffer = program.buffers[tensor.buffer];
        if (buffer.storage == ir::Storage::elided) row = {row.tensor, "fused"};
        if (!buffer.planned()) continue;
        const auto [first, last] = lifetimes[tensor.buffer];
        const Allocation::Span use{buffer.filled_by_client() ? 0 : times[first], times[last]};
        row = {row.tensor, name_of(buffer.storage), arenas.buffer(buffer.arena), buffer.offset + tensor.offset, use};
    }
    for (size_t index = 0; index < program.ops.size(); ++index) {
        if (program.ops[index].scratch == ir::none || times[index] == graph.n_nodes) continue;
        const ir::Buffer& scratch = program.buffers[program.tensors[program.ops[index].scratch].buffer];
        rows[graph.n_leafs + times[index]].scratch = {scratch.offset, scratch.size};
    }
    return rows;
}

std::vector<Allocation> list_allocations(const ggml_cgraph& graph) {
    for (const ggml_tensor* node : nodes_of(graph)) {
        const ggml_backend_buffer* arena = planned_arena(*node);
        if (arena == nullptr || arena->arenas == nullptr) continue;
        const PlannedGraph* const plan = arena->arenas->tenant();
        if (plan != nullptr && describes(*plan, graph)) return list_allocations(graph, *plan, *arena->arenas);
        break;
    }
    ListedGraph listed(leaves_of(graph), nodes_of(graph));
    std::vector<Allocation> rows = all_as_found(listed.get());
    add_accesses(listed.get(), rows);
    return rows;
}

}  // namespace tenon::abi
