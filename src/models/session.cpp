#include "models/session.h"

#include <algorithm>
#include <numeric>

#include "models/library.h"

namespace tenon::models {
namespace {

template <class Index>
void set_counting(ggml_tensor* input, int64_t first) {
    if (input == nullptr) return;
    std::vector<Index> indices(input->ne[0]);
    std::iota(indices.begin(), indices.end(), static_cast<Index>(first));
    ggml_backend_tensor_set(input, indices.data(), 0, ggml_nbytes(input));
}

}  // namespace

Session::Session(const Model& model, SessionOptions options)
    : model_(model),
      options_(resolve(std::move(options), model.hyperparameters())),
      runner_(model.weights(), options_) {}

std::span<const float> Session::evaluate(std::span<const Token> tokens) {
    const int64_t count = std::ssize(tokens);
    require(count > 0, "there are no tokens to evaluate");
    require(count <= context() - position_, "{} tokens do not fit: the context is {}, and {} are in use", count,
            context(), position_);
    const int64_t vocabulary = model_.hyperparameters().vocabulary;
    for (const Token token : tokens) {
        require(token >= 0 && token < vocabulary, "token {} is outside the vocabulary of {}", token, vocabulary);
    }

    const bool recurrent = model_.hyperparameters().has_recurrent_layers();
    require(position_ == 0 || !state_lost_,
            "an evaluation that did not finish has changed this model's recurrent state; rewind to 0 and start again");
    if (position_ == 0) runner_.cache().clear_state();

    logits_ = {};
    for (int64_t done = 0; done < count;) {
        if (options_.cancelled && options_.cancelled()) throw Cancelled();
        const Graph& graph = runner_.prepare(position_ + done, count - done);
        set_inputs(graph, tokens.subspan(done, graph.shape.tokens), position_ + done);
        state_lost_ = recurrent;
        if (!runner_.compute(recurrent && count == 1 ? nullptr : options_.cancelled)) throw Cancelled();
        done += graph.shape.tokens;
        if (done == count) logits_ = read_logits(graph.logits);
    }
    state_lost_ = false;
    position_ += count;
    return logits_;
}

void Session::rewind(int64_t position) {
    require(position >= 0 && position <= position_, "cannot rewind to token {} of {}", position, position_);
    require(position == 0 || position == position_ || !model_.hyperparameters().has_recurrent_layers(),
            "cannot rewind to token {} of {}: a model with recurrent layers can only go back to 0", position,
            position_);
    position_ = position;
    logits_ = {};
}

void Session::set_inputs(const Graph& graph, std::span<const Token> tokens, int64_t start) {
    ggml_backend_tensor_set(graph.tokens, tokens.data(), 0, tokens.size_bytes());
    set_counting<int32_t>(graph.positions, start);
    set_counting<int64_t>(graph.cells, start);
    set_counting<int32_t>(graph.last, std::ssize(tokens) - 1);
    set_mask(graph.causal_mask, start, context());
    set_mask(graph.window_mask, start, model_.hyperparameters().window);
}

void Session::set_mask(ggml_tensor* mask, int64_t start, int64_t window) {
    if (mask == nullptr) return;
    constexpr ggml_fp16_t hidden = 0xfc00;  // minus infinity
    const int64_t cells = mask->ne[0];
    // Each token's row is the row before it, moved along by one.
    mask_.assign(cells, hidden);
    std::fill(mask_.begin() + std::max<int64_t>(start - window, 0), mask_.begin() + start, 0);
    for (int64_t row = 0; row < mask->ne[1]; ++row) {
        const int64_t position = start + row;
        mask_[position] = 0;
        if (position >= window) mask_[position - window] = hidden;
        ggml_backend_tensor_set(mask, mask_.data(), row * mask->nb[1], mask->nb[1]);
    }
}

std::span<const float> Session::read_logits(const ggml_tensor* logits) {
    const auto count = static_cast<size_t>(logits->ne[0]);
    if (ggml_backend_buffer_is_host(logits->buffer)) return {static_cast<const float*>(logits->data), count};
    if (!logits_copy_) {
        ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(logits->buffer));
        ggml_backend_buffer_type_t type = ggml_backend_dev_host_buffer_type(device);
        if (type == nullptr) type = ggml_backend_cpu_buffer_type();
        logits_copy_.reset(checked(ggml_backend_buft_alloc_buffer(type, ggml_nbytes(logits)), "the logits do not fit"));
    }
    auto* const copy = static_cast<float*>(ggml_backend_buffer_get_base(logits_copy_.get()));
    ggml_backend_tensor_get(logits, copy, 0, ggml_nbytes(logits));
    return {copy, count};
}

}  // namespace tenon::models
