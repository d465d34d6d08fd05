#include "graph.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace tenon::r {

Graph::Graph(Context& context, const std::vector<Tensor*>& results) {
    std::unordered_set<const ggml_tensor*> seen;
    std::set<Context*> contexts{&context};
    const auto add = [&](ggml_tensor* tensor) {
        if (tensor == nullptr || !seen.insert(tensor).second) return;
        require(!is_lost(tensor), "the result depends on a tensor whose context has been freed or reset");
        tensors_.push_back(tensor);
        contexts.insert(&Context::of(*tensor));
    };
    for (const Tensor* result : results) add(result->get());
    for (size_t next = 0; next < tensors_.size(); ++next) std::ranges::for_each(tensors_[next]->src, add);
    const size_t count = tensors_.size();
    for (size_t next = 0; next < count; ++next) add(tensors_[next]->view_src);

    for (Context* needed : contexts) claims_.emplace_back(*needed);
    graph_ = ggml_new_graph_custom(context.get(), count, false);
    for (const Tensor* result : results) ggml_build_forward_expand(graph_, result->get());
}

Graph::Graph(Context& context, const Graph& forward) : tensors_(forward.tensors_), claims_(forward.claims_) {
    // No op's gradient takes more.
    constexpr size_t nodes_per_op = 64;
    const size_t room = nodes_per_op * tensors_.size();
    const auto lists = std::make_shared<Context>(ggml_graph_overhead_custom(room, true), true);
    claims_.emplace_back(*lists);
    claims_.emplace_back(context);
    graph_ = ggml_new_graph_custom(lists->get(), room, true);
    for (ggml_tensor* tensor : tensors_) {
        refresh(*tensor);
        context.use(*tensor);
    }
    for (ggml_tensor* node : forward.nodes()) ggml_build_forward_expand(graph_, node);
    ggml_build_backward_expand(context.get(), graph_, nullptr);

    std::unordered_set<const ggml_tensor*> seen(tensors_.begin(), tensors_.end());
    const auto add = [&](ggml_tensor* tensor) {
        if (tensor != nullptr && seen.insert(tensor).second) tensors_.push_back(tensor);
    };
    for (ggml_tensor* node : nodes()) {
        add(node);
        std::ranges::for_each(node->src, add);
    }
}

Graph::Graph(const Graph& whole, int first, int end) : tensors_(whole.tensors_), claims_(whole.claims_) {
    const auto all = whole.nodes();
    require(first >= 0 && first <= end && end <= std::ssize(all), "a graph of {} nodes has no range from {} to {}",
            all.size(), first, end);
    const auto context = std::make_shared<Context>(ggml_graph_overhead_custom(end - first, false), true);
    claims_.emplace_back(*context);
    graph_ = ggml_new_graph_custom(context->get(), end - first, false);
    for (ggml_tensor* node : all.subspan(first, end - first)) ggml_graph_add_node(graph_, node);
}

const char* Graph::problem() const {
    return std::ranges::all_of(claims_, &Claim::holds) ? nullptr : "uses a context that has been freed or reset";
}

ggml_cgraph* Graph::get() const {
    for (ggml_tensor* tensor : tensors_) refresh(*tensor);
    return graph_;
}

std::span<ggml_tensor* const> Graph::nodes() const {
    return {ggml_graph_nodes(graph_), static_cast<size_t>(ggml_graph_n_nodes(graph_))};
}

void Graph::refuse_fused_outside(ggml_backend_buffer_t buffer) const {
    for (const ggml_tensor* tensor : tensors_) {
        require(tensor->buffer == buffer || !is_fused_away(*tensor),
                "'{}' was fused with the next op when its graph was allocated, and has no memory. Compute that graph.",
                +tensor->name);
    }
}

void Graph::refuse_fused_inputs() const {
    const std::unordered_set<const ggml_tensor*> own(nodes().begin(), nodes().end());
    ggml_backend_buffer_t planned = nullptr;
    bool makes_them_all = true;
    for (const ggml_tensor* tensor : tensors_) {
        if (!is_fused_away(*tensor)) continue;
        planned = tensor->buffer;
        makes_them_all &= own.contains(tensor);
    }
    refuse_fused_outside(makes_them_all ? planned : nullptr);
}

}  // namespace tenon::r
