// The functions of ggml-opt.h that make and drive a Trainer.

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "abi/training/trainer.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

Trainer& trainer(ggml_opt_context_t opt_ctx) {
    return deref(opt_ctx, "the optimiser");
}

}  // namespace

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

ggml_opt_context_t ggml_opt_init(ggml_opt_params params) {
    return guard([&] { return new ggml_opt_context(params); });
}

void ggml_opt_free(ggml_opt_context_t opt_ctx) {
    delete opt_ctx;
}

void ggml_opt_reset(ggml_opt_context_t opt_ctx, bool optimizer) {
    guard([&] { trainer(opt_ctx).reset(optimizer); });
}

bool ggml_opt_static_graphs(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).has_static_graphs(); });
}

ggml_opt_optimizer_type ggml_opt_context_optimizer_type(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).params().optimizer; });
}

ggml_tensor* ggml_opt_inputs(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).inputs(); });
}

ggml_tensor* ggml_opt_outputs(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).outputs(); });
}

ggml_tensor* ggml_opt_labels(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).objective().labels; });
}

ggml_tensor* ggml_opt_loss(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).objective().loss; });
}

ggml_tensor* ggml_opt_pred(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).objective().predictions; });
}

ggml_tensor* ggml_opt_ncorrect(ggml_opt_context_t opt_ctx) {
    return guard([&] { return trainer(opt_ctx).objective().correct; });
}

ggml_tensor* ggml_opt_grad_acc(ggml_opt_context_t opt_ctx, ggml_tensor* node) {
    return guard([&] { return trainer(opt_ctx).accumulator_of(deref(node, "the node")); });
}

// The nodes that are added go in a context of the trainer's own, so the client's need not have room for them.
void ggml_opt_prepare_alloc(ggml_opt_context_t opt_ctx, ggml_context* /*ctx_compute*/, ggml_cgraph* gf,
                            ggml_tensor* inputs, ggml_tensor* outputs) {
    guard([&] {
        trainer(opt_ctx).set_graph(deref(gf, "the graph"), deref(inputs, "the inputs"), deref(outputs, "the outputs"));
    });
}

void ggml_opt_alloc(ggml_opt_context_t opt_ctx, bool backward) {
    guard([&] { trainer(opt_ctx).allocate(backward); });
}

void ggml_opt_eval(ggml_opt_context_t opt_ctx, ggml_opt_result_t result) {
    guard([&] { trainer(opt_ctx).evaluate(result); });
}
