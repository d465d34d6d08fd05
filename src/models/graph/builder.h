#pragma once

#include "models/graph/cache.h"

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
};

/// The steps that blocks are made of. It emits the ops that llama.cpp does, in the same order, so that a fusion
/// written for one serves the other.
class GraphBuilder {
public:
    static size_t most_nodes(const Hyperparameters& model);
    static Graph build(const Weights& weights, const Cache& cache, GraphShape shape);

    ggml_context* context() const { return graph_.context.get(); }
    const Hyperparameters& model() const { return weights_.hyperparameters(); }

    /// Of the current layer.
    ggml_tensor* weight(const std::string& name) const { return weights_.find(prefix_ + name); }
    const Cache::Layer& cache() const { return cache_.layer(layer_); }

    /// Adds a node to the graph now, whether or not the logits depend on it.
    ggml_tensor* emit(ggml_tensor* node);
    /// Multiplies by the current layer's NAME.weight, and adds NAME.bias if there is one.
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
    GraphBuilder(const Weights& weights, const Cache& cache, GraphShape shape);

    void add_model();
    void store(ggml_tensor* keys, ggml_tensor* values);
    ggml_tensor* input(ggml_tensor*& slot, const char* name, ggml_type type, int64_t length, int64_t rows = 1);
    bool in_last_layer() const { return layer_ == model().layers - 1; }

    const Weights& weights_;
    const Cache& cache_;
    Graph graph_;
    int64_t layer_ = 0;
    std::string prefix_;
};

}  // namespace tenon::models
