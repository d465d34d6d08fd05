// What clients import but Tenon does not do: training and the meta device. See docs/compatibility.md.

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "ggml-opt.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

template <class Result>
Result refuse_training(const char* function) {
    return guard([&]() -> Result { fail("{}: training is not supported by Tenon", function); });
}

}  // namespace

#define TENON_NO_TRAINING(Result, function, ...)   \
    Result function(__VA_ARGS__) {                 \
        return refuse_training<Result>(#function); \
    }

TENON_NO_TRAINING(void, ggml_build_backward_expand, ggml_context*, ggml_cgraph*, ggml_tensor**)
TENON_NO_TRAINING(void, ggml_graph_reset, ggml_cgraph*)
TENON_NO_TRAINING(ggml_opt_dataset_t, ggml_opt_dataset_init, ggml_type, ggml_type, int64_t, int64_t, int64_t, int64_t)
TENON_NO_TRAINING(int64_t, ggml_opt_dataset_ndata, ggml_opt_dataset_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_dataset_data, ggml_opt_dataset_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_dataset_labels, ggml_opt_dataset_t)
TENON_NO_TRAINING(void, ggml_opt_dataset_shuffle, ggml_opt_context_t, ggml_opt_dataset_t, int64_t)
TENON_NO_TRAINING(void, ggml_opt_dataset_get_batch, ggml_opt_dataset_t, ggml_tensor*, ggml_tensor*, int64_t)
TENON_NO_TRAINING(void, ggml_opt_dataset_get_batch_host, ggml_opt_dataset_t, void*, size_t, void*, int64_t)
TENON_NO_TRAINING(ggml_opt_result_t, ggml_opt_result_init, void)
TENON_NO_TRAINING(void, ggml_opt_result_reset, ggml_opt_result_t)
TENON_NO_TRAINING(void, ggml_opt_result_ndata, ggml_opt_result_t, int64_t*)
TENON_NO_TRAINING(void, ggml_opt_result_loss, ggml_opt_result_t, double*, double*)
TENON_NO_TRAINING(void, ggml_opt_result_pred, ggml_opt_result_t, int32_t*)
TENON_NO_TRAINING(void, ggml_opt_result_accuracy, ggml_opt_result_t, double*, double*)
TENON_NO_TRAINING(ggml_opt_context_t, ggml_opt_init, ggml_opt_params)
TENON_NO_TRAINING(void, ggml_opt_reset, ggml_opt_context_t, bool)
TENON_NO_TRAINING(bool, ggml_opt_static_graphs, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_opt_optimizer_type, ggml_opt_context_optimizer_type, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_inputs, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_outputs, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_labels, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_loss, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_pred, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_ncorrect, ggml_opt_context_t)
TENON_NO_TRAINING(ggml_tensor*, ggml_opt_grad_acc, ggml_opt_context_t, ggml_tensor*)
TENON_NO_TRAINING(void, ggml_opt_prepare_alloc, ggml_opt_context_t, ggml_context*, ggml_cgraph*, ggml_tensor*,
                  ggml_tensor*)
TENON_NO_TRAINING(void, ggml_opt_alloc, ggml_opt_context_t, bool)
TENON_NO_TRAINING(void, ggml_opt_eval, ggml_opt_context_t, ggml_opt_result_t)
TENON_NO_TRAINING(void, ggml_opt_epoch_callback_progress_bar, bool, ggml_opt_context_t, ggml_opt_dataset_t,
                  ggml_opt_result_t, int64_t, int64_t, int64_t)
TENON_NO_TRAINING(void, ggml_opt_epoch, ggml_opt_context_t, ggml_opt_dataset_t, ggml_opt_result_t, ggml_opt_result_t,
                  int64_t, ggml_opt_epoch_callback, ggml_opt_epoch_callback)
TENON_NO_TRAINING(void, ggml_opt_fit, ggml_backend_sched_t, ggml_context*, ggml_tensor*, ggml_tensor*,
                  ggml_opt_dataset_t, ggml_opt_loss_type, ggml_opt_optimizer_type, ggml_opt_get_optimizer_params,
                  int64_t, int64_t, float, bool)

// None of these objects can be made, so only NULL arrives here.

void ggml_opt_free(ggml_opt_context_t /*opt_ctx*/) {}

void ggml_opt_dataset_free(ggml_opt_dataset_t /*dataset*/) {}

void ggml_opt_result_free(ggml_opt_result_t /*result*/) {}

ggml_tensor* ggml_graph_get_grad(const ggml_cgraph* /*cgraph*/, const ggml_tensor* /*node*/) {
    return nullptr;
}

ggml_tensor* ggml_graph_get_grad_acc(const ggml_cgraph* /*cgraph*/, const ggml_tensor* /*node*/) {
    return nullptr;
}

// Clients that never train still call these, to fill in their defaults and their help text.

ggml_opt_optimizer_params ggml_opt_get_default_optimizer_params(void* /*userdata*/) {
    return {.adamw = {.alpha = 1e-3F, .beta1 = 0.9F, .beta2 = 0.999F, .eps = 1e-8F, .wd = 0},
            .sgd = {.alpha = 1e-3F, .wd = 0}};
}

ggml_opt_optimizer_params ggml_opt_get_constant_optimizer_params(void* userdata) {
    return guard([&] { return deref(static_cast<ggml_opt_optimizer_params*>(userdata), "the parameters"); });
}

ggml_opt_params ggml_opt_default_params(ggml_backend_sched_t backend_sched, ggml_opt_loss_type loss_type) {
    ggml_opt_params params{};
    params.backend_sched = backend_sched;
    params.loss_type = loss_type;
    params.build_type = GGML_OPT_BUILD_TYPE_OPT;
    params.opt_period = 1;
    params.get_opt_pars = ggml_opt_get_default_optimizer_params;
    params.optimizer = GGML_OPT_OPTIMIZER_TYPE_ADAMW;
    return params;
}

const char* ggml_opt_optimizer_name(ggml_opt_optimizer_type type) {
    if (type == GGML_OPT_OPTIMIZER_TYPE_ADAMW) return "adamw";
    return type == GGML_OPT_OPTIMIZER_TYPE_SGD ? "sgd" : "undefined";
}

const char* ggml_backend_meta_split_axis_name(ggml_backend_meta_split_axis /*split_axis*/) {
    return guard([]() -> const char* { fail("the meta device is not supported by Tenon"); });
}

ggml_backend_dev_t ggml_backend_meta_device(ggml_backend_dev_t* /*devs*/, size_t /*n_devs*/,
                                            ggml_backend_meta_get_split_state_t /*get_split_state*/,
                                            void* /*get_split_state_ud*/) {
    return guard([]() -> ggml_backend_dev_t {
        fail("the meta device, which splits tensors among devices, is not supported by Tenon. Split by layers.");
    });
}

// This is in no public header. ggml-python looks it up when it is imported, so only its name matters.
extern "C" {

__attribute__((visibility("default"))) void* ggml_backend_multi_buffer_alloc_buffer() {
    return guard([]() -> void* { fail("ggml_backend_multi_buffer_alloc_buffer is not supported by Tenon"); });
}

}  // extern "C"
