#include "abi/training/trainer.h"

#include <cmath>
#include <cstdlib>
#include <map>
#include <utility>

#include "abi/compute/arena.h"
#include "abi/graph.h"
#include "abi/ops/expression.h"
#include "abi/training/backward.h"
#include "abi/training/storage.h"
#include "tenon.h"

namespace tenon::abi {
namespace {

constexpr size_t objective_tensors = 8;

bool is_averaged(ggml_opt_loss_type loss) {
    return loss != GGML_OPT_LOSS_TYPE_SUM;
}

/// A loss that is a mean is divided among the batches of a step.
Objective new_objective(ggml_context* context, ggml_tensor& result, const ggml_opt_params& params) {
    const Expression outputs(context, &result);
    const auto named = [](ggml_tensor* tensor, const char* name, ggml_tensor_flag flag) {
        set_name(*tensor, name);
        tensor->flags |= flag;
        return tensor;
    };
    Objective objective;
    const bool classifies = params.loss_type == GGML_OPT_LOSS_TYPE_CROSS_ENTROPY;
    if (classifies || params.loss_type == GGML_OPT_LOSS_TYPE_MEAN_SQUARED_ERROR)
        objective.labels = named(new_tensor(context, layout_of(result)), "labels", GGML_TENSOR_FLAG_INPUT);
    const Expression labels(context, objective.labels);

    const Expression terms = labels != nullptr && !classifies ? (outputs - labels).apply(GGML_OP_SQR) : outputs;
    Expression loss = classifies ? outputs.apply(GGML_OP_CROSS_ENTROPY_LOSS, {labels}) : terms.apply(GGML_OP_SUM);
    const int64_t shares = params.opt_period * (classifies ? 1 : ggml_nelements(outputs));
    if (is_averaged(params.loss_type) && shares > 1) loss = loss.scaled(1 / static_cast<float>(shares));
    objective.loss = named(loss.floats(), "loss", GGML_TENSOR_FLAG_OUTPUT);
    if (!classifies) return objective;

    const Expression predictions = outputs.apply(GGML_OP_ARGMAX);
    objective.predictions = named(predictions, "pred", GGML_TENSOR_FLAG_OUTPUT);
    objective.correct = named(predictions.apply(GGML_OP_COUNT_EQUAL, {labels.apply(GGML_OP_ARGMAX)}), "ncorrect",
                              GGML_TENSOR_FLAG_OUTPUT);
    return objective;
}

void add_objective(ggml_cgraph& graph, const Objective& objective) {
    for (ggml_tensor* result : {objective.loss, objective.correct}) {
        if (result != nullptr) expand(graph, *result);
    }
}

/// Planning writes addresses into tensors, and a client's static ones must stay free for graphs of its own.
/// Returns the twin of `loss`.
ggml_tensor* add_twins(ggml_context* context, const ggml_cgraph& original, ggml_cgraph& graph,
                       const ggml_tensor* loss) {
    std::unordered_map<const ggml_tensor*, ggml_tensor*> twins;
    const auto redirect = [&](ggml_tensor*& tensor) {
        if (const auto twin = twins.find(tensor); twin != twins.end()) tensor = twin->second;
    };
    for (const auto list : {leaves_of(original), nodes_of(original)}) {
        for (ggml_tensor* tensor : list) {
            if (tensor->op != GGML_OP_NONE || tensor->data == nullptr) {
                ggml_tensor* const twin = twins[tensor] = new_twin(context, *tensor);
                std::ranges::for_each(twin->src, redirect);
                redirect(twin->view_src);
                // What an earlier plan gave it is shared with other tensors.
                if (planned_arena(*owner_of(tensor)) != nullptr && owner_of(tensor)->op != GGML_OP_NONE) {
                    twin->buffer = nullptr;
                    twin->data = nullptr;
                }
                tensor = twin;
            }
            expand(graph, *tensor);
        }
    }
    return twins.at(loss);
}

/// Past this, activations are computed again, which makes a step up to a third longer.
int64_t activation_budget(int64_t parameter_bytes) {
    if (const char* const mebibytes = std::getenv("TENON_ACTIVATION_MIB")) {
        char* end = nullptr;
        const int64_t count = std::strtoll(mebibytes, &end, 10);
        require(end != mebibytes && *end == '\0' && count >= 0 && count <= INT32_MAX,
                "TENON_ACTIVATION_MIB must be a whole number of MiB, not '{}'", mebibytes);
        return count << 20;
    }
    return std::max(int64_t{256} << 20, parameter_bytes / 2);
}

template <class Value>
void read_into(std::span<Value> values, const ggml_tensor* tensor) {
    ggml_backend_tensor_get(tensor, values.data(), 0, values.size_bytes());
}

}  // namespace

Trainer::Trainer(const ggml_opt_params& params)  // NOLINT(cert-msc32-c, cert-msc51-cpp)
    : params_(params), inputs_(params.inputs), outputs_(params.outputs) {
    require(params.backend_sched != nullptr, "an optimiser needs a scheduler");
    require(params.opt_period >= 1, "opt_period must be at least 1, not {}", params.opt_period);
    require(static_cast<unsigned>(params.loss_type) <= GGML_OPT_LOSS_TYPE_MEAN_SQUARED_ERROR,
            "there is no loss type {}", static_cast<int>(params.loss_type));
    require(static_cast<unsigned>(params.optimizer) < GGML_OPT_OPTIMIZER_TYPE_COUNT, "there is no optimiser {}",
            static_cast<int>(params.optimizer));
    require((inputs_ != nullptr) == has_static_graphs() && (outputs_ != nullptr) == has_static_graphs(),
            "static graphs need a context, inputs and outputs, and other graphs none of them");

    const bool is_adamw = params.optimizer == GGML_OPT_OPTIMIZER_TYPE_ADAMW;
    const auto settings =
        static_cast<int64_t>((is_adamw ? sizeof(ir::AdamWSettings) : sizeof(ir::SgdSettings)) / sizeof(float));
    ggml_backend_buffer_type_t first_memory =
        ggml_backend_get_default_buffer_type(ggml_backend_sched_get_backend(params.backend_sched, 0));
    constants_.context = new_context(2 * ggml_tensor_overhead());
    one_ = new_tensor(constants_.context.get(), {Type::f32, {1, 1, 1, 1}});
    settings_ = new_tensor(constants_.context.get(), {Type::f32, {settings, 1, 1, 1}});
    set_name(*one_, "gradient of the loss");
    set_name(*settings_, "optimiser's settings");
    constants_.buffer = allocate_zeroed(*constants_.context, first_memory);
    const float one = 1;
    write_tensor(*one_, &one, 0, sizeof one);
    if (!has_static_graphs()) return;

    require(inputs_->data != nullptr, "with static graphs the inputs {} must have memory already", label(*inputs_));
    results_.context = new_context(objective_tensors * ggml_tensor_overhead());
    objective_ = new_objective(results_.context.get(), *outputs_, params_);
    results_.buffer = allocate_zeroed(*results_.context, first_memory);

    constexpr size_t most_nodes = 1 << 16;
    forward_context_ = new_context(ggml_graph_overhead_custom(most_nodes, false));
    ggml_cgraph* const forward = new_graph(forward_context_.get(), most_nodes);
    add_objective(*forward, objective_);
    forward_ = forward;
    add_states(*forward);
}

bool Trainer::accumulates() const {
    return params_.build_type == GGML_OPT_BUILD_TYPE_GRAD || params_.opt_period > 1;
}

void Trainer::add_states(const ggml_cgraph& forward) {
    if (params_.build_type == GGML_OPT_BUILD_TYPE_FORWARD) return;
    std::map<ggml_backend_buffer_type_t, std::vector<const ggml_tensor*>> newcomers;
    for (const ggml_tensor* node : nodes_of(forward)) {
        if (!is_parameter(*node) || states_.contains(node->data)) continue;
        require(node->data != nullptr, "the parameter {} has no memory yet", label(*node));
        newcomers[buffer_type_beside(*node)].push_back(node);
    }
    const bool has_moments =
        params_.build_type == GGML_OPT_BUILD_TYPE_OPT && params_.optimizer == GGML_OPT_OPTIMIZER_TYPE_ADAMW;
    for (const auto& [type, parameters] : newcomers) {
        Pool pool{new_context(3 * parameters.size() * ggml_tensor_overhead()), nullptr};
        std::unordered_map<const void*, State> states;
        for (const ggml_tensor* parameter : parameters) {
            const auto beside = [&](const char* role) {
                ggml_tensor* const tensor = new_tensor(pool.context.get(), {Type::f32, shape_of(parameter)});
                set_name(*tensor, name_of(*parameter), role);
                return tensor;
            };
            State& state = states[parameter->data];
            if (accumulates()) state.accumulator = beside(" (gradient)");
            if (has_moments) state.moments = {beside(" (first moment)"), beside(" (second moment)")};
        }
        pool.buffer = allocate_zeroed(*pool.context, type);
        state_pools_.push_back(std::move(pool));
        states_.merge(states);
    }
}

ggml_tensor* Trainer::accumulator_of(const ggml_tensor& node) const {
    if (&node == objective_.loss) return one_;
    const auto state = states_.find(node.data);
    return is_parameter(node) && state != states_.end() ? state->second.accumulator : nullptr;
}

void Trainer::set_graph(const ggml_cgraph& forward, ggml_tensor& inputs, ggml_tensor& outputs) {
    require(!has_static_graphs(), "an optimiser with static graphs takes no other");
    inputs.flags |= GGML_TENSOR_FLAG_INPUT;
    outputs.flags |= GGML_TENSOR_FLAG_OUTPUT;
    forward_ = &forward;
    inputs_ = &inputs;
    outputs_ = &outputs;
}

Trainer::Graph Trainer::build(Pass pass) {
    // No op's gradient takes more. What is not used of the room is never touched.
    constexpr size_t nodes_per_op = 64;
    const size_t room =
        (forward_->n_nodes + forward_->n_leafs + objective_tensors) * (pass == forward_only ? 1 : nodes_per_op);
    Graph graph{new_context(room * ggml_tensor_overhead() + ggml_graph_overhead_custom(room, true))};
    graph.nodes = new_graph(graph.context.get(), room, true);
    ggml_tensor* loss = nullptr;
    if (has_static_graphs()) {
        loss = add_twins(graph.context.get(), *forward_, *graph.nodes, objective_.loss);
    } else {
        copy_lists(*forward_, *graph.nodes);
        objective_ = new_objective(graph.context.get(), *outputs_, params_);
        add_objective(*graph.nodes, objective_);
        loss = objective_.loss;
    }
    if (pass != forward_only) add_backward_pass(graph, *loss, pass);
    return graph;
}

void Trainer::add_backward_pass(Graph& graph, ggml_tensor& loss, Pass pass) {
    ggml_context* const context = graph.context.get();
    add_states(*graph.nodes);
    std::vector<ggml_tensor*> parameters;
    std::vector<ggml_tensor*> accumulators;
    int64_t parameter_bytes = 0;
    for (ggml_tensor* node : nodes_of(*graph.nodes)) {
        accumulators.push_back(is_parameter(*node) ? accumulator_of(*node) : nullptr);
        if (!is_parameter(*node)) continue;
        parameters.push_back(node);
        parameter_bytes += static_cast<int64_t>(bytes_of(*node));
    }
    Seed seed{&loss, one_};
    if (!has_static_graphs() && params_.loss_type == GGML_OPT_LOSS_TYPE_CROSS_ENTROPY &&
        outputs_->type == GGML_TYPE_F32) {
        // Labels are as large as the logits, and their last use is in making the logits' gradient.
        const Expression share = Expression(context, one_).scaled(1 / static_cast<float>(params_.opt_period));
        ggml_tensor* const labels = objective_.labels;
        seed = {outputs_, share.apply(GGML_OP_CROSS_ENTROPY_LOSS_BACK, {outputs_, labels}, {}, {.over = labels})};
    }
    build_backward(context, *graph.nodes, {&seed, 1}, accumulators);
    const bool plans_labels = objective_.labels != nullptr && objective_.labels->data == nullptr;
    const int64_t budget =
        activation_budget(parameter_bytes) - (plans_labels ? static_cast<int64_t>(bytes_of(*objective_.labels)) : 0);
    recompute_activations(context, *graph.nodes, static_cast<int>(accumulators.size()), budget);
    if (pass != stepping) return;

    std::vector<ggml_tensor*> updates;
    for (ggml_tensor* parameter : parameters) {
        ggml_tensor* const gradient = gradient_of(*graph.nodes, *parameter).value;
        if (gradient == nullptr) continue;
        const auto [first, second] = states_.at(parameter->data).moments;
        const Wanted in_place{.over = parameter};
        updates.push_back(
            first != nullptr ? new_node(context, GGML_OP_OPT_STEP_ADAMW,
                                        {parameter, gradient, first, second, settings_}, {}, in_place)
                             : new_node(context, GGML_OP_OPT_STEP_SGD, {parameter, gradient, settings_}, {}, in_place));
        set_name(*updates.back(), name_of(*parameter), " (updated)");
    }
    add_updates(*graph.nodes, updates);
}

void Trainer::allocate(bool backward) {
    require(!is_ready_, "ggml_opt_alloc: the last batch has not been through ggml_opt_eval");
    require(forward_ != nullptr, "ggml_opt_alloc: there is no graph. Give one to ggml_opt_prepare_alloc.");
    require(!backward || params_.build_type != GGML_OPT_BUILD_TYPE_FORWARD,
            "this optimiser was made for forward passes only");
    const bool takes_steps = params_.build_type == GGML_OPT_BUILD_TYPE_OPT;
    pass_ = !backward                                                      ? forward_only
            : takes_steps && batches_since_step_ + 1 == params_.opt_period ? stepping
                                                                           : accumulating;
    if (backward && takes_steps && batches_since_step_ == 0) reset(false);

    Graph& graph = graphs_[has_static_graphs() ? pass_ : 0];
    if (!has_static_graphs() || graph.nodes == nullptr || graph.nodes != allocated_) {
        ggml_backend_sched_reset(params_.backend_sched);
        allocated_ = nullptr;
        if (!has_static_graphs() || graph.nodes == nullptr) graph = build(pass_);
        if (!ggml_backend_sched_alloc_graph(params_.backend_sched, graph.nodes)) fail("{}", tenon_last_error());
        allocated_ = graph.nodes;
    }
    is_ready_ = true;
}

void Trainer::set_step_settings() {
    require(params_.get_opt_pars != nullptr, "the optimiser has no function that gives its parameters");
    const auto [adamw, sgd] = params_.get_opt_pars(params_.get_opt_pars_ud);
    const auto require_share = [](float value, const char* what) {
        require(value >= 0 && value <= 1, "{} must be from 0 to 1, not {}", what, value);
    };
    const bool is_sgd = params_.optimizer == GGML_OPT_OPTIMIZER_TYPE_SGD;
    const float rate = is_sgd ? sgd.alpha : adamw.alpha;
    require(rate > 0, "the learning rate must be positive, not {}", rate);
    require_share(is_sgd ? sgd.wd : adamw.wd, "the weight decay");
    if (is_sgd) {
        const ir::SgdSettings settings{sgd.alpha, sgd.wd};
        return write_tensor(*settings_, &settings, 0, sizeof settings);
    }
    require_share(adamw.beta1, "beta1");
    require_share(adamw.beta2, "beta2");
    require(adamw.eps >= 0, "epsilon cannot be {}", adamw.eps);
    const auto correction = [&](float beta) { return static_cast<float>(1 / (1 - std::pow(beta, steps_ + 1))); };
    const ir::AdamWSettings settings{
        rate, adamw.beta1, adamw.beta2, adamw.eps, adamw.wd, correction(adamw.beta1), correction(adamw.beta2)};
    write_tensor(*settings_, &settings, 0, sizeof settings);
}

void Trainer::evaluate(ggml_opt_result* result) {
    require(std::exchange(is_ready_, false), "ggml_opt_eval: no batch has been through ggml_opt_alloc");
    if (!has_static_graphs()) forward_ = nullptr;
    if (pass_ == stepping) set_step_settings();
    const ggml_status status = ggml_backend_sched_graph_compute(params_.backend_sched, allocated_);
    require(status == GGML_STATUS_SUCCESS, "{}",
            status == GGML_STATUS_ABORTED ? "training was stopped" : tenon_last_error());
    if (pass_ == accumulating) ++batches_since_step_;
    if (pass_ == stepping) {
        batches_since_step_ = 0;
        ++steps_;
    }
    if (result != nullptr) record(*result);
}

void Trainer::record(ggml_opt_result& result) const {
    const int64_t points = outputs_->ne[1];
    const bool averages = is_averaged(params_.loss_type);
    require(
        result.losses.empty() || (result.averages == averages && result.points == points * std::ssize(result.losses)),
        "a result cannot take batches of different sizes or kinds of loss");
    float loss = 0;
    read_into(std::span(&loss, 1), objective_.loss);
    result.losses.push_back(averages ? loss * static_cast<float>(params_.opt_period) : loss);
    result.averages = averages;
    result.points += points;
    if (objective_.predictions == nullptr) return result.correct.reset();

    result.predictions.resize(result.predictions.size() + points);
    read_into(std::span(result.predictions).last(points), objective_.predictions);
    int64_t correct = 0;
    read_into(std::span(&correct, 1), objective_.correct);
    if (result.correct) *result.correct += correct;
}

void Trainer::reset(bool with_optimizer) {
    batches_since_step_ = 0;
    if (with_optimizer) steps_ = 0;
    for (const auto& [data, state] : states_) {
        if (state.accumulator != nullptr) ggml_set_zero(state.accumulator);
        if (with_optimizer && state.moments[0] != nullptr) std::ranges::for_each(state.moments, ggml_set_zero);
    }
}

}  // namespace tenon::abi
