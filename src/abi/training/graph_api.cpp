// The C functions that give a graph its backward pass.

#include <vector>

#include "abi/boundary.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "abi/training/backward.h"
#include "abi/training/storage.h"
#include "tenon.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

bool is_loss(const ggml_tensor& node) {
    return (node.flags & GGML_TENSOR_FLAG_LOSS) != 0;
}

}  // namespace

void ggml_build_backward_expand(ggml_context* ctx, ggml_cgraph* cgraph, ggml_tensor** grad_accs) {
    guard([&] {
        ggml_cgraph& graph = deref(cgraph, "the graph");
        const Rollback rollback(ctx);
        std::vector<ggml_tensor*> accumulators(graph.n_nodes);
        if (grad_accs != nullptr) accumulators.assign(grad_accs, grad_accs + graph.n_nodes);
        std::vector<Seed> seeds;
        for (int i = 0; i < graph.n_nodes; ++i) {
            ggml_tensor& node = *graph.nodes[i];
            if (!is_loss(node)) continue;
            if (accumulators[i] == nullptr) accumulators[i] = new_tensor(ctx, {Type::f32, layout_of(node).shape});
            seeds.push_back({&node, accumulators[i]});
        }
        require(!seeds.empty(), "the graph has no loss. Mark one with ggml_set_loss.");
        build_backward(ctx, graph, seeds, accumulators);
        for (const ggml_tensor* node : nodes_of(graph)) {
            ggml_tensor* const gradient = gradient_of(graph, *node).value;
            if (gradient != nullptr && is_parameter(*node)) gradient->flags |= GGML_TENSOR_FLAG_OUTPUT;
        }
    });
}

void ggml_graph_reset(ggml_cgraph* cgraph) {
    if (cgraph == nullptr) return;
    guard([&] {
        require(cgraph->grads != nullptr, "ggml_graph_reset: the graph has no gradients");
        for (const ggml_tensor* node : nodes_of(*cgraph)) {
            if (op_of(*node) == GGML_OP_OPT_STEP_ADAMW) {
                ggml_set_zero(node->src[2]);
                ggml_set_zero(node->src[3]);
            }
            ggml_tensor* const accumulator = gradient_of(*cgraph, *node).accumulator;
            if (accumulator == nullptr) continue;
            if (is_loss(*node)) {
                const std::vector<float> ones(ggml_nelements(accumulator), 1);
                write_tensor(*accumulator, ones.data(), 0, bytes_of(*accumulator));
            } else {
                ggml_set_zero(accumulator);
            }
        }
    });
}

ggml_tensor* ggml_graph_get_grad(const ggml_cgraph* cgraph, const ggml_tensor* node) {
    return guard([&] { return gradient_of(deref(cgraph, "the graph"), deref(node, "the node")).value; });
}

ggml_tensor* ggml_graph_get_grad_acc(const ggml_cgraph* cgraph, const ggml_tensor* node) {
    return guard([&] { return gradient_of(deref(cgraph, "the graph"), deref(node, "the node")).accumulator; });
}

bool tenon_build_backward_from(ggml_context* ctx, ggml_cgraph* graph, ggml_tensor* result, ggml_tensor* gradient) {
    return guard_reporting(false, [&] {
        const Seed seed{&deref(result, "the result"), &deref(gradient, "the gradient")};
        build_backward(ctx, deref(graph, "the graph"), {&seed, 1});
        return true;
    });
}

bool tenon_graph_recompute(ggml_context* ctx, ggml_cgraph* graph, int n_forward, size_t bytes) {
    return guard_reporting(false, [&] {
        require(n_forward >= 0 && n_forward <= deref(graph, "the graph").n_nodes, "the graph has no node {}",
                n_forward);
        recompute_activations(ctx, *graph, n_forward, static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX)));
        return true;
    });
}

bool tenon_graph_add_updates(ggml_cgraph* graph, ggml_tensor** updates, int n_updates) {
    return guard_reporting(false, [&] {
        require(n_updates >= 0, "there cannot be {} updates", n_updates);
        add_updates(deref(graph, "the graph"), {&deref(updates, "the list of updates"), updates + n_updates});
        return true;
    });
}
