#include "models/training/finetuning.h"

#include <algorithm>
#include <cmath>

#include "models/checkpoint/metadata.h"
#include "models/hub/digest.h"

namespace tenon::models {
namespace {

constexpr const char* fingerprint_key = "tenon.finetune.fingerprint";
constexpr const char* training_key = "tenon.finetune.training_loss";
constexpr const char* held_out_steps_key = "tenon.finetune.held_out_steps";
constexpr const char* held_out_key = "tenon.finetune.held_out_loss";

/// So that those at the end, which are held out, are a fair sample.
std::vector<Example> mixed(std::vector<Example> examples, const FinetuningOptions& options) {
    std::mt19937_64 random(options.seed + 1);
    if (options.shuffles) std::ranges::shuffle(examples, random);
    return examples;
}

/// A step is no longer than all the examples together.
FinetuningOptions fitted(FinetuningOptions options, const std::vector<Example>& examples,
                         const Hyperparameters& model) {
    int64_t total = 0;
    for (const Example& example : examples) total += example.length() + TrainingStep::gap(model);
    options.step.tokens = std::min(options.step.tokens, total);
    return options;
}

template <class Value>
std::vector<Value> read_array(const gguf_context* gguf, const char* key, gguf_type type) {
    const int64_t id = gguf_find_key(gguf, key);
    require(id >= 0 && gguf_get_kv_type(gguf, id) == GGUF_TYPE_ARRAY && gguf_get_arr_type(gguf, id) == type,
            "it lacks {}", key);
    const auto* const first = static_cast<const Value*>(gguf_get_arr_data(gguf, id));
    return {first, first + gguf_get_arr_n(gguf, id)};
}

}  // namespace

TrainingMemory plan_finetuning(const ModelFile& file, const FinetuningOptions& options) {
    const Weights weights(file, {}, Backing::measured);
    const Adapter adapter(weights, options.adapter);
    return TrainingStep(weights, adapter, options.step).memory();
}

Finetuning::Finetuning(const Model& model, std::vector<Example> examples, const FinetuningOptions& options)
    : model_(model),
      options_(fitted(options, examples, model.hyperparameters())),
      examples_(mixed(std::move(examples), options)),
      training_count_(examples_.size() - static_cast<size_t>(options.held_out * static_cast<float>(examples_.size()))),
      adapter_(model.weights(), options.adapter),
      step_(model.weights(), adapter_, options_.step),
      batches_(new_batches()),
      total_steps_(std::max<int64_t>(options.steps, 0)) {
    require(training_count_ > 0, "no example is left to train on");
    adapter_.initialise(options.seed);
    for (Batches all = new_batches(); options.steps < 0 && all.epochs_done() < options.epochs; ++total_steps_)
        all.next();
    Batches rest(held_out_examples(), options_.step.tokens, TrainingStep::gap(model.hyperparameters()), {});
    while (!held_out_examples().empty() && rest.epochs_done() == 0) held_out_.push_back(rest.next());
}

Batches Finetuning::new_batches() const {
    return {training_examples(), options_.step.tokens, TrainingStep::gap(model_.hyperparameters()),
            options_.shuffles ? std::optional(options_.seed + 2) : std::nullopt};
}

void Finetuning::take_step() {
    const int64_t done = history_.steps();
    const float left = options_.rate_falls ? 1 - static_cast<float>(done) / static_cast<float>(total_steps_) : 1;
    const double loss = step_.train(batches_.next(), done + 1, options_.rate * left, options_.weight_decay).mean();
    if (!std::isfinite(loss)) throw Diverged(tenon::format("the loss at step {} is not finite", done + 1));
    if (!adapter_.is_finite()) throw Diverged(tenon::format("the gradients at step {} are not finite", done + 1));
    history_.training.push_back(static_cast<float>(loss));
}

void Finetuning::measure_held_out() {
    Loss all;
    for (const Batch& batch : held_out_) {
        const Loss loss = step_.evaluate(batch);
        all = {all.sum + loss.sum, all.targets + loss.targets};
    }
    if (!std::isfinite(all.mean()))
        throw Diverged(tenon::format("the held-out loss at step {} is not finite", history_.steps()));
    history_.held_out_steps.push_back(history_.steps());
    history_.held_out.push_back(static_cast<float>(all.mean()));
}

std::string Finetuning::fingerprint() const {
    Digest digest(Digest::Kind::sha256);
    const auto add = [&](auto values) {
        digest.add({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    };
    digest.add(tenon::format("{} {} {} {} {} {}", options_.adapter.rank, options_.adapter.alpha, options_.step.tokens,
                             training_count_, options_.shuffles, options_.seed));
    // Any other training or quantisation of a model shows in the start of its tensors.
    for (const StoredTensor& tensor : model_.file().checkpoint.tensors)
        add(tensor.bytes.first(std::min<size_t>(tensor.bytes.size(), 4096)));
    for (const Example& example : examples_) {
        digest.add(tenon::format("{} {}", example.length(), example.first_target));
        add(std::span(example.tokens));
    }
    return digest.finish();
}

void Finetuning::save(const std::string& path) const {
    const gguf_context_ptr progress(gguf_init_empty());
    const auto set = [&](const char* key, gguf_type type, const auto& values) {
        gguf_set_arr_data(progress.get(), key, type, values.data(), values.size());
    };
    gguf_set_val_str(progress.get(), fingerprint_key, fingerprint().c_str());
    set(training_key, GGUF_TYPE_FLOAT32, history_.training);
    set(held_out_steps_key, GGUF_TYPE_INT64, history_.held_out_steps);
    set(held_out_key, GGUF_TYPE_FLOAT32, history_.held_out);
    AtomicFile file(path);
    adapter_.write(file, progress.get());
}

void Finetuning::resume(const std::string& path) {
    const Checkpoint stored = open_gguf(path);
    const gguf_context* progress = stored.metadata.get();
    require(
        Metadata(progress).text(fingerprint_key) == fingerprint(),
        "it is of a run with another model, other data, or another --rank, --alpha, -c, --held-out, --seed or order");
    history_ = {read_array<float>(progress, training_key, GGUF_TYPE_FLOAT32),
                read_array<int64_t>(progress, held_out_steps_key, GGUF_TYPE_INT64),
                read_array<float>(progress, held_out_key, GGUF_TYPE_FLOAT32)};
    require(history_.held_out.size() == history_.held_out_steps.size(),
            "its lists of held-out losses differ in length");
    adapter_.read(stored);
    for (int64_t step = 0; step < history_.steps(); ++step) batches_.next();
}

}  // namespace tenon::models
