#pragma once

#include "models/graph/cache.h"
#include "models/training/adapter.h"

namespace tenon::models {

/// Which tokens' logits a graph gives. With none, it only fills the cache.
enum class Logits { none, last, each };

/// All that a graph depends on besides its inputs' values.
struct GraphShape {
    int64_t tokens = 0;
    int64_t cells = 0;  ///< of the KV cache, that attention reads
    Logits logits = Logits::last;

    bool operator==(const GraphShape&) const = default;
};

/// One batch through a model. An input that no node reads is null.
struct Graph {
    GraphShape shape;
    ggml_context_ptr context;
    ggml_cgraph* nodes = nullptr;

    ggml_tensor* tokens = nullptr;       ///< I32
    ggml_tensor* positions = nullptr;    ///< I32
    ggml_tensor* cells = nullptr;        ///< I64: where in the cache each token goes
    ggml_tensor* last = nullptr;         ///< I32: the index of the last token
    ggml_tensor* causal_mask = nullptr;  ///< F16, cells by tokens
    ggml_tensor* window_mask = nullptr;  ///< the same, for the layers that slide
    ggml_tensor* logits = nullptr;

    // Only in training, where there is no cache and a batch has several texts end to end. The inputs are F32.
    ggml_tensor* in_text = nullptr;     ///< a row for each token: 1, or 0 between texts
    ggml_tensor* forgetting = nullptr;  ///< the same: 0, or far below it where a text starts
    ggml_tensor* no_state = nullptr;    ///< zeros
    ggml_tensor* hidden = nullptr;      ///< what the output matrix would multiply
};

/// The steps that blocks are made of. It emits the ops that llama.cpp does, in the same order, so that a fusion
/// written for one serves the other.
class GraphBuilder {
public:
    static size_t most_nodes(const Hyperparameters& model);
    static Graph build(const Weights& weights, const Cache& cache, GraphShape shape);
    /// Stops short of the logits, and has room for a backward pass.
    static Graph build_for_training(const Weights& weights, const Adapter& adapter, int64_t tokens);
    static ggml_tensor* logits_of(ggml_context* context, const Weights& weights, ggml_tensor* hidden);

    ggml_context* context() const { return graph_.context.get(); }
    const Hyperparameters& model() const { return weights_.hyperparameters(); }

    /// Of the current layer.
    ggml_tensor* weight(const std::string& name) const { return weights_.find(prefix_ + name); }
    /// Null in training.
    const Cache::Layer* cache() const { return cache_ != nullptr ? &cache_->layer(layer_) : nullptr; }
    ggml_tensor* in_text();
    ggml_tensor* forgetting();
    ggml_tensor* no_state();

    /// Adds a node to the graph now, whether or not the logits depend on it.
    ggml_tensor* emit(ggml_tensor* node);
    /// Multiplies by the current layer's NAME.weight, and adds NAME.bias and an adapter's change if there are such.
    ggml_tensor* project(const char* name, ggml_tensor* x);
    /// RMS norm, scaled by the current layer's NAME.weight.
    ggml_tensor* normalise(const char* name, ggml_tensor* x);
    /// From a row for each token to a row for each head of each token.
    ggml_tensor* split_heads(ggml_tensor* x);
    ggml_tensor* rotate(ggml_tensor* heads);
    /// Stores the keys and values, and attends over the cache. Gives a row for each token.
    ggml_tensor* attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values);
    /// Each token's row, or in the last layer only those whose logits are wanted. A mixer's result must have passed
    /// through this.
    ggml_tensor* still_wanted(ggml_tensor* rows);

private:
    GraphBuilder(const Weights& weights, const Cache* cache, const Adapter* adapter, GraphShape shape, size_t nodes);

    /// Gives the hidden state, or null if no logits are wanted.
    ggml_tensor* add_layers();
    ggml_tensor* add_feed_forward(ggml_tensor* x);
    void store(ggml_tensor* keys, ggml_tensor* values);
    ggml_tensor* input(ggml_tensor*& slot, const char* name, ggml_type type, int64_t length, int64_t rows = 1);
    bool in_last_layer() const { return layer_ == model().layers - 1; }

    const Weights& weights_;
    const Cache* cache_;
    const Adapter* adapter_;
    Graph graph_;
    int64_t layer_ = 0;
    std::string prefix_;
};

}  // namespace tenon::models
