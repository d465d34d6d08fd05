#include <cmath>

#include "models/graph/blocks.h"
#include "models/graph/builder.h"

namespace tenon::models {
namespace {

std::vector<Weight> delta_net_weights(const Hyperparameters& model, int64_t /*layer*/) {
    const DeltaNet& net = model.delta_net;
    // In transformers the value heads that share a key head are neighbours; ggml repeats the key heads as a whole.
    const auto tiled = [&](int64_t unit, int64_t first = 0) {
        return Rewrite::Interleave{net.key_heads, net.value_heads / net.key_heads, unit, first};
    };
    const Rewrite by_channel = {.outputs = tiled(net.head_size, 2 * net.key_size())};
    const Rewrite by_head = {.outputs = tiled(1)};

    std::vector<Weight> weights;
    const auto add = [&](const char* name, const std::string& hub_name, int64_t length, int64_t rows, Rewrite rewrite) {
        weights.push_back({name, "linear_attn." + hub_name, {{length, rows, 1, 1}}, Weight::required, rewrite});
    };
    add("attn_qkv.weight", "in_proj_qkv.weight", model.embedding, net.channels(), by_channel);
    add("attn_gate.weight", "in_proj_z.weight", model.embedding, net.value_size(), {.outputs = tiled(net.head_size)});
    add("ssm_alpha.weight", "in_proj_a.weight", model.embedding, net.value_heads, by_head);
    add("ssm_beta.weight", "in_proj_b.weight", model.embedding, net.value_heads, by_head);
    add("ssm_conv1d.weight", "conv1d.weight", net.taps, net.channels(), by_channel);
    add("ssm_dt.bias", "dt_bias", net.value_heads, 1, by_head);
    add("ssm_a", "A_log", net.value_heads, 1, {Rewrite::Function::negated_exp, by_head.outputs});
    add("ssm_norm.weight", "norm.weight", net.head_size, 1, {});
    add("ssm_out.weight", "out_proj.weight", net.value_size(), model.embedding, {.inputs = tiled(net.head_size)});
    return weights;
}

/// A row for each channel: the inputs that the layer remembers, and then these.
ggml_tensor* series_of(GraphBuilder& graph, ggml_tensor* x) {
    ggml_context* context = graph.context();
    if (graph.cache() == nullptr) {
        ggml_tensor* texts = ggml_cont(context, ggml_transpose(context, ggml_mul(context, x, graph.in_text())));
        return ggml_pad_ext(context, texts, static_cast<int>(graph.model().delta_net.taps) - 1, 0, 0, 0, 0, 0, 0, 0);
    }
    ggml_tensor* past = graph.cache()->past_inputs;
    ggml_tensor* series = ggml_concat(context, past, ggml_transpose(context, x), 0);
    ggml_tensor* latest =
        ggml_view_2d(context, series, past->ne[0], past->ne[1], series->nb[1], x->ne[1] * series->nb[0]);
    graph.emit(ggml_cpy(context, latest, past));
    return series;
}

/// transformers divides by sqrt(sum of squares + 1e-6). ggml_l2_norm puts its epsilon elsewhere, which shows in short
/// rows.
ggml_tensor* unit_length(ggml_context* context, ggml_tensor* rows) {
    const auto length = static_cast<float>(rows->ne[0]);
    return ggml_scale(context, ggml_rms_norm(context, rows, 1e-6F / length), 1 / std::sqrt(length));
}

ggml_tensor* build_delta_net(GraphBuilder& graph, ggml_tensor* x) {
    const DeltaNet& net = graph.model().delta_net;
    ggml_context* context = graph.context();
    const int64_t tokens = x->ne[1];
    const size_t head_bytes = net.head_size * sizeof(float);
    const auto heads = [&](ggml_tensor* all, int64_t first, int64_t count, size_t token_stride) {
        return ggml_view_3d(context, all, net.head_size, count, tokens, head_bytes, token_stride, first * head_bytes);
    };
    const auto one_per_head = [&](ggml_tensor* all) {
        return ggml_reshape_3d(context, all, 1, net.value_heads, tokens);
    };

    // The four products are neighbours, so that they can be one step.
    ggml_tensor* mixed = graph.emit(graph.project("attn_qkv", x));
    ggml_tensor* gate = graph.emit(graph.project("attn_gate", x));
    ggml_tensor* rate = graph.emit(graph.project("ssm_beta", x));
    ggml_tensor* decay = graph.emit(ggml_add(context, graph.project("ssm_alpha", x), graph.weight("ssm_dt.bias")));
    rate = ggml_sigmoid(context, rate);
    decay = ggml_mul(context, ggml_softplus(context, decay), graph.weight("ssm_a"));
    const Cache::Layer* cache = graph.cache();
    if (cache == nullptr) decay = ggml_add(context, decay, graph.forgetting());

    mixed = ggml_silu(context, ggml_ssm_conv(context, series_of(graph, mixed), graph.weight("ssm_conv1d.weight")));
    ggml_tensor* units = unit_length(context, heads(mixed, 0, 2 * net.key_heads, mixed->nb[1]));
    ggml_tensor* queries = heads(units, 0, net.key_heads, units->nb[2]);
    ggml_tensor* keys = heads(units, net.key_heads, net.key_heads, units->nb[2]);
    ggml_tensor* values = heads(mixed, 2 * net.key_heads, net.value_heads, mixed->nb[1]);

    // The result holds each token's outputs, and then the new state.
    ggml_tensor* state = cache != nullptr ? cache->state : graph.no_state();
    ggml_tensor* result =
        ggml_gated_delta_net(context, queries, keys, values, one_per_head(decay), one_per_head(rate), state);
    const size_t token_bytes = net.value_heads * head_bytes;
    if (cache != nullptr)
        graph.emit(ggml_cpy(context, ggml_view_1d(context, result, net.state_size(), tokens * token_bytes), state));

    x = graph.normalise("ssm_norm", heads(result, 0, net.value_heads, token_bytes));
    x = ggml_swiglu_split(context, gate, ggml_reshape(context, x, gate));
    return graph.project("ssm_out", graph.still_wanted(x));
}

}  // namespace

constinit const Block gated_delta_net = {delta_net_weights, build_delta_net};

}  // namespace tenon::models
