#pragma once

#include <array>
#include <random>
#include <unordered_map>
#include <vector>

#include "abi/training/result.h"
#include "ggml-cpp.h"
#include "ggml-opt.h"

namespace tenon::abi {

/// The loss of a batch and, for logits, what was predicted. Those that the loss lacks are null.
struct Objective {
    ggml_tensor* labels = nullptr;
    ggml_tensor* loss = nullptr;
    ggml_tensor* predictions = nullptr;
    ggml_tensor* correct = nullptr;
};

/// Takes batches through a client's forward graph, a loss, the backward pass and an optimiser.
class Trainer {
public:
    explicit Trainer(const ggml_opt_params& params);

    const ggml_opt_params& params() const { return params_; }
    bool has_static_graphs() const { return params_.ctx_compute != nullptr; }
    ggml_tensor* inputs() const { return inputs_; }
    ggml_tensor* outputs() const { return outputs_; }
    const Objective& objective() const { return objective_; }
    ggml_tensor* accumulator_of(const ggml_tensor& node) const;

    /// Only without static graphs.
    void set_graph(const ggml_cgraph& forward, ggml_tensor& inputs, ggml_tensor& outputs);
    void allocate(bool backward);
    void evaluate(ggml_opt_result* result);
    void reset(bool with_optimizer);

    /// It starts as ggml's does, so that data sets are shuffled alike.
    std::mt19937 random;  // NOLINT(cert-msc32-c, cert-msc51-cpp)

private:
    enum Pass { forward_only, accumulating, stepping };

    /// What lasts from one batch to the next for a parameter. Those that are not needed are null.
    struct State {
        ggml_tensor* accumulator = nullptr;
        std::array<ggml_tensor*, 2> moments{};
    };
    struct Pool {
        ggml_context_ptr context;
        ggml_backend_buffer_ptr buffer;
    };
    struct Graph {
        ggml_context_ptr context;
        ggml_cgraph* nodes = nullptr;
    };

    bool accumulates() const;
    void add_states(const ggml_cgraph& forward);
    Graph build(Pass pass);
    void add_backward_pass(Graph& graph, ggml_tensor& loss, Pass pass);
    void set_step_settings();
    void record(ggml_opt_result& result) const;

    ggml_opt_params params_;
    ggml_tensor* inputs_;
    ggml_tensor* outputs_;
    Objective objective_;
    const ggml_cgraph* forward_ = nullptr;

    Pool constants_;
    /// The loss's own gradient.
    ggml_tensor* one_;
    ggml_tensor* settings_;
    /// With static graphs, these hold the objective and the forward graph.
    Pool results_;
    ggml_context_ptr forward_context_;

    /// By the parameter's data, since a client may describe that anew for each batch.
    std::unordered_map<const void*, State> states_;
    std::vector<Pool> state_pools_;

    std::array<Graph, 3> graphs_;
    /// The graph that the scheduler was last given, and whether a batch awaits it.
    Pass pass_ = forward_only;
    ggml_cgraph* allocated_ = nullptr;
    bool is_ready_ = false;
    int64_t steps_ = 0;
    int32_t batches_since_step_ = 0;
};

}  // namespace tenon::abi

struct ggml_opt_context : tenon::abi::Trainer {
    using Trainer::Trainer;
};
