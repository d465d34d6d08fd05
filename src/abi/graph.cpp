#include "abi/graph.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <new>
#include <vector>

#include "abi/boundary.h"
#include "abi/release.h"
#include "abi/tensor.h"
#include "base/arithmetic.h"

namespace tenon::abi {
namespace {

/// Enough for a full list of nodes and a full list of leaves, which few graphs come near.
size_t slots_for(size_t capacity) {
    return 2 * std::max<size_t>(capacity, 1);
}

size_t words_for(size_t slots) {
    return divide_up(slots, 64);
}

size_t graph_bytes(size_t capacity, bool with_gradients) {
    require(capacity <= INT_MAX / 2, "a graph cannot hold {} nodes", Grouped{capacity});
    const size_t slots = slots_for(capacity);
    return sizeof(ggml_cgraph) + words_for(slots) * sizeof(uint64_t) +
           (2 * capacity + (with_gradients ? 3 : 1) * slots) * sizeof(void*) + slots * sizeof(int32_t);
}

[[noreturn]] void fail_full(const ggml_cgraph& graph) {
    fail(
        "the graph is full: it has room for {} nodes and as many leaves. Make a larger one with ggml_new_graph_custom.",
        graph.size);
}

bool is_occupied(const ggml_cgraph& graph, size_t slot) {
    return (graph.occupied[slot / 64] >> slot % 64 & 1) != 0;
}

/// The slot that has the tensor, or else the free one that it would take. `n_slots` if there is neither.
size_t slot_for(const ggml_cgraph& graph, const ggml_tensor* tensor) {
    // Fibonacci hashing spreads evenly spaced addresses, and the second product scales it without a division.
    const uint64_t hash = reinterpret_cast<uintptr_t>(tensor) * 0x9e3779b97f4a7c15ULL >> 32;
    size_t slot = hash * graph.n_slots >> 32;
    for (size_t probes = 0; probes < graph.n_slots; ++probes) {
        if (!is_occupied(graph, slot) || graph.slots[slot] == tensor) return slot;
        if (++slot == graph.n_slots) slot = 0;
    }
    return graph.n_slots;
}

/// Adds the tensor to the set of those met; false if it was there already.
bool meet(ggml_cgraph& graph, const ggml_tensor* tensor) {
    const size_t slot = slot_for(graph, tensor);
    if (slot == graph.n_slots) fail_full(graph);
    if (is_occupied(graph, slot)) return false;
    graph.occupied[slot / 64] |= uint64_t{1} << slot % 64;
    graph.slots[slot] = tensor;
    if (graph.grads != nullptr) graph.grads[slot] = graph.grad_accs[slot] = nullptr;
    return true;
}

/// Sets the lengths of the lists and makes the set agree with them. The nodes get the gradients that `source` has.
void index_lists(ggml_cgraph& graph, int nodes, int leaves, const ggml_cgraph& source) {
    graph.n_nodes = nodes;
    graph.n_leafs = leaves;
    std::vector<Gradient> gradients(graph.grads != nullptr ? nodes : 0);
    for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = gradient_of(source, *graph.nodes[i]);
    std::fill_n(graph.occupied, words_for(graph.n_slots), 0);
    for (const ggml_tensor* node : nodes_of(graph)) meet(graph, node);
    for (const ggml_tensor* leaf : leaves_of(graph)) meet(graph, leaf);
    for (size_t i = 0; i < gradients.size(); ++i) set_gradient(graph, *graph.nodes[i], gradients[i]);
}

void name_if_nameless(ggml_tensor& tensor, std::string_view stem, int number) {
    if (tensor.name[0] != '\0') return;
    char digits[16];
    set_name(tensor, stem, {digits, std::to_chars(digits, std::end(digits), number).ptr});
}

void append(ggml_cgraph& graph, ggml_tensor& tensor) {
    if (tensor.op == GGML_OP_NONE && (tensor.flags & GGML_TENSOR_FLAG_PARAM) == 0) {
        add_leaf(graph, &tensor);
        name_if_nameless(tensor, "leaf_", graph.n_leafs - 1);
    } else {
        add_node(graph, &tensor);
        name_if_nameless(tensor, "node_", graph.n_nodes - 1);
    }
}

/// Appends `root` and its missing ancestors in post-order. With `compute`, also flags them, and those ancestors
/// that an earlier call appended unflagged.
void add_with_ancestors(ggml_cgraph& graph, ggml_tensor& root, bool compute) {
    struct Visit {
        ggml_tensor* tensor;
        int next_source;
        bool is_new;
    };
    std::vector<Visit> path;
    path.reserve(64);
    const auto enter = [&](ggml_tensor& tensor) {
        const bool needs_flag = compute && tensor.op != GGML_OP_NONE && (tensor.flags & GGML_TENSOR_FLAG_COMPUTE) == 0;
        const bool is_new = meet(graph, &tensor);
        if (needs_flag) tensor.flags |= GGML_TENSOR_FLAG_COMPUTE;
        if (is_new || needs_flag) path.push_back({&tensor, 0, is_new});
    };

    enter(root);
    while (!path.empty()) {
        Visit& visit = path.back();
        ggml_tensor* source = nullptr;
        while (source == nullptr && visit.next_source < GGML_MAX_SRC) source = visit.tensor->src[visit.next_source++];
        if (source != nullptr) {
            enter(*source);
            continue;
        }
        if (visit.is_new) append(graph, *visit.tensor);
        path.pop_back();
    }
}

/// Only the `chosen` root, if there is one, is to be computed. On failure the graph's lists are as they were.
void expand_all(ggml_cgraph& graph, std::span<ggml_tensor* const> roots, int chosen) {
    const int nodes = graph.n_nodes;
    const int leaves = graph.n_leafs;
    try {
        for (int i = 0; i < std::ssize(roots); ++i)
            add_with_ancestors(graph, deref(roots[i], "the graph's result"), i == chosen);
    } catch (const std::exception&) {
        if (graph.n_slots != 0) keep_first(graph, nodes, leaves);
        throw;
    }
}

}  // namespace

void copy_lists(const ggml_cgraph& source, ggml_cgraph& destination) {
    require(std::max(source.n_nodes, source.n_leafs) <= destination.size,
            "a graph with room for {} nodes cannot take {} nodes and {} leaves", destination.size, source.n_nodes,
            source.n_leafs);
    if (&source == &destination) return;
    std::ranges::copy(nodes_of(source), destination.nodes);
    std::ranges::copy(leaves_of(source), destination.leafs);
    index_lists(destination, source.n_nodes, source.n_leafs, source);
}

void expand(ggml_cgraph& graph, ggml_tensor& root) {
    expand_all(graph, std::array{&root}, 0);
}

void keep_first(ggml_cgraph& graph, int nodes, int leaves) {
    index_lists(graph, nodes, leaves, graph);
}

void set_nodes(ggml_cgraph& graph, std::span<ggml_tensor* const> nodes) {
    if (std::ssize(nodes) > graph.size) fail_full(graph);
    std::ranges::copy(nodes, graph.nodes);
    keep_first(graph, static_cast<int>(nodes.size()), graph.n_leafs);
}

Gradient gradient_of(const ggml_cgraph& graph, const ggml_tensor& node) {
    const size_t slot = slot_for(graph, &node);
    if (graph.grads == nullptr || slot == graph.n_slots || !is_occupied(graph, slot)) return {};
    return {graph.grads[slot], graph.grad_accs[slot]};
}

void set_gradient(ggml_cgraph& graph, const ggml_tensor& node, Gradient gradient) {
    meet(graph, &node);
    const size_t slot = slot_for(graph, &node);
    graph.grads[slot] = gradient.value;
    graph.grad_accs[slot] = gradient.accumulator;
}

ggml_cgraph* new_graph(ggml_context* context, size_t capacity, bool with_gradients) {
    auto* const graph =
        new (allocate_object(context, GGML_OBJECT_TYPE_GRAPH, graph_bytes(capacity, with_gradients))) ggml_cgraph{};
    graph->size = static_cast<int>(capacity);
    graph->n_slots = slots_for(capacity);
    graph->occupied = reinterpret_cast<uint64_t*>(graph + 1);
    graph->nodes = reinterpret_cast<ggml_tensor**>(graph->occupied + words_for(graph->n_slots));
    graph->leafs = graph->nodes + capacity;
    graph->slots = const_cast<const ggml_tensor**>(graph->leafs + capacity);
    graph->use_counts = reinterpret_cast<int32_t*>(graph->slots + graph->n_slots);
    if (with_gradients) {
        graph->grads = reinterpret_cast<ggml_tensor**>(graph->use_counts + graph->n_slots);
        graph->grad_accs = graph->grads + graph->n_slots;
    }
    keep_first(*graph, 0, 0);
    return graph;
}

void add_node(ggml_cgraph& graph, ggml_tensor* tensor) {
    if (graph.n_nodes >= graph.size) fail_full(graph);
    graph.nodes[graph.n_nodes++] = tensor;
}

void add_leaf(ggml_cgraph& graph, ggml_tensor* tensor) {
    if (graph.n_leafs >= graph.size) fail_full(graph);
    graph.leafs[graph.n_leafs++] = tensor;
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

size_t ggml_graph_overhead_custom(size_t size, bool grads) {
    return guard([&] { return sizeof(ggml_object) + round_up(graph_bytes(size, grads), GGML_MEM_ALIGN); });
}

size_t ggml_graph_overhead() {
    return ggml_graph_overhead_custom(GGML_DEFAULT_GRAPH_SIZE, false);
}

ggml_cgraph* ggml_new_graph_custom(ggml_context* ctx, size_t size, bool grads) {
    return guard([&] { return new_graph(ctx, size, grads); });
}

ggml_cgraph* ggml_new_graph(ggml_context* ctx) {
    return ggml_new_graph_custom(ctx, GGML_DEFAULT_GRAPH_SIZE, false);
}

void ggml_build_forward_expand(ggml_cgraph* cgraph, ggml_tensor* tensor) {
    guard([&] { expand_all(deref(cgraph, "the graph"), {&tensor, 1}, 0); });
}

void ggml_build_forward_order(ggml_cgraph* cgraph, ggml_tensor* tensor) {
    guard([&] { expand_all(deref(cgraph, "the graph"), {&tensor, 1}, -1); });
}

ggml_tensor* ggml_build_forward_select(ggml_cgraph* cgraph, ggml_tensor** tensors, int n_tensors, int idx) {
    return guard([&] {
        require(idx >= 0 && idx < n_tensors, "ggml_build_forward_select: no tensor {} among {}", idx, n_tensors);
        expand_all(deref(cgraph, "the graph"), {&deref(tensors, "the list of tensors"), tensors + n_tensors}, idx);
        return tensors[idx];
    });
}

void ggml_graph_add_node(ggml_cgraph* cgraph, ggml_tensor* tensor) {
    guard([&] {
        add_node(deref(cgraph, "the graph"), &deref(tensor, "the node"));
        if (!client_has(releases::compute_flag)) tensor->flags |= GGML_TENSOR_FLAG_COMPUTE;
    });
}

void ggml_graph_clear(ggml_cgraph* cgraph) {
    guard([&] { keep_first(deref(cgraph, "the graph"), 0, 0); });
}

void ggml_graph_cpy(ggml_cgraph* src, ggml_cgraph* dst) {
    guard([&] { copy_lists(deref(src, "the source graph"), deref(dst, "the destination graph")); });
}

ggml_cgraph* ggml_graph_dup(ggml_context* ctx, ggml_cgraph* cgraph, bool force_grads) {
    return guard([&] {
        const ggml_cgraph& source = deref(cgraph, "the graph");
        ggml_cgraph* const copy =
            new_graph(ctx, std::max(source.size, source.n_nodes), force_grads || source.grads != nullptr);
        copy_lists(source, *copy);
        return copy;
    });
}

int ggml_graph_size(ggml_cgraph* cgraph) {
    return guard([&] { return deref(cgraph, "the graph").size; });
}

int ggml_graph_n_nodes(ggml_cgraph* cgraph) {
    return guard([&] { return deref(cgraph, "the graph").n_nodes; });
}

ggml_tensor** ggml_graph_nodes(ggml_cgraph* cgraph) {
    return guard([&] { return deref(cgraph, "the graph").nodes; });
}

ggml_tensor* ggml_graph_node(ggml_cgraph* cgraph, int i) {
    return guard([&] {
        const int count = deref(cgraph, "the graph").n_nodes;
        require(i >= -count && i < count, "ggml_graph_node: no node {} in a graph of {}", i, count);
        return cgraph->nodes[i < 0 ? i + count : i];
    });
}

ggml_tensor* ggml_graph_get_tensor(const ggml_cgraph* cgraph, const char* name) {
    return guard([&]() -> ggml_tensor* {
        const ggml_cgraph& graph = deref(cgraph, "the graph");
        const std::string_view wanted = &deref(name, "the name");
        for (const auto list : {leaves_of(graph), nodes_of(graph)}) {
            for (ggml_tensor* tensor : list) {
                if (name_of(*tensor) == wanted) return tensor;
            }
        }
        return nullptr;
    });
}
