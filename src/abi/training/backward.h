#pragma once

#include <span>

#include "ggml.h"

namespace tenon::abi {

struct Seed {
    ggml_tensor* result;
    /// Of the loss, with respect to `result`.
    ggml_tensor* gradient;
};

/// Appends the nodes that give the gradients of the graph's parameters, and records each node's gradient in the graph.
/// `accumulators` is empty or has an entry for each node. If it throws, the graph and the context are as they were.
void build_backward(ggml_context* context, ggml_cgraph& graph, std::span<const Seed> seeds,
                    std::span<ggml_tensor* const> accumulators = {});

/// As tenon_graph_recompute.
void recompute_activations(ggml_context* context, ggml_cgraph& graph, int forward_nodes, int64_t budget);

/// As tenon_graph_add_updates.
void add_updates(ggml_cgraph& graph, std::span<ggml_tensor* const> updates);

inline bool is_parameter(const ggml_tensor& tensor) {
    return (tensor.flags & GGML_TENSOR_FLAG_PARAM) != 0;
}

}  // namespace tenon::abi
