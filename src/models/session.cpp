#include "models/session.h"

#include <algorithm>
#include <numeric>

#include "base/thread_pool.h"
#include "models/library.h"

namespace tenon::models {
namespace {

SessionOptions resolve(SessionOptions options, const Hyperparameters& model) {
    require(options.context >= 0 && options.context <= INT32_MAX, "a context of {} tokens is out of range",
            options.context);
    require(options.batch > 0, "a batch of {} tokens is out of range", options.batch);
    if (options.context == 0) options.context = model.context;
    if (options.threads <= 0) options.threads = available_cpus();
    options.batch = std::min(options.batch, options.context);
    return options;
}

/// The model's device, and then the CPU for the ops that it lacks.
std::vector<ggml_backend_ptr> open_backends(const std::string& device) {
    std::vector<ggml_backend_ptr> backends;
    backends.push_back(open_device(device));
    if (ggml_backend_dev_type(ggml_backend_get_device(backends[0].get())) != GGML_BACKEND_DEVICE_TYPE_CPU) {
        backends.push_back(open_device("CPU"));
    }
    return backends;
}

void configure(ggml_backend_t backend, SessionOptions& options) {
    ggml_backend_dev_t device = ggml_backend_get_device(backend);
    if (const auto set = device_function<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")) {
        set(backend, options.threads);
    }
    const auto set = device_function<ggml_backend_set_abort_callback_t>(device, "ggml_backend_set_abort_callback");
    if (set != nullptr && options.cancelled) {
        const auto poll = [](void* data) { return static_cast<SessionOptions*>(data)->cancelled(); };
        set(backend, poll, &options);
    }
}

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
      backends_(open_backends(model.device())),
      cache_(model.hyperparameters(), options_.context, !options_.flash_attention, backends_[0].get()) {
    std::vector<ggml_backend_t> handles;
    for (const ggml_backend_ptr& backend : backends_) {
        configure(backend.get(), options_);
        handles.push_back(backend.get());
    }
    const size_t nodes = GraphBuilder::most_nodes(model.hyperparameters());
    scheduler_.reset(checked(ggml_backend_sched_new(handles.data(), nullptr, handles.size(), nodes, false, true)));

    const Graph largest = GraphBuilder::build(model_, cache_, {.tokens = options_.batch, .cells = cache_.cells()});
    checked(ggml_backend_sched_reserve(scheduler_.get(), largest.nodes), "cannot prepare to compute");
}

std::span<const float> Session::evaluate(std::span<const Token> tokens) {
    const int64_t count = std::ssize(tokens);
    require(count > 0, "there are no tokens to evaluate");
    require(count <= context() - position_, "{} tokens do not fit: the context is {}, and {} are in use", count,
            context(), position_);
    const int64_t vocabulary = model_.hyperparameters().vocabulary;
    for (const Token token : tokens) {
        require(token >= 0 && token < vocabulary, "token {} is outside the vocabulary of {}", token, vocabulary);
    }

    logits_ = {};
    for (int64_t done = 0; done < count; done += options_.batch) {
        const int64_t size = std::min(options_.batch, count - done);
        evaluate_batch(tokens.subspan(done, size), position_ + done, done + size == count);
    }
    logits_ = read_logits();
    position_ += count;
    return logits_;
}

void Session::rewind(int64_t position) {
    require(position >= 0 && position <= position_, "cannot rewind to token {} of {}", position, position_);
    position_ = position;
    logits_ = {};
}

void Session::evaluate_batch(std::span<const Token> tokens, int64_t start, bool want_logits) {
    if (options_.cancelled && options_.cancelled()) throw Cancelled();
    const int64_t count = std::ssize(tokens);
    prepare_graph({.tokens = count, .cells = cache_.expose(start + count), .logits = want_logits});
    set_inputs(tokens, start);
    const ggml_status status = ggml_backend_sched_graph_compute(scheduler_.get(), graph_.nodes);
    if (status == GGML_STATUS_ABORTED) throw Cancelled();
    checked(status == GGML_STATUS_SUCCESS, "cannot compute");
}

void Session::prepare_graph(GraphShape shape) {
    if (shape == graph_.shape) return;
    ggml_backend_sched_reset(scheduler_.get());
    graph_ = {};
    Graph next = GraphBuilder::build(model_, cache_, shape);
    checked(ggml_backend_sched_alloc_graph(scheduler_.get(), next.nodes), "cannot prepare to compute");
    graph_ = std::move(next);
}

void Session::set_inputs(std::span<const Token> tokens, int64_t start) {
    ggml_backend_tensor_set(graph_.tokens, tokens.data(), 0, tokens.size_bytes());
    set_counting<int32_t>(graph_.positions, start);
    set_counting<int64_t>(graph_.cells, start);
    set_counting<int32_t>(graph_.last, std::ssize(tokens) - 1);
    set_mask(graph_.causal_mask, start, context());
    set_mask(graph_.window_mask, start, model_.hyperparameters().window);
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

std::span<const float> Session::read_logits() {
    const ggml_tensor* logits = graph_.logits;
    const auto count = static_cast<size_t>(logits->ne[0]);
    if (ggml_backend_buffer_is_host(logits->buffer)) return {static_cast<const float*>(logits->data), count};
    logits_copy_.resize(count);
    ggml_backend_tensor_get(logits, logits_copy_.data(), 0, ggml_nbytes(logits));
    return logits_copy_;
}

}  // namespace tenon::models
