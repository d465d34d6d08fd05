#include "training.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::r {

std::shared_ptr<Tensor> Lender::lend(const ggml_tensor* tensor, Arena* home) {
    if (tensor == nullptr) return nullptr;
    const auto context = std::make_shared<Context>(ggml_tensor_overhead(), true);
    ggml_tensor* const stand_in = ggml_set_name(ggml_dup_tensor(context->get(), tensor), tensor->name);
    stand_in->data = tensor->data;
    stand_in->buffer = tensor->buffer;
    if (home != nullptr) {
        home->adopt({stand_in});
    } else {
        buffers_.insert(tensor->buffer);
        context->use(*this);
    }
    return std::make_shared<Tensor>(stand_in);
}

Dataset::Dataset(ggml_opt_dataset_t dataset) : dataset_(dataset, ::ggml_opt_dataset_free) {
    set_bytes(ggml_backend_buffer_get_size(::ggml_opt_dataset_data(dataset)->buffer));
}

void Dataset::release() {
    evict_users();
    dataset_.reset();
    set_bytes(0);
}

Optimizer::Optimizer(Scheduler& scheduler, ggml_opt_params params) : scheduler_(share(scheduler)) {
    params.get_opt_pars = ggml_opt_get_constant_optimizer_params;
    params.get_opt_pars_ud = &rates_->values;
    if (params.inputs != nullptr && params.outputs != nullptr) {
        Tensor inputs(params.inputs);
        Tensor outputs(params.outputs);
        const auto lists = std::make_shared<Context>(ggml_graph_overhead_custom(1 << 16, false), true);
        graph_ = std::make_shared<Graph>(*lists, std::vector{&inputs, &outputs});
        note_addresses();
    }
    optimizer_.reset(::ggml_opt_init(params));
}

const char* Optimizer::problem() const {
    if (const char* own = Lender::problem()) return own;
    return scheduler_->problem() != nullptr ? "uses a scheduler that has been freed" : nullptr;
}

void Optimizer::release() {
    evict_users();
    if (scheduler_->problem() == nullptr) ggml_backend_sched_reset(scheduler_->get());
    optimizer_.reset();
}

void Optimizer::note_addresses() {
    graph_->get();
    addresses_.clear();
    for (const ggml_tensor* tensor : graph_->tensors()) {
        if (tensor->data != nullptr) addresses_.emplace_back(tensor, tensor->data);
    }
}

void Optimizer::require_unmoved() const {
    if (!graph_) return;
    require(graph_->problem() == nullptr, "the optimiser's graph uses a context that has been freed or reset");
    graph_->get();
    for (const auto& [tensor, address] : addresses_)
        require(tensor->data == address, "'{}' has lost its memory since the optimiser was given it", +tensor->name);
}

void Optimizer::prepare(Graph& graph, ggml_tensor* inputs, ggml_tensor* outputs) {
    for (const ggml_tensor* end : {inputs, outputs})
        require(std::ranges::count(graph.tensors(), end) != 0, "the inputs and the outputs must be in the graph");
    ::ggml_opt_prepare_alloc(get(), nullptr, graph.get(), inputs, outputs);
    graph_ = share(graph);
    addresses_.clear();
}

void Optimizer::allocate(bool backward) {
    require_unmoved();
    if (!graph_ || ggml_opt_static_graphs(get())) return ::ggml_opt_alloc(get(), backward);
    scheduler_->place(*graph_, [&](ggml_cgraph*) {
        ::ggml_opt_alloc(get(), backward);
        return true;
    });
    note_addresses();
}

void Optimizer::evaluate(ggml_opt_result_t result) {
    require_unmoved();
    ggml_backend_sched_t scheduler = scheduler_->get();
    // R code may have given the scheduler another graph since.
    if (ggml_opt_static_graphs(get())) ggml_backend_sched_reset(scheduler);
    ::ggml_opt_eval(get(), result);
}

std::shared_ptr<Tensor> Optimizer::end(ggml_tensor* (*which)(ggml_opt_context_t)) const {
    return graph_ && graph_->problem() == nullptr ? std::make_shared<Tensor>(which(get())) : nullptr;
}

std::shared_ptr<Tensor> Optimizer::lend_result(ggml_tensor* (*which)(ggml_opt_context_t)) {
    return lend(which(get()), ggml_opt_static_graphs(get()) ? nullptr : scheduler_.get());
}

std::shared_ptr<Graph> ggml_build_backward_expand(Context& context, Graph& graph) {
    return std::make_shared<Graph>(context, graph);
}

std::shared_ptr<Tensor> ggml_opt_dataset_data(Dataset& dataset) {
    return dataset.lend(::ggml_opt_dataset_data(dataset.get()));
}

std::shared_ptr<Tensor> ggml_opt_dataset_labels(Dataset& dataset) {
    return dataset.lend(::ggml_opt_dataset_labels(dataset.get()));
}

int64_t ggml_opt_result_ndata(ggml_opt_result_t result) {
    int64_t points = 0;
    ::ggml_opt_result_ndata(result, &points);
    return points;
}

std::vector<int> ggml_opt_result_pred(ggml_opt_result_t result) {
    // Those that the library does not write are dropped.
    std::vector<int> predictions(ggml_opt_result_ndata(result), -1);
    ::ggml_opt_result_pred(result, predictions.data());
    std::erase(predictions, -1);
    return predictions;
}

std::vector<double> result_estimates(ggml_opt_result_t result) {
    std::vector<double> estimates(4);
    ggml_opt_result_loss(result, &estimates[0], &estimates[1]);
    ggml_opt_result_accuracy(result, &estimates[2], &estimates[3]);
    return estimates;
}

std::shared_ptr<Optimizer> new_optimizer(Scheduler& scheduler, ggml_opt_loss_type loss, ggml_opt_optimizer_type type,
                                         int32_t period, ggml_context* context, ggml_tensor* inputs,
                                         ggml_tensor* outputs) {
    ggml_opt_params params = ggml_opt_default_params(scheduler.get(), loss);
    params.optimizer = type;
    params.opt_period = period;
    params.ctx_compute = context;
    params.inputs = inputs;
    params.outputs = outputs;
    return std::make_shared<Optimizer>(scheduler, params);
}

std::shared_ptr<Rates> optimizer_rates(Optimizer& optimizer) {
    return optimizer.rates();
}

std::vector<double> get_rates(Rates& rates) {
    return {rates.values.adamw.alpha, rates.values.sgd.alpha};
}

void set_rates(Rates& rates, float adamw, float sgd) {
    rates.values.adamw.alpha = adamw;
    rates.values.sgd.alpha = sgd;
}

std::shared_ptr<Tensor> ggml_opt_inputs(Optimizer& optimizer) {
    return optimizer.end(::ggml_opt_inputs);
}

std::shared_ptr<Tensor> ggml_opt_outputs(Optimizer& optimizer) {
    return optimizer.end(::ggml_opt_outputs);
}

std::shared_ptr<Tensor> ggml_opt_labels(Optimizer& optimizer) {
    return optimizer.lend_result(::ggml_opt_labels);
}

std::shared_ptr<Tensor> ggml_opt_loss(Optimizer& optimizer) {
    return optimizer.lend_result(::ggml_opt_loss);
}

std::shared_ptr<Tensor> ggml_opt_pred(Optimizer& optimizer) {
    return optimizer.lend_result(::ggml_opt_pred);
}

std::shared_ptr<Tensor> ggml_opt_ncorrect(Optimizer& optimizer) {
    return optimizer.lend_result(::ggml_opt_ncorrect);
}

std::shared_ptr<Tensor> ggml_opt_grad_acc(Optimizer& optimizer, ggml_tensor* node) {
    return optimizer.lend(::ggml_opt_grad_acc(optimizer.get(), node));
}

void ggml_opt_prepare_alloc(Optimizer& optimizer, Context& /*context*/, Graph& graph, Tensor& inputs, Tensor& outputs) {
    optimizer.prepare(graph, inputs.get(), outputs.get());
}

void ggml_opt_alloc(Optimizer& optimizer, bool backward) {
    optimizer.allocate(backward);
}

void ggml_opt_eval(Optimizer& optimizer, ggml_opt_result_t result) {
    optimizer.evaluate(result);
}

}  // namespace tenon::r
