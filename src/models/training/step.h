#pragma once

#include "models/graph/builder.h"
#include "models/training/batches.h"

namespace tenon::models {

struct StepOptions {
    int64_t tokens = 512;
    /// Past this, activations are computed again in the backward pass.
    uint64_t compute_bytes = uint64_t{512} << 20;
    int threads = 0;  ///< 0 for all that are available
};

/// The sizes of the buffers that fine-tuning takes, in bytes.
struct TrainingMemory {
    uint64_t weights;
    uint64_t adapter;
    uint64_t optimizer;
    uint64_t compute;

    uint64_t total() const { return weights + adapter + optimizer + compute; }
};

struct Loss {
    double sum = 0;
    int64_t targets = 0;

    double mean() const { return sum / static_cast<double>(targets); }
};

/// Takes batches through a model and its adapter, on the CPU. With measured weights it only gives `memory`.
class TrainingStep {
public:
    TrainingStep(const Weights& weights, const Adapter& adapter, const StepOptions& options);

    /// How many tokens must lie between two texts, so that nothing of one reaches the other.
    static int64_t gap(const Hyperparameters& model);

    TrainingMemory memory() const;

    Loss evaluate(const Batch& batch);
    /// Also takes AdamW's step `number`, counting from 1. The loss is that from before it.
    Loss train(const Batch& batch, int64_t number, float rate, float weight_decay);

private:
    struct Pass {
        Graph graph;
        ggml_tensor* targets = nullptr;   ///< I32: the next token, or -1 where none is to be predicted
        ggml_tensor* share = nullptr;     ///< of one target in the loss
        ggml_tensor* settings = nullptr;  ///< of AdamW
        ggml_tensor* loss = nullptr;      ///< summed over the targets
    };

    Pass build(bool trains) const;
    /// Returns the gradient of the hidden state, if the pass has a `share`.
    ggml_tensor* add_loss(Pass& pass) const;
    void allocate(const Pass& pass);
    /// Returns how many targets there are.
    int64_t set_inputs(const Pass& pass, const Batch& batch) const;
    Loss compute(const Pass& pass, const Batch& batch);

    const Weights& weights_;
    const Adapter& adapter_;
    StepOptions options_;
    ggml_backend_ptr backend_;
    Pass training_;
    Pass evaluating_;
    ggml_backend_sched_ptr scheduler_;
    const Pass* allocated_ = nullptr;
    size_t reserved_ = 0;
};

}  // namespace tenon::models
