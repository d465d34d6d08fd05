// Reverse-mode differentiation of a ggml graph. The rule for each op is in its Mapping.

#include "abi/training/backward.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "abi/graph.h"
#include "abi/ops/chain.h"
#include "abi/ops/lower_op.h"

namespace tenon::abi {

class BackwardPass {
public:
    BackwardPass(ggml_context* context, ggml_cgraph& graph) : context_(context), graph_(graph) {}

    void run(std::span<const Seed> seeds, std::span<ggml_tensor* const> accumulators) {
        const std::vector<ggml_tensor*> forward(graph_.nodes, graph_.nodes + graph_.n_nodes);
        for (ggml_tensor* node : forward) note(*node);
        for (size_t i = 0; i < accumulators.size(); ++i) {
            if (accumulators[i] == nullptr || !needs(forward[i])) continue;
            require_gradient_of(*forward[i], *accumulators[i]);
            sums_[forward[i]] = {true, accumulators[i], accumulators[i]};
        }
        for (const auto& [result, gradient] : seeds) {
            require_gradient_of(*result, *gradient);
            require(needs(result), "{} does not depend on any tensor that ggml_set_param has marked", label(*result));
            if (sums_[result].accumulator != gradient) add(result, expression(gradient));
        }
        for (ggml_tensor* node : forward | std::views::reverse) differentiate(*node);
        if (!overwriters_.empty()) refuse_stale_reads();
        for (ggml_tensor* node : forward) set_gradient(graph_, *node, {sums_[node].total, sums_[node].accumulator});
    }

    Expression expression(ggml_tensor* tensor) const { return {context_, tensor}; }

    bool needs(const ggml_tensor* tensor) const {
        const auto found = sums_.find(tensor);
        return found != sums_.end() && found->second.needed;
    }

    bool passes_to(const ggml_tensor& node, int source) const {
        return source != mapping_of(op_of(node)).unread && needs(node.src[source]);
    }

    void add(ggml_tensor* tensor, Expression share) {
        Sum& sum = sums_[tensor];
        require_gradient_of(*tensor, *share);
        if (sum.total == nullptr) return set_total(sum, share);
        const Wanted place{.over = sum.is_writable() ? sum.total : nullptr};
        set_total(sum, expression(sum.total).with_dense_rows().apply(GGML_OP_ADD, {share}, {}, place));
    }

    void add_through_window(const ggml_tensor& window, Expression share) {
        // The window's strides are those of memory, so it is laid on the nearest source that fills its memory.
        ggml_tensor* base = window.src[0];
        while (!layout_of(*base).is_dense() && !computes(*base) && base->src[0] != nullptr) base = base->src[0];
        require(layout_of(*base).is_dense() && !ggml_is_quantized(base->type), "{} is not contiguous", label(*base));
        if (layout_of(window).is_dense() && ggml_nelements(&window) == ggml_nelements(base))
            return add(base, share.reshaped(shape_of(base)));

        ir::Layout layout = layout_of(window);
        if (layout.shape[0] > 1 && !layout.has_dense_rows()) {
            require(layout.shape[3] == 1, "it has four axes, and gaps within its rows");
            std::ranges::rotate(layout.shape, layout.shape.end() - 1);
            std::ranges::rotate(layout.strides, layout.strides.end() - 1);
        }
        const auto in_floats = [&](size_t bytes) {
            return narrowed(static_cast<int64_t>(bytes / ggml_type_size(base->type) * sizeof(float)), "a stride");
        };
        const auto stride = [&](int axis) { return in_floats(layout.shape[axis] > 1 ? layout.strides[axis] : 0); };
        Sum& sum = sums_[base];
        const bool in_place = sum.total == nullptr || sum.is_writable();
        const Expression earlier = sum.total != nullptr ? expression(sum.total).dense() : share.zeros(shape_of(base));
        set_total(sum, earlier.apply(
                           GGML_OP_ACC, {share.reshaped(layout.shape)},
                           {stride(1), stride(2), stride(3), in_floats(window.view_offs - base->view_offs), in_place},
                           {.over = in_place ? static_cast<ggml_tensor*>(earlier) : nullptr}));
        sum.is_own = true;
    }

    void substitute(ggml_tensor& equal, Expression gradient) {
        std::vector<ggml_tensor*> fresh;
        note_with_sources(equal, fresh);
        add(&equal, gradient);
        for (ggml_tensor* node : fresh | std::views::reverse) differentiate(*node);
    }

private:
    /// The gradient of one tensor, from the readers that have been differentiated so far.
    struct Sum {
        /// Whether the tensor depends on a parameter.
        bool needed = false;
        ggml_tensor* total = nullptr;
        ggml_tensor* accumulator = nullptr;
        /// Whether no other tensor has this total as its gradient.
        bool is_own = false;

        bool is_writable() const { return is_own || accumulator != nullptr; }
    };

    static void require_gradient_of(const ggml_tensor& tensor, const ggml_tensor& gradient) {
        if (gradient.type == GGML_TYPE_F32 && shape_of(&gradient) == shape_of(&tensor)) return;
        fail("the gradient of {} must be f32 and have its shape, and cannot be {}", label(tensor), label(gradient));
    }

    void note(const ggml_tensor& node) {
        const bool is_real = holds_floats(type_of(node.type));
        require(!is_parameter(node) || (is_real && !ggml_is_quantized(node.type)), "{} cannot be a parameter",
                label(node));
        const auto carries = [&](int source) { return passes_to(node, source); };
        sums_[&node].needed =
            is_real && (is_parameter(node) || std::ranges::any_of(std::views::iota(0, GGML_MAX_SRC), carries));
    }

    void note_with_sources(ggml_tensor& node, std::vector<ggml_tensor*>& fresh) {
        if (!sums_.try_emplace(&node).second) return;
        for (ggml_tensor* source : node.src) {
            if (source != nullptr) note_with_sources(*source, fresh);
        }
        note(node);
        fresh.push_back(&node);
    }

    /// Nodes join the graph as they are made, so that it frees activations in the order in which it passes them.
    void set_total(Sum& sum, ggml_tensor* total) {
        expand(graph_, *total);
        sum.total = total;
    }

    void differentiate(ggml_tensor& node) {
        Sum& sum = sums_[&node];
        if (sum.total == nullptr) return;
        if (is_parameter(node)) set_total(sum, expression(sum.total).dense());
        if (node.op == GGML_OP_NONE) return;
        const Mapping& mapping = mapping_of(op_of(node));
        try {
            require(mapping.differentiate != nullptr, "there is no rule for that op");
            if (node.view_src != nullptr && computes(node) && op_of(node) != GGML_OP_CPY) overwriters_.insert(&node);
            require(!overwriters_.contains(&node) || !is_parameter(*node.view_src),
                    "it writes over a parameter. Use the op that makes a new tensor.");
            Chain chain(*this, expression(&node), expression(sum.total));
            mapping.differentiate(chain);
            for (int i = 0; i < GGML_MAX_SRC; ++i) {
                if (chain.wants(i) && !chain.has_served(i))
                    fail("there is no rule for its source {}", label(*node.src[i]));
            }
        } catch (const Error& error) {
            fail("cannot take the gradient through {}, the result of {}: {}", label(node), mapping.name, error.what());
        }
    }

    /// An op may work in place only if nothing, in either pass, goes on to read what it has replaced.
    void refuse_stale_reads() const {
        // For each tensor: the last such op on its memory, and the last that it knows of.
        std::unordered_map<const ggml_tensor*, const ggml_tensor*> latest;
        std::unordered_map<const ggml_tensor*, const ggml_tensor*> known;
        for (const ggml_tensor* node : nodes_of(graph_)) {
            for (const ggml_tensor* source : node->src) {
                const ggml_tensor* const writer = source != nullptr ? latest[owner_of(source)] : nullptr;
                if (!computes(*node) || writer == nullptr || writer == known[source]) continue;
                fail(
                    "cannot take the gradient through {}: {} writes over values that are still needed. Use the op that "
                    "makes a new tensor.",
                    label(*writer), mapping_of(op_of(*writer)).name);
            }
            if (overwriters_.contains(node)) latest[node->view_src] = node;
            if (node->view_src != nullptr) known[node] = overwriters_.contains(node) ? node : known[node->src[0]];
        }
    }

    ggml_context* context_;
    ggml_cgraph& graph_;
    std::unordered_map<const ggml_tensor*, Sum> sums_;
    /// The nodes that work in place and have been differentiated.
    std::unordered_set<const ggml_tensor*> overwriters_;
};

Expression Chain::source(int index) const {
    return pass_.expression(result->src[index]);
}

bool Chain::wants(int index) const {
    return pass_.passes_to(*result, index);
}

SlotValues Chain::slot_values() const {
    SlotValues values;
    std::ranges::copy(result->op_params, values.begin());
    return values;
}

void Chain::add(int index, Expression share) {
    pass_.add(result->src[index], share);
    served_[index] = true;
}

void Chain::give_through_window() {
    pass_.add_through_window(*result, gradient);
    served_[0] = true;
}

void Chain::as(Expression equal) {
    pass_.substitute(*equal, gradient);
    served_.set();
}

void build_backward(ggml_context* context, ggml_cgraph& graph, std::span<const Seed> seeds,
                    std::span<ggml_tensor* const> accumulators) {
    require(graph.grads != nullptr,
            "the graph has no room for gradients. Make it with ggml_new_graph_custom(..., true).");
    const Rollback rollback(context);
    const int nodes = graph.n_nodes;
    const int leaves = graph.n_leafs;
    try {
        BackwardPass(context, graph).run(seeds, accumulators);
    } catch (const std::exception&) {
        keep_first(graph, nodes, leaves);
        throw;
    }
}

}  // namespace tenon::abi
