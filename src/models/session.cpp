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

void Session::require_room_for(std::span<const Token> tokens) {
    require(!tokens.empty(), "there are no tokens to evaluate");
    require(std::ssize(tokens) <= context() - position(), "{} tokens do not fit: the context is {}, and {} are in use",
            tokens.size(), context(), position());
    const int64_t vocabulary = model_.hyperparameters().vocabulary;
    for (const Token token : tokens) {
        require(token >= 0 && token < vocabulary, "token {} is outside the vocabulary of {}", token, vocabulary);
    }
    require(position() == 0 || !state_lost_,
            "an evaluation that did not finish has changed this model's recurrent state; rewind to 0 and start again");
}

const Graph& Session::compute(std::span<const Token> tokens, int64_t start, Logits logits, bool may_stop) {
    if (start == 0) runner_.cache().clear_state();
    logits_ = {};
    if (options_.cancelled && options_.cancelled()) throw Cancelled();
    const Graph& graph = runner_.prepare(start, std::ssize(tokens), logits);
    set_inputs(graph, tokens.first(graph.shape.tokens), start);
    state_lost_ = model_.hyperparameters().has_recurrent_layers();
    if (!runner_.compute(state_lost_ && !may_stop ? nullptr : options_.cancelled)) throw Cancelled();
    return graph;
}

std::span<const float> Session::evaluate(std::span<const Token> tokens) {
    require_room_for(tokens);
    for (int64_t done = 0; done < std::ssize(tokens);) {
        const Graph& graph = compute(tokens.subspan(done), position() + done, Logits::last, tokens.size() > 1);
        done += graph.shape.tokens;
        if (done == std::ssize(tokens)) logits_ = read_logits(graph.logits);
    }
    state_lost_ = false;
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    return logits_;
}

void Session::evaluate_while(std::span<const Token> tokens,
                             const std::function<bool(std::span<const float>)>& goes_on) {
    require_room_for(tokens);
    if (tokens.size() == 1 || most_drafted() == 0 || position() == 0) {
        goes_on(evaluate(tokens.first(1)));
        return;
    }
    remember_state();
    const Graph& graph =
        compute(tokens.first(std::min(std::ssize(tokens), most_drafted() + 1)), position(), Logits::each, false);
    const auto logits_after = [&](int64_t count) {
        return std::span(static_cast<const float*>(graph.logits->data) + (count - 1) * graph.logits->ne[0],
                         graph.logits->ne[0]);
    };
    int64_t kept = 1;
    while (goes_on(logits_after(kept)) && kept < graph.shape.tokens) ++kept;
    if (kept < graph.shape.tokens && state_lost_) {
        runner_.cache().restore_state();
        state_lost_ = false;
        evaluate(tokens.first(kept));
        return;
    }
    state_lost_ = false;
    logits_ = logits_after(kept);
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.begin() + kept);
}

void Session::remember_state() {
    if (most_drafted() == 0 || state_lost_) return;
    runner_.cache().set_state_aside();
    remembered_ = position();
}

void Session::rewind(int64_t position) {
    require(position >= 0 && position <= this->position(), "cannot rewind to token {} of {}", position, tokens_.size());
    if (position > 0 && position < this->position() && model_.hyperparameters().has_recurrent_layers()) {
        require(remembered_ > 0 && remembered_ <= position,
                "cannot rewind to token {} of {}: a model with recurrent layers can only go back to 0", position,
                tokens_.size());
        const std::vector<Token> since(tokens_.begin() + remembered_, tokens_.begin() + position);
        runner_.cache().restore_state();
        state_lost_ = false;
        tokens_.resize(remembered_);
        if (!since.empty()) evaluate(since);
    }
    tokens_.resize(position);
    if (position < remembered_) remembered_ = 0;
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
