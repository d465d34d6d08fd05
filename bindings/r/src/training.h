#pragma once

#include <ggml-opt.h>

#include <set>

#include "compute.h"

// Gradients, data sets and optimisers. A function with a name of the library's takes its place: see call.cpp.
namespace tenon::r {

/// Owns tensors that are in no context of R's, and hands out stand-ins that share their memory.
class Lender : public Storage {
public:
    /// Null for null.
    std::shared_ptr<Tensor> lend(const ggml_tensor* tensor, Arena* home = nullptr);

private:
    void detach(ggml_tensor& tensor) const override {
        if (buffers_.contains(tensor.buffer)) forget_memory(tensor);
    }

    std::set<ggml_backend_buffer_t> buffers_;
};

class Dataset : public Lender {
public:
    static constexpr Kind kind{"ggml_opt_dataset", "a data set"};

    explicit Dataset(ggml_opt_dataset_t dataset);
    ggml_opt_dataset_t get() const { return dataset_.get(); }

private:
    void release() override;

    std::unique_ptr<ggml_opt_dataset, decltype(&::ggml_opt_dataset_free)> dataset_;
};

struct TrainingResult : Object {
    static constexpr Kind kind{"ggml_opt_result", "a result"};

    explicit TrainingResult(ggml_opt_result_t owned) : result(owned, ::ggml_opt_result_free) {}
    ggml_opt_result_t get() const { return result.get(); }

    std::unique_ptr<ggml_opt_result, decltype(&::ggml_opt_result_free)> result;
};

struct Rates : Object {
    static constexpr Kind kind{"ggml_opt_rates", "an optimiser's rates"};

    ggml_opt_optimizer_params values = ggml_opt_get_default_optimizer_params(nullptr);
};

class Optimizer : public Lender {
public:
    static constexpr Kind kind{"ggml_opt_context", "an optimiser"};

    Optimizer(Scheduler& scheduler, ggml_opt_params params);

    const char* problem() const override;
    ggml_opt_context_t get() const { return optimizer_.get(); }
    const std::shared_ptr<Rates>& rates() const { return rates_; }

    void prepare(Graph& graph, ggml_tensor* inputs, ggml_tensor* outputs);
    void allocate(bool backward);
    void evaluate(ggml_opt_result_t result);
    /// Null if there is no graph, or one that R can no longer use.
    std::shared_ptr<Tensor> end(ggml_tensor* (*which)(ggml_opt_context_t)) const;
    std::shared_ptr<Tensor> lend_result(ggml_tensor* (*which)(ggml_opt_context_t));

private:
    void release() override;
    void note_addresses();
    /// The library has copied the addresses of the graph's memory.
    void require_unmoved() const;

    std::shared_ptr<Scheduler> scheduler_;
    std::shared_ptr<Rates> rates_ = std::make_shared<Rates>();
    std::shared_ptr<Graph> graph_;
    std::vector<std::pair<const ggml_tensor*, const void*>> addresses_;
    std::unique_ptr<ggml_opt_context, decltype(&::ggml_opt_free)> optimizer_{nullptr, ::ggml_opt_free};
};

std::shared_ptr<Graph> ggml_build_backward_expand(Context& context, Graph& graph);

constexpr auto ggml_opt_dataset_free = free_object<Dataset>;
std::shared_ptr<Tensor> ggml_opt_dataset_data(Dataset& dataset);
std::shared_ptr<Tensor> ggml_opt_dataset_labels(Dataset& dataset);

constexpr auto ggml_opt_result_free = free_object<TrainingResult>;
int64_t ggml_opt_result_ndata(ggml_opt_result_t result);
std::vector<int> ggml_opt_result_pred(ggml_opt_result_t result);
/// The loss, the accuracy, and the uncertainty of each after it.
std::vector<double> result_estimates(ggml_opt_result_t result);

std::shared_ptr<Optimizer> new_optimizer(Scheduler& scheduler, ggml_opt_loss_type loss, ggml_opt_optimizer_type type,
                                         int32_t period, ggml_context* context, ggml_tensor* inputs,
                                         ggml_tensor* outputs);
constexpr auto ggml_opt_free = free_object<Optimizer>;
std::shared_ptr<Rates> optimizer_rates(Optimizer& optimizer);
/// AdamW's and SGD's.
std::vector<double> get_rates(Rates& rates);
void set_rates(Rates& rates, float adamw, float sgd);

std::shared_ptr<Tensor> ggml_opt_inputs(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_outputs(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_labels(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_loss(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_pred(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_ncorrect(Optimizer& optimizer);
std::shared_ptr<Tensor> ggml_opt_grad_acc(Optimizer& optimizer, ggml_tensor* node);
void ggml_opt_prepare_alloc(Optimizer& optimizer, Context& context, Graph& graph, Tensor& inputs, Tensor& outputs);
void ggml_opt_alloc(Optimizer& optimizer, bool backward);
void ggml_opt_eval(Optimizer& optimizer, ggml_opt_result_t result);

}  // namespace tenon::r
