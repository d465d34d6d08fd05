#include "evaluator.h"

#include <ggml-cpu.h>

#include <algorithm>

#include "base/error.h"
#include "models/library.h"
#include "models/placement.h"
#include "twins.h"

namespace tenon::python {
namespace {

void point_at(ggml_tensor& tensor, const Node& data) {
    tensor.data = data.tensor->data;
    tensor.buffer = data.tensor->buffer;
}

}  // namespace

/// Allocation writes into tensors, and a node may be in many graphs, so each run has tensors of its own.
class Evaluator::Copy {
public:
    explicit Copy(const Request& request) {
        const std::vector<const ggml_tensor*> order = in_order(request.outputs);
        const size_t count = order.size() + request.outputs.size();
        context_.reset(models::checked(
            ggml_init({count * ggml_tensor_overhead() + ggml_graph_overhead_custom(count, false), nullptr, true})));
        graph = ggml_new_graph_custom(context_.get(), count, false);
        for (const ggml_tensor* original : order) add(*original, request);
        for (const NodePointer& output : request.outputs) {
            ggml_tensor* result = copies_.at(output->tensor);
            const bool lacks_own_bytes =
                result->op == GGML_OP_NONE || result->view_src != nullptr || std::ranges::count(results, result) != 0;
            if (lacks_own_bytes) result = ggml_cont(context_.get(), result);
            ggml_set_output(result);
            ggml_build_forward_expand(graph, results.emplace_back(result));
        }
    }

    ggml_cgraph* graph;
    std::vector<ggml_tensor*> results;

private:
    void add(const ggml_tensor& original, const Request& request) {
        ggml_tensor* const copy = add_twin(context_.get(), original, copies_);
        if (copy->op == GGML_OP_NONE && copy->buffer == nullptr) {
            const auto input = std::ranges::find(request.inputs, &original, &Node::tensor);
            require(input != request.inputs.end(),
                    "the outputs depend on a placeholder that is not among the graph's inputs");
            request.values.empty() ? ggml_set_input(copy)
                                   : point_at(*copy, *request.values[input - request.inputs.begin()]);
        }
        if (copy->op != GGML_OP_NONE) ggml_build_forward_expand(graph, copy);
    }

    ggml_context_ptr context_;
    Twins copies_;
};

Evaluator::Evaluator(const std::string& device, int threads) {
    backends_.push_back(models::open_device(device));
    if (!ggml_backend_is_cpu(backends_[0].get())) backends_.push_back(models::open_device("CPU"));
    if (threads > 0) ggml_backend_cpu_set_n_threads(backends_.back().get(), threads);
    std::vector<ggml_backend_t> backends;
    for (const ggml_backend_ptr& backend : backends_) {
        const auto watch = models::device_function<ggml_backend_set_abort_callback_t>(
            ggml_backend_get_device(backend.get()), "ggml_backend_set_abort_callback");
        if (watch != nullptr)
            watch(
                backend.get(), [](void* self) { return static_cast<Evaluator*>(self)->cancelled_(); }, this);
        backends.push_back(backend.get());
    }
    scheduler_.reset(models::checked(ggml_backend_sched_new(backends.data(), nullptr, static_cast<int>(backends.size()),
                                                            GGML_DEFAULT_GRAPH_SIZE, false, false)));
}

void Evaluator::allocate(const Copy& copy) {
    ggml_backend_sched_reset(scheduler_.get());
    // Ops would otherwise stay with their data, on the CPU.
    for (int index = 0; backends_.size() > 1 && index < ggml_graph_n_nodes(copy.graph); ++index) {
        ggml_tensor* const node = ggml_graph_node(copy.graph, index);
        if (ggml_backend_supports_op(backends_[0].get(), node))
            ggml_backend_sched_set_tensor_backend(scheduler_.get(), node, backends_[0].get());
    }
    models::checked(ggml_backend_sched_alloc_graph(scheduler_.get(), copy.graph));
}

std::vector<NodePointer> Evaluator::compute(const Request& request, std::function<bool()> cancelled) {
    require(request.values.size() == request.inputs.size(), "the graph has {} inputs, and was given {}",
            request.inputs.size(), request.values.size());
    for (size_t i = 0; i < request.inputs.size(); ++i) {
        const ggml_tensor *input = request.inputs[i]->tensor, *value = request.values[i]->tensor;
        require(request.values[i]->storage && input->type == value->type && ggml_are_same_shape(input, value) &&
                    ggml_is_contiguous(value),
                "input {} is not contiguous data of its placeholder's shape and type", i);
    }
    const Copy copy(request);
    std::vector<NodePointer> results;
    for (ggml_tensor* result : copy.results) {
        const std::shared_ptr<Storage> storage = Storage::allocate(ggml_nbytes(result));
        point_at(*result, *results.emplace_back(data_node(*result, storage, storage->owner.get())));
    }
    const std::lock_guard lock(mutex_);
    cancelled_ = std::move(cancelled);
    allocate(copy);
    const ggml_status status = ggml_backend_sched_graph_compute(scheduler_.get(), copy.graph);
    ggml_backend_sched_reset(scheduler_.get());
    require(status != GGML_STATUS_ABORTED, "cancelled");
    models::checked(status == GGML_STATUS_SUCCESS);
    return results;
}

void Evaluator::export_allocations(const Request& request, const std::string& path) {
    const Copy copy(request);
    const std::lock_guard lock(mutex_);
    allocate(copy);
    ggml_gallocr_export_allocs(path.c_str(), ggml_backend_sched_get_graph_copy(scheduler_.get()));
    ggml_backend_sched_reset(scheduler_.get());
}

}  // namespace tenon::python
