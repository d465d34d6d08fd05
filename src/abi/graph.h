#pragma once

#include <cstdint>
#include <span>

#include "ggml.h"

/// A graph and all that it points to, but for its tensors, is one object in a context's pool.
/// The fields lie where ggml has them, because plug-ins and some clients read them.
struct ggml_cgraph {
    /// The capacity of `nodes`, and of `leafs`.
    int size;
    int n_nodes;
    int n_leafs;
    /// In the order of computing.
    ggml_tensor** nodes;
    /// One for each slot, or null if the graph has no room for gradients.
    ggml_tensor** grads;
    ggml_tensor** grad_accs;
    ggml_tensor** leafs;
    /// One for each slot. Only plug-ins use them, and they are set only in the graphs that those are given.
    int32_t* use_counts;

    /// A hash set of the tensors that graph building has met. A slot counts only if its bit is set in `occupied`,
    /// so that a large, mostly empty graph is cheap to clear. A slice has no slots.
    size_t n_slots;
    uint64_t* occupied;
    const ggml_tensor** slots;

    /// Always 0, for sources from left to right.
    int order;
    /// Unless 0, it tells a plug-in that the graph is one that it has seen.
    uint64_t uid;
};

namespace tenon::abi {

inline std::span<ggml_tensor* const> nodes_of(const ggml_cgraph& graph) {
    return {graph.nodes, static_cast<size_t>(graph.n_nodes)};
}

inline std::span<ggml_tensor* const> leaves_of(const ggml_cgraph& graph) {
    return {graph.leafs, static_cast<size_t>(graph.n_leafs)};
}

/// Nodes `first` to `last - 1`, without leaves. It can be computed but not extended.
inline ggml_cgraph slice(const ggml_cgraph& graph, int first, int last) {
    ggml_cgraph part{};
    part.n_nodes = last - first;
    part.nodes = graph.nodes + first;
    return part;
}

/// Throws if the context has no room.
ggml_cgraph* new_graph(ggml_context* context, size_t capacity, bool with_gradients = false);

/// Appends a tensor as it is, without its sources. Throws if the graph is full.
void add_node(ggml_cgraph& graph, ggml_tensor* tensor);
void add_leaf(ggml_cgraph& graph, ggml_tensor* tensor);

/// As ggml_build_forward_expand.
void expand(ggml_cgraph& graph, ggml_tensor& root);

/// Cuts the lists.
void keep_first(ggml_cgraph& graph, int nodes, int leaves);

/// Replaces the list. Throws, leaving it as it was, if the graph has no room.
void set_nodes(ggml_cgraph& graph, std::span<ggml_tensor* const> nodes);

/// As ggml_graph_cpy.
void copy_lists(const ggml_cgraph& source, ggml_cgraph& destination);

struct Gradient {
    ggml_tensor* value = nullptr;
    ggml_tensor* accumulator = nullptr;
};

Gradient gradient_of(const ggml_cgraph& graph, const ggml_tensor& node);
/// The graph must have room for gradients.
void set_gradient(ggml_cgraph& graph, const ggml_tensor& node, Gradient gradient);

}  // namespace tenon::abi
