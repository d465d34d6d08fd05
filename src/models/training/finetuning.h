#pragma once

#include <optional>

#include "base/error.h"
#include "models/model.h"
#include "models/training/history.h"
#include "models/training/step.h"

namespace tenon::models {

struct FinetuningOptions {
    AdapterOptions adapter;
    StepOptions step;
    int64_t epochs = 3;
    /// Unless negative, it takes the place of `epochs`.
    int64_t steps = -1;
    float rate = 2e-4F;
    /// Whether the rate falls in a line to 0 at the end.
    bool rate_falls = true;
    float weight_decay = 0;
    /// The share of the examples that is not trained on.
    float held_out = 0.05F;
    bool shuffles = true;
    uint64_t seed = 0;
};

/// From the model's header alone.
TrainingMemory plan_finetuning(const ModelFile& file, const FinetuningOptions& options);

/// One run of training an adapter. What it gives depends on neither the threads nor where it was saved and resumed.
class Finetuning {
public:
    Finetuning(const Model& model, std::vector<Example> examples, const FinetuningOptions& options);

    std::span<const Example> training_examples() const { return std::span(examples_).first(training_count_); }
    std::span<const Example> held_out_examples() const { return std::span(examples_).subspan(training_count_); }
    int64_t total_steps() const { return total_steps_; }
    int64_t held_out_batches() const { return std::ssize(held_out_); }
    const History& history() const { return history_; }
    TrainingMemory memory() const { return step_.memory(); }

    // These add to the history, and throw Diverged if a loss or the adapter is not finite.
    void take_step();
    void measure_held_out();

    void write_adapter(AtomicFile& file) const { adapter_.write(file); }
    void save(const std::string& path) const;
    /// Before any step. Throws if the checkpoint is of another model, other data, or options that shape the batches.
    void resume(const std::string& path);

private:
    Batches new_batches() const;
    std::string fingerprint() const;

    const Model& model_;
    FinetuningOptions options_;
    std::vector<Example> examples_;
    size_t training_count_;
    Adapter adapter_;
    TrainingStep step_;
    Batches batches_;
    std::vector<Batch> held_out_;
    int64_t total_steps_;
    History history_;
};

class Diverged : public Error {
public:
    using Error::Error;
};

}  // namespace tenon::models
