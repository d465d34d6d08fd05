#include "models/training/step.h"

#include <tenon.h>

#include <algorithm>
#include <cmath>

#include "models/library.h"

namespace tenon::models {
namespace {

constexpr Token no_target = -1;

ggml_tensor* new_input(ggml_context* context, const char* name, ggml_type type, int64_t length) {
    ggml_tensor* input = ggml_set_name(ggml_new_tensor_1d(context, type, length), name);
    ggml_set_input(input);
    return input;
}

template <class Values>
void set_input(ggml_tensor* input, const Values& values) {
    if (input != nullptr) ggml_backend_tensor_set(input, values.data(), 0, ggml_nbytes(input));
}

/// A token sees those of its own text up to itself.
void set_mask(ggml_tensor* mask, const std::vector<int32_t>& positions, int64_t window) {
    if (mask == nullptr) return;
    constexpr ggml_fp16_t hidden = 0xfc00;  // minus infinity
    std::vector<ggml_fp16_t> row;
    for (int64_t token = 0; token < mask->ne[1]; ++token) {
        const int64_t seen = std::min<int64_t>(positions[token] + 1, window);
        row.assign(mask->ne[0], hidden);
        std::fill_n(row.begin() + (token + 1 - seen), seen, 0);
        ggml_backend_tensor_set(mask, row.data(), token * mask->nb[1], mask->nb[1]);
    }
}

}  // namespace

TrainingStep::TrainingStep(const Weights& weights, const Adapter& adapter, const StepOptions& options)
    : weights_(weights),
      adapter_(adapter),
      options_(options),
      backend_(open_device("CPU")),
      training_(build(true)),
      evaluating_(build(false)) {
    ggml_backend_t backend = backend_.get();
    device_function<ggml_backend_set_n_threads_t>(ggml_backend_get_device(backend), "ggml_backend_set_n_threads")(
        backend, options.threads);
    scheduler_.reset(
        checked(ggml_backend_sched_new(&backend, nullptr, 1, ggml_graph_size(training_.graph.nodes), false, false)));
    for (const Pass* pass : {&training_, &evaluating_}) {
        size_t bytes = 0;
        ggml_backend_sched_reserve_size(scheduler_.get(), pass->graph.nodes, &bytes);
        if (bytes > reserved_ && weights.backing() == Backing::real)
            checked(ggml_backend_sched_reserve(scheduler_.get(), pass->graph.nodes), "a step does not fit");
        reserved_ = std::max(reserved_, bytes);
    }
}

int64_t TrainingStep::gap(const Hyperparameters& model) {
    return model.has_recurrent_layers() ? model.delta_net.taps - 1 : 0;
}

TrainingMemory TrainingStep::memory() const {
    const bool real = weights_.backing() == Backing::real;
    return {weights_.bytes(ggml_backend_get_device(backend_.get())), adapter_.bytes(), adapter_.moment_bytes(),
            real ? ggml_backend_sched_get_buffer_size(scheduler_.get(), backend_.get()) : reserved_};
}

// The logits of a few tokens at a time give their loss and their gradient, and are then gone.
ggml_tensor* TrainingStep::add_loss(Pass& pass) const {
    constexpr int64_t most_logits = 16 << 20;
    const int64_t at_once = std::max<int64_t>(most_logits / weights_.hyperparameters().vocabulary / 64, 1) * 64;
    ggml_context* context = pass.graph.context.get();
    ggml_tensor* hidden = pass.graph.hidden;
    ggml_tensor* gradient = nullptr;
    for (int64_t first = 0; first < options_.tokens; first += at_once) {
        const int64_t count = std::min(at_once, options_.tokens - first);
        ggml_tensor* rows = ggml_view_2d(context, hidden, hidden->ne[0], count, hidden->nb[1], first * hidden->nb[1]);
        ggml_tensor* targets = ggml_view_1d(context, pass.targets, count, first * sizeof(Token));
        ggml_tensor* logits = ggml_set_name(GraphBuilder::logits_of(context, weights_, rows), "logits");
        const auto times_count = [&](ggml_tensor* mean) {
            return ggml_scale(context, mean, static_cast<float>(count));
        };
        ggml_tensor* loss = times_count(ggml_cross_entropy_loss(context, logits, targets));
        pass.loss = pass.loss != nullptr ? ggml_add(context, pass.loss, loss) : loss;
        ggml_build_forward_expand(pass.graph.nodes, pass.loss);
        if (pass.share == nullptr) continue;

        ggml_tensor* of_logits = ggml_cross_entropy_loss_back(context, times_count(pass.share), logits, targets);
        ggml_tensor* part = ggml_out_prod(context, weights_.output_matrix(), ggml_transpose(context, of_logits));
        gradient = gradient != nullptr ? ggml_concat(context, gradient, part, 1) : part;
        ggml_build_forward_expand(pass.graph.nodes, gradient);
    }
    ggml_set_output(ggml_set_name(pass.loss, "loss"));
    return gradient;
}

TrainingStep::Pass TrainingStep::build(bool trains) const {
    Pass pass{GraphBuilder::build_for_training(weights_, adapter_, options_.tokens)};
    ggml_context* context = pass.graph.context.get();
    ggml_cgraph* graph = pass.graph.nodes;
    const int forward_nodes = ggml_graph_n_nodes(graph);
    pass.targets = new_input(context, "targets", GGML_TYPE_I32, options_.tokens);
    if (trains) pass.share = new_input(context, "share", GGML_TYPE_F32, 1);
    ggml_tensor* gradient = add_loss(pass);
    if (!trains) return pass;

    checked(tenon_build_backward_from(context, graph, pass.graph.hidden, gradient));
    checked(tenon_graph_recompute(context, graph, forward_nodes, options_.compute_bytes));
    pass.settings = new_input(context, "settings", GGML_TYPE_F32, 7);
    std::vector<ggml_tensor*> updates;
    for (const auto& [values, first, second] : adapter_.parameters())
        updates.push_back(
            ggml_opt_step_adamw(context, values, ggml_graph_get_grad(graph, values), first, second, pass.settings));
    checked(tenon_graph_add_updates(graph, updates.data(), static_cast<int>(updates.size())));
    return pass;
}

void TrainingStep::allocate(const Pass& pass) {
    if (allocated_ == &pass) return;
    allocated_ = nullptr;
    ggml_backend_sched_reset(scheduler_.get());
    checked(ggml_backend_sched_alloc_graph(scheduler_.get(), pass.graph.nodes), "cannot prepare to compute");
    allocated_ = &pass;
}

int64_t TrainingStep::set_inputs(const Pass& pass, const Batch& batch) const {
    // The exponential of this is 0.
    constexpr float forget_all = -1000;
    const Hyperparameters& model = weights_.hyperparameters();
    std::vector<Token> tokens(options_.tokens);
    std::vector<Token> targets(options_.tokens, no_target);
    std::vector<int32_t> positions(options_.tokens);
    std::vector<float> in_text(options_.tokens);
    std::vector<float> forgetting(options_.tokens, forget_all);
    int64_t at = 0;
    for (const Example* example : batch) {
        for (int32_t i = 0; i < example->length(); ++i, ++at) {
            tokens[at] = example->tokens[i];
            if (i + 1 >= example->first_target) targets[at] = example->tokens[i + 1];
            positions[at] = i;
            in_text[at] = 1;
            if (i > 0) forgetting[at] = 0;
        }
        at += gap(model);
    }
    const int64_t count = options_.tokens - std::ranges::count(targets, no_target);
    set_input(pass.graph.tokens, tokens);
    set_input(pass.graph.positions, positions);
    set_input(pass.graph.in_text, in_text);
    set_input(pass.graph.forgetting, forgetting);
    set_input(pass.targets, targets);
    set_input(pass.share, std::array{1 / static_cast<float>(count)});
    set_mask(pass.graph.causal_mask, positions, options_.tokens);
    set_mask(pass.graph.window_mask, positions, model.window);
    if (pass.graph.no_state != nullptr) ggml_set_zero(pass.graph.no_state);
    return count;
}

Loss TrainingStep::compute(const Pass& pass, const Batch& batch) {
    const int64_t targets = set_inputs(pass, batch);
    checked(ggml_backend_sched_graph_compute(scheduler_.get(), pass.graph.nodes) == GGML_STATUS_SUCCESS,
            "cannot compute");
    float sum = 0;
    ggml_backend_tensor_get(pass.loss, &sum, 0, sizeof sum);
    return {sum, targets};
}

Loss TrainingStep::evaluate(const Batch& batch) {
    allocate(evaluating_);
    return compute(evaluating_, batch);
}

Loss TrainingStep::train(const Batch& batch, int64_t number, float rate, float weight_decay) {
    constexpr float beta1 = 0.9F;
    constexpr float beta2 = 0.999F;
    const auto correction = [&](float beta) { return static_cast<float>(1 / (1 - std::pow(beta, number))); };
    allocate(training_);
    set_input(training_.settings,
              std::array{rate, beta1, beta2, 1e-8F, weight_decay, correction(beta1), correction(beta2)});
    return compute(training_, batch);
}

}  // namespace tenon::models
