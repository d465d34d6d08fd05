// Copying a graph to another back end, and comparing the two.

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "abi/boundary.h"
#include "abi/graph.h"
#include "abi/handles.h"
#include "abi/ops/lower_op.h"
#include "abi/release.h"
#include "abi/tensor.h"
#include "ggml-cpp.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

struct GraphCopy {
    std::unique_ptr<ggml_backend_buffer> buffer;
    ggml_context_ptr owners;
    ggml_context_ptr views;
    /// In `owners`.
    ggml_cgraph* graph = nullptr;
};

using Twins = std::unordered_map<const ggml_tensor*, ggml_tensor*>;

/// The graph's tensors and all that they refer to, each entered in `twins`.
std::vector<const ggml_tensor*> gather(const ggml_cgraph& graph, Twins& twins) {
    std::vector<const ggml_tensor*> found;
    const auto add = [&](const ggml_tensor* tensor) {
        if (tensor != nullptr && twins.emplace(tensor, nullptr).second) found.push_back(tensor);
    };
    std::ranges::for_each(leaves_of(graph), add);
    std::ranges::for_each(nodes_of(graph), add);
    for (size_t next = 0; next != found.size();) {
        const ggml_tensor& tensor = *found[next++];
        add(tensor.view_src);
        std::ranges::for_each(tensor.src, add);
    }
    return found;
}

GraphCopy copy_graph(const ggml_backend& backend, const ggml_cgraph& graph) {
    Twins twins;
    const std::vector<const ggml_tensor*> originals = gather(graph, twins);
    const auto twin_of = [&](const ggml_tensor* tensor) { return tensor != nullptr ? twins.at(tensor) : nullptr; };

    const size_t capacity = std::max({graph.size, graph.n_nodes, graph.n_leafs});
    const size_t tensor_bytes = originals.size() * ggml_tensor_overhead();
    GraphCopy copy;
    copy.owners = new_context(tensor_bytes + ggml_graph_overhead_custom(capacity, false));
    copy.views = new_context(tensor_bytes);
    for (const ggml_tensor* original : originals) {
        const ggml_context_ptr& context = original->view_src != nullptr ? copy.views : copy.owners;
        twins[original] = new_twin(context.get(), *original);
    }
    for (const ggml_tensor* original : originals) {
        ggml_tensor& twin = *twin_of(original);
        twin.buffer = nullptr;
        twin.data = nullptr;
        twin.view_src = twin_of(twin.view_src);
        std::ranges::transform(twin.src, twin.src, twin_of);
    }

    copy.buffer = allocate_tensors(*copy.owners, backend.device->buft);
    if (!copy.buffer) copy.buffer = allocate_buffer(backend.device->buft, 0);
    for (const ggml_tensor* original : originals) {
        ggml_tensor& twin = *twin_of(original);
        if (twin.view_src == nullptr) {
            copy_tensor(*original, twin);
        } else if (twin.view_src->data != nullptr) {
            place_view(twin);
        }
    }

    copy.graph = new_graph(copy.owners.get(), capacity);
    for (const ggml_tensor* leaf : leaves_of(graph)) add_leaf(*copy.graph, twin_of(leaf));
    for (const ggml_tensor* node : nodes_of(graph)) add_node(*copy.graph, twin_of(node));
    return copy;
}

bool only_describes_memory(const ggml_tensor& node) {
    return node.op != GGML_OP_NONE && !computes(node);
}

bool compute(ggml_backend_t backend, const ggml_cgraph& graph, int first, int last) {
    ggml_cgraph part = slice(graph, first, last);
    return ggml_backend_graph_compute(backend, &part) == GGML_STATUS_SUCCESS;
}

}  // namespace

struct ggml_backend_graph_copy ggml_backend_graph_copy(ggml_backend_t backend, ggml_cgraph* graph) {
    using Result = struct ggml_backend_graph_copy;
    return guard_reporting(Result{}, [&] {
        GraphCopy copy = copy_graph(deref(backend, "the back end"), deref(graph, "the graph"));
        return Result{copy.buffer.release(), copy.owners.release(), copy.views.release(), copy.graph};
    });
}

void ggml_backend_graph_copy_free(struct ggml_backend_graph_copy copy) {
    ggml_free(copy.ctx_unallocated);
    ggml_free(copy.ctx_allocated);
    ggml_backend_buffer_free(copy.buffer);
}

bool ggml_backend_compare_graph_backend(ggml_backend_t backend1, ggml_backend_t backend2, ggml_cgraph* graph,
                                        ggml_backend_eval_callback callback, void* user_data,
                                        const ggml_tensor* const* test_nodes, size_t num_test_nodes) {
    return guard_reporting(false, [&] {
        require_client_has(releases::lists_test_nodes, "ggml_backend_compare_graph_backend");
        if (callback == nullptr) fail_null("the callback");
        const GraphCopy copy = copy_graph(deref(backend2, "the second back end"), deref(graph, "the graph"));
        const auto run = [&](int first, int last) {
            return compute(backend1, *graph, first, last) && compute(backend2, *copy.graph, first, last);
        };
        const auto show = [&](int i) { return callback(i, graph->nodes[i], copy.graph->nodes[i], user_data); };

        if (num_test_nodes == 0) {
            for (int i = 0; i < graph->n_nodes; ++i) {
                if (!run(i, i + 1)) return false;
                if (!only_describes_memory(*graph->nodes[i]) && !show(i)) break;
            }
            return true;
        }

        const std::span chosen(&deref(test_nodes, "the list of test nodes"), num_test_nodes);
        const auto is_chosen = [&](const ggml_tensor* node) { return std::ranges::count(chosen, node) != 0; };
        require(std::ranges::any_of(nodes_of(*graph), is_chosen), "none of the test nodes is in the graph");
        if (!run(0, graph->n_nodes)) return false;
        for (int i = 0; i < graph->n_nodes; ++i) {
            if (is_chosen(graph->nodes[i]) && !show(i)) break;
        }
        return true;
    });
}
