#pragma once

#include <functional>
#include <span>
#include <vector>

#include "models/graph/builder.h"
#include "models/hub/locate.h"

namespace tenon::models {

struct SessionOptions {
    /// The most tokens that the session holds; 0 for as many as the model was trained for.
    int64_t context = 4096;
    int64_t batch = 512;
    int threads = 0;  ///< 0 for all that are available
    bool flash_attention = true;
    /// Polled while computing, possibly from other threads; true throws Cancelled.
    std::function<bool()> cancelled = nullptr;
};

/// One text as a model reads it: the KV cache and the means to extend it. For one thread at a time.
class Session {
public:
    /// The model must outlive the session.
    explicit Session(const Model& model, SessionOptions options = {});
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    const Model& model() const { return model_; }
    int64_t context() const { return options_.context; }
    /// How many tokens it holds.
    int64_t position() const { return position_; }

    /// Appends tokens and returns the logits that follow the last. If it throws, none was appended.
    std::span<const float> evaluate(std::span<const Token> tokens);

    /// What `evaluate` last returned. Valid until the next `evaluate` or `rewind`, and empty if there is none.
    std::span<const float> logits() const { return logits_; }

    /// Forgets the tokens from `position` on.
    void rewind(int64_t position = 0);

private:
    void evaluate_batch(std::span<const Token> tokens, int64_t start, bool want_logits);
    void prepare_graph(GraphShape shape);
    void set_inputs(std::span<const Token> tokens, int64_t start);
    void set_mask(ggml_tensor* mask, int64_t start, int64_t window);
    std::span<const float> read_logits();

    const Model& model_;
    SessionOptions options_;
    std::vector<ggml_backend_ptr> backends_;
    KvCache cache_;
    Graph graph_;
    ggml_backend_sched_ptr scheduler_;
    int64_t position_ = 0;
    std::span<const float> logits_;
    std::vector<float> logits_copy_;
    std::vector<ggml_fp16_t> mask_;
};

}  // namespace tenon::models
