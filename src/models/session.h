#pragma once

#include <span>
#include <vector>

#include "models/graph/runner.h"
#include "models/hub/locate.h"
#include "models/model.h"

namespace tenon::models {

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
    int64_t position() const { return std::ssize(tokens_); }
    std::span<const Token> tokens() const { return tokens_; }
    /// SessionOptions::drafted, or 0 on a device whose results depend on the batch.
    int64_t most_drafted() const { return runner_.most_drafted(); }
    /// The buffers that it and the model have now, which are all that they will need.
    MemoryUse memory() const { return runner_.memory(); }

    /// Appends tokens and returns the logits that follow the last. If it throws, none was appended.
    ///
    /// Recurrent layers cannot go back, so with them a call that is cancelled midway leaves the session unusable until
    /// `rewind(0)`. Their single tokens are therefore only cancelled before they begin.
    std::span<const float> evaluate(std::span<const Token> tokens);

    /// Appends a token, and up to `most_drafted()` guesses after it for as long as `goes_on` is true of the logits that
    /// follow the token before. All are computed as one batch. It may leave guesses out.
    void evaluate_while(std::span<const Token> tokens, const std::function<bool(std::span<const float>)>& goes_on);

    /// What `evaluate` last returned. Valid until the next `evaluate` or `rewind`, and empty if there is none.
    std::span<const float> logits() const { return logits_; }

    /// Forgets the tokens from `position` on. With recurrent layers that must be all of them or none, or leave those
    /// that it had at `remember_state`; any since then that stay are evaluated again.
    void rewind(int64_t position = 0);
    /// Does nothing unless `most_drafted()` is above 0.
    void remember_state();

private:
    void require_room_for(std::span<const Token> tokens);
    /// Runs the graph for the first of `tokens`, which follow `start` others.
    const Graph& compute(std::span<const Token> tokens, int64_t start, Logits logits, bool may_stop);
    void set_inputs(const Graph& graph, std::span<const Token> tokens, int64_t start);
    void set_mask(ggml_tensor* mask, int64_t start, int64_t window);
    std::span<const float> read_logits(const ggml_tensor* logits);

    const Model& model_;
    SessionOptions options_;
    GraphRunner runner_;
    std::vector<Token> tokens_;
    /// The position whose recurrent state the cache has set aside, or 0.
    int64_t remembered_ = 0;
    /// Whether the recurrent state has gone beyond the tokens.
    bool state_lost_ = false;
    std::span<const float> logits_;
    /// For logits that are on a GPU. It is pinned if it can be, so that they arrive without a second copy.
    ggml_backend_buffer_ptr logits_copy_;
    std::vector<ggml_fp16_t> mask_;
};

}  // namespace tenon::models
