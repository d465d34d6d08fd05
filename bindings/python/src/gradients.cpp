#include "gradients.h"

#include <tenon.h>

#include <algorithm>

#include "models/library.h"
#include "twins.h"

namespace tenon::python {

// Marking parameters and building a graph write into tensors, so the pass is built over copies and then pointed back.
std::vector<NodePointer> gradients(const NodePointer& loss, const std::vector<NodePointer>& parameters) {
    // No op's gradient takes more.
    constexpr size_t nodes_per_op = 64;
    const std::vector<const ggml_tensor*> order = in_order({loss});
    const size_t room = nodes_per_op * order.size();
    const auto pass = std::make_shared<Node>();
    pass->sources = {loss};
    pass->context.reset(models::checked(
        ggml_init({room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, true), nullptr, true})));
    ggml_context* const context = pass->context.get();
    ggml_cgraph* const graph = ggml_new_graph_custom(context, room, true);

    Twins copies;
    Twins originals;
    for (const ggml_tensor* original : order) {
        ggml_tensor* const copy = add_twin(context, *original, copies);
        originals[copy] = const_cast<ggml_tensor*>(original);
        if (std::ranges::count(parameters, original, &Node::tensor) != 0) ggml_set_param(copy);
    }
    ggml_tensor* const result = copies.at(loss->tensor);
    ggml_build_forward_expand(graph, result);
    models::checked(tenon_build_backward_from(context, graph, result, ggml_fill(context, result, 1)));

    std::vector<NodePointer> results;
    for (const NodePointer& parameter : parameters) {
        const auto copy = copies.find(parameter->tensor);
        ggml_tensor* const gradient = copy != copies.end() ? ggml_graph_get_grad(graph, copy->second) : nullptr;
        results.push_back(gradient != nullptr ? std::make_shared<Node>() : nullptr);
        if (gradient == nullptr) continue;
        results.back()->tensor = gradient;
        results.back()->sources = {pass};
    }
    for (auto* tensor = ggml_get_first_tensor(context); tensor; tensor = ggml_get_next_tensor(context, tensor))
        redirect_sources(*tensor, originals);
    return results;
}

}  // namespace tenon::python
