#include "models/graph/blocks.h"

#include "models/graph/builder.h"

namespace tenon::models {
namespace {

void add_projection(std::vector<Weight>& weights, const std::string& name, const std::string& hub_name, int64_t inputs,
                    int64_t outputs, bool rotated = false) {
    weights.push_back({name + ".weight", hub_name + ".weight", {{inputs, outputs, 1, 1}}, Weight::required, rotated});
    weights.push_back({name + ".bias", hub_name + ".bias", {{outputs, 1, 1, 1}}, Weight::optional, rotated});
}

template <bool head_norms>
std::vector<Weight> attention_weights(const Hyperparameters& model, int64_t /*layer*/) {
    std::vector<Weight> weights;
    add_projection(weights, "attn_q", "self_attn.q_proj", model.embedding, model.query_size(), true);
    add_projection(weights, "attn_k", "self_attn.k_proj", model.embedding, model.kv_size(), true);
    add_projection(weights, "attn_v", "self_attn.v_proj", model.embedding, model.kv_size());
    add_projection(weights, "attn_output", "self_attn.o_proj", model.query_size(), model.embedding);
    if (head_norms) {
        const Shape head = {{model.head_size, 1, 1, 1}};
        weights.push_back({"attn_q_norm.weight", "self_attn.q_norm.weight", head, Weight::required, true});
        weights.push_back({"attn_k_norm.weight", "self_attn.k_norm.weight", head, Weight::required, true});
    }
    return weights;
}

template <bool head_norms>
ggml_tensor* build_attention(GraphBuilder& graph, ggml_tensor* x) {
    ggml_tensor* queries = graph.split_heads(graph.project("attn_q", x));
    ggml_tensor* keys = graph.split_heads(graph.project("attn_k", x));
    ggml_tensor* values = graph.split_heads(graph.project("attn_v", x));
    if (head_norms) {
        queries = graph.normalise("attn_q_norm", queries);
        keys = graph.normalise("attn_k_norm", keys);
    }
    return graph.project("attn_output", graph.attend(graph.rotate(queries), graph.rotate(keys), values));
}

std::vector<Weight> feed_forward_weights(const Hyperparameters& model, int64_t /*layer*/) {
    std::vector<Weight> weights;
    add_projection(weights, "ffn_gate", "mlp.gate_proj", model.embedding, model.feed_forward);
    add_projection(weights, "ffn_up", "mlp.up_proj", model.embedding, model.feed_forward);
    add_projection(weights, "ffn_down", "mlp.down_proj", model.feed_forward, model.embedding);
    return weights;
}

ggml_tensor* build_feed_forward(GraphBuilder& graph, ggml_tensor* x) {
    ggml_tensor* gate = graph.project("ffn_gate", x);
    ggml_tensor* up = graph.project("ffn_up", x);
    return graph.project("ffn_down", ggml_swiglu_split(graph.context(), gate, up));
}

}  // namespace

constinit const Block attention = {attention_weights<false>, build_attention<false>};
constinit const Block attention_with_head_norms = {attention_weights<true>, build_attention<true>};
constinit const Block gated_feed_forward = {feed_forward_weights, build_feed_forward};

}  // namespace tenon::models
