#include "models/graph/builder.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "models/architecture.h"
#include "models/library.h"

namespace tenon::models {
namespace {

/// The feed-forward block has the widest activations, and a backward pass needs those of only this many tokens.
constexpr int64_t trained_tokens_at_once = 512;

}  // namespace

size_t GraphBuilder::most_nodes(const Hyperparameters& model) {
    constexpr size_t per_layer = 64;
    return (model.layers + 1) * per_layer;
}

Graph GraphBuilder::build(const Weights& weights, const Cache& cache, GraphShape shape) {
    GraphBuilder builder(weights, &cache, nullptr, shape, most_nodes(weights.hyperparameters()));
    if (ggml_tensor* hidden = builder.add_layers()) {
        builder.graph_.logits = ggml_set_name(logits_of(builder.context(), weights, hidden), "logits");
        ggml_set_output(builder.emit(builder.graph_.logits));
    }
    return std::move(builder.graph_);
}

Graph GraphBuilder::build_for_training(const Weights& weights, const Adapter& adapter, int64_t tokens) {
    // The adapter, the gradients, what is computed again and the loss take less than this for each forward node.
    constexpr size_t growth = 16;
    const size_t nodes = most_nodes(weights.hyperparameters()) * growth * divide_up(tokens, trained_tokens_at_once);
    GraphBuilder builder(weights, nullptr, &adapter, {tokens, tokens, Logits::each}, nodes);
    builder.graph_.hidden = builder.emit(builder.add_layers());
    return std::move(builder.graph_);
}

GraphBuilder::GraphBuilder(const Weights& weights, const Cache* cache, const Adapter* adapter, GraphShape shape,
                           size_t nodes)
    : weights_(weights), cache_(cache), adapter_(adapter) {
    const bool trains = adapter != nullptr;
    const size_t size = nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(nodes, trains);
    graph_.shape = shape;
    graph_.context.reset(checked(ggml_init({size, nullptr, true})));
    graph_.nodes = ggml_new_graph_custom(context(), nodes, trains);
}

ggml_tensor* GraphBuilder::add_layers() {
    ggml_tensor* x = ggml_get_rows(context(), weights_.find("token_embd.weight"),
                                   input(graph_.tokens, "tokens", GGML_TYPE_I32, graph_.shape.tokens));
    for (layer_ = 0; layer_ < model().layers; ++layer_) {
        prefix_ = layer_prefix(layer_);
        ggml_tensor* mixed = mixer_of(model(), layer_).build(*this, normalise("attn_norm", x));
        // The cache is filled by now, and what the last layer goes on to compute serves only the logits.
        if (in_last_layer() && graph_.shape.logits == Logits::none) return nullptr;
        x = ggml_add(context(), mixed, still_wanted(x));
        x = ggml_add(context(), add_feed_forward(normalise(model().architecture->feed_forward_norm, x)), x);
    }
    prefix_.clear();
    return normalise("output_norm", x);
}

ggml_tensor* GraphBuilder::add_feed_forward(ggml_tensor* x) {
    const Block& block = model().architecture->feed_forward;
    if (adapter_ == nullptr || x->ne[1] <= trained_tokens_at_once) return block.build(*this, x);
    ggml_tensor* joined = nullptr;
    for (int64_t first = 0; first < x->ne[1]; first += trained_tokens_at_once) {
        const int64_t count = std::min(trained_tokens_at_once, x->ne[1] - first);
        ggml_tensor* part = block.build(*this, ggml_view_2d(context(), x, x->ne[0], count, x->nb[1], first * x->nb[1]));
        joined = joined != nullptr ? ggml_concat(context(), joined, part, 1) : part;
    }
    return joined;
}

ggml_tensor* GraphBuilder::logits_of(ggml_context* context, const Weights& weights, ggml_tensor* hidden) {
    ggml_tensor* logits = ggml_mul_mat(context, weights.output_matrix(), hidden);
    ggml_tensor* bias = weights.find("output.bias");
    return bias != nullptr ? ggml_add(context, logits, bias) : logits;
}

ggml_tensor* GraphBuilder::in_text() {
    return input(graph_.in_text, "in_text", GGML_TYPE_F32, 1, graph_.shape.tokens);
}

ggml_tensor* GraphBuilder::forgetting() {
    return input(graph_.forgetting, "forgetting", GGML_TYPE_F32, 1, graph_.shape.tokens);
}

ggml_tensor* GraphBuilder::no_state() {
    return input(graph_.no_state, "no_state", GGML_TYPE_F32, model().delta_net.state_size());
}

ggml_tensor* GraphBuilder::emit(ggml_tensor* node) {
    ggml_build_forward_expand(graph_.nodes, node);
    return node;
}

ggml_tensor* GraphBuilder::project(const char* name, ggml_tensor* x) {
    const std::string stem = prefix_ + name;
    ggml_tensor* y = ggml_set_name(ggml_mul_mat(context(), weights_.find(stem + ".weight"), x), stem.c_str());
    if (ggml_tensor* bias = weights_.find(stem + ".bias")) y = ggml_add(context(), y, bias);
    return adapter_ != nullptr ? ggml_add(context(), y, adapter_->change(context(), stem + ".weight", x)) : y;
}

ggml_tensor* GraphBuilder::normalise(const char* name, ggml_tensor* x) {
    const std::string stem = prefix_ + name;
    x = ggml_rms_norm(context(), x, model().norm_epsilon);
    return ggml_set_name(ggml_mul(context(), x, weights_.find(stem + ".weight")), stem.c_str());
}

ggml_tensor* GraphBuilder::split_heads(ggml_tensor* x) {
    return ggml_reshape_3d(context(), x, model().head_size, x->ne[0] / model().head_size, x->ne[1]);
}

ggml_tensor* GraphBuilder::rotate(ggml_tensor* heads) {
    const Rope& rope = model().rope;
    const bool yarn = rope.scaling == Rope::Scaling::yarn;
    ggml_tensor* positions = input(graph_.positions, "positions", GGML_TYPE_I32, graph_.shape.tokens);
    return ggml_rope_ext(context(), heads, positions, weights_.find("rope_freqs.weight"), rope.dimensions,
                         model().architecture->rope_mode, yarn ? rope.original_context : model().context, rope.base,
                         1 / rope.factor, yarn ? 1 : 0, rope.magnitude, rope.beta_fast, rope.beta_slow);
}

void GraphBuilder::store(ggml_tensor* keys, ggml_tensor* values) {
    const int64_t tokens = graph_.shape.tokens;
    const int64_t channels = model().kv_size();
    ggml_tensor* cells = input(graph_.cells, "cells", GGML_TYPE_I64, tokens);
    const auto write = [&](ggml_tensor* target, ggml_tensor* rows) {
        emit(ggml_set_rows(context(), target, rows, cells));
    };
    const auto merge_heads = [&](ggml_tensor* x) { return ggml_view_2d(context(), x, channels, tokens, x->nb[2], 0); };

    write(cache()->keys, merge_heads(keys));
    if (cache_->transposed_values()) {
        // Each channel is a matrix of rows of one element, and all are written at the same indices.
        write(ggml_reshape_3d(context(), cache()->values, 1, cache_->cells(), channels),
              ggml_permute(context(), ggml_reshape_3d(context(), values, 1, channels, tokens), 0, 2, 1, 3));
    } else {
        write(cache()->values, merge_heads(values));
    }
}

ggml_tensor* GraphBuilder::attend(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values) {
    const Hyperparameters& sizes = model();
    const auto [tokens, cells, logits] = graph_.shape;
    const bool attends = logits != Logits::none || !in_last_layer();

    // The three products become neighbours, with the keys last so that their rotation meets their store.
    if (attends) emit(queries);
    emit(values);
    emit(keys);
    if (cache_ != nullptr) store(keys, values);
    if (!attends) return ggml_reshape_2d(context(), queries, sizes.query_size(), tokens);

    const auto by_head = [&](ggml_tensor* x) { return ggml_permute(context(), x, 0, 2, 1, 3); };
    const auto cached = [&](ggml_tensor* all) {
        return by_head(ggml_view_3d(context(), all, sizes.head_size, sizes.kv_heads, graph_.shape.cells,
                                    ggml_row_size(all->type, sizes.head_size), all->nb[1], 0));
    };
    // A device that makes the mask itself reads the window from the name.
    const std::string sliding = "window_mask." + std::to_string(sizes.window);
    ggml_tensor* mask = sizes.slides(layer_) ? input(graph_.window_mask, sliding.c_str(), GGML_TYPE_F16, cells, tokens)
                                             : input(graph_.causal_mask, "causal_mask", GGML_TYPE_F16, cells, tokens);
    const float scale =
        sizes.attention_scale != 0 ? sizes.attention_scale : 1 / std::sqrt(static_cast<float>(sizes.head_size));
    queries = by_head(queries);
    keys = cache_ != nullptr ? cached(cache()->keys) : by_head(keys);

    if (cache_ == nullptr || !cache_->transposed_values()) {
        values = cache_ != nullptr ? cached(cache()->values) : by_head(values);
        ggml_tensor* result = ggml_flash_attn_ext(context(), queries, keys, values, mask, scale, 0, 0);
        ggml_flash_attn_ext_set_prec(result, GGML_PREC_F32);
        return ggml_reshape_2d(context(), result, sizes.query_size(), tokens);
    }
    ggml_tensor* scores = ggml_mul_mat(context(), keys, queries);
    ggml_mul_mat_set_prec(scores, GGML_PREC_F32);
    values = cache()->values;
    values = ggml_view_3d(context(), values, cells, sizes.head_size, sizes.kv_heads, values->nb[1],
                          sizes.head_size * values->nb[1], 0);
    ggml_tensor* result = ggml_mul_mat(context(), values, ggml_soft_max_ext(context(), scores, mask, scale, 0));
    return ggml_cont_2d(context(), by_head(result), sizes.query_size(), tokens);
}

ggml_tensor* GraphBuilder::still_wanted(ggml_tensor* rows) {
    if (!in_last_layer() || graph_.shape.tokens == 1 || graph_.shape.logits != Logits::last) return rows;
    return ggml_get_rows(context(), rows, input(graph_.last, "last", GGML_TYPE_I32, 1));
}

ggml_tensor* GraphBuilder::input(ggml_tensor*& slot, const char* name, ggml_type type, int64_t length, int64_t rows) {
    if (slot == nullptr) {
        slot = ggml_set_name(ggml_new_tensor_2d(context(), type, length, rows), name);
        ggml_set_input(slot);
    }
    return slot;
}

}  // namespace tenon::models
