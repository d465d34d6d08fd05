#include "models/graph/blocks.h"

#include "models/graph/builder.h"

namespace tenon::models {
namespace {

enum class Extras { none, head_norms, head_norms_and_gate };

void add_projection(std::vector<Weight>& weights, const std::string& name, const std::string& hub_name, int64_t inputs,
                    int64_t outputs, const Rewrite& rewrite = {}) {
    weights.push_back({name + ".weight", hub_name + ".weight", {{inputs, outputs, 1, 1}}, Weight::required, rewrite});
    weights.push_back({name + ".bias", hub_name + ".bias", {{outputs, 1, 1, 1}}, Weight::optional, rewrite});
}

template <Extras extras>
std::vector<Weight> attention_weights(const Hyperparameters& model, int64_t /*layer*/) {
    // transformers always pairs an element with the one half a head away; ggml's normal mode pairs neighbours.
    Rewrite rotated;
    if (model.architecture->rope_mode == GGML_ROPE_TYPE_NORMAL) rotated.outputs = {2, model.head_size / 2};
    const int64_t query_outputs = model.query_size() * (extras == Extras::head_norms_and_gate ? 2 : 1);

    std::vector<Weight> weights;
    add_projection(weights, "attn_q", "self_attn.q_proj", model.embedding, query_outputs, rotated);
    add_projection(weights, "attn_k", "self_attn.k_proj", model.embedding, model.kv_size(), rotated);
    add_projection(weights, "attn_v", "self_attn.v_proj", model.embedding, model.kv_size());
    add_projection(weights, "attn_output", "self_attn.o_proj", model.query_size(), model.embedding);
    if (extras != Extras::none) {
        const Shape head = {{model.head_size, 1, 1, 1}};
        rotated.function = model.architecture->norm_function;
        weights.push_back({"attn_q_norm.weight", "self_attn.q_norm.weight", head, Weight::required, rotated});
        weights.push_back({"attn_k_norm.weight", "self_attn.k_norm.weight", head, Weight::required, rotated});
    }
    return weights;
}

template <Extras extras>
ggml_tensor* build_attention(GraphBuilder& graph, ggml_tensor* x) {
    constexpr bool gated = extras == Extras::head_norms_and_gate;
    ggml_context* context = graph.context();
    ggml_tensor* const projected = graph.split_heads(graph.project("attn_q", x));
    const auto every_other_head = [&](int first) {
        return ggml_view_3d(context, projected, projected->ne[0], projected->ne[1] / 2, projected->ne[2],
                            2 * projected->nb[1], projected->nb[2], first * projected->nb[1]);
    };

    ggml_tensor* queries = gated ? every_other_head(0) : projected;
    ggml_tensor* keys = graph.split_heads(graph.project("attn_k", x));
    ggml_tensor* values = graph.split_heads(graph.project("attn_v", x));
    if (extras != Extras::none) {
        queries = graph.normalise("attn_q_norm", queries);
        keys = graph.normalise("attn_k_norm", keys);
    }
    x = graph.attend(graph.rotate(queries), graph.rotate(keys), values);
    if (gated) x = ggml_mul(context, x, ggml_reshape(context, ggml_sigmoid(context, every_other_head(1)), x));
    return graph.project("attn_output", graph.still_wanted(x));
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

constinit const Block attention = {attention_weights<Extras::none>, build_attention<Extras::none>};
constinit const Block attention_with_head_norms = {attention_weights<Extras::head_norms>,
                                                   build_attention<Extras::head_norms>};
constinit const Block gated_attention = {attention_weights<Extras::head_norms_and_gate>,
                                         build_attention<Extras::head_norms_and_gate>};
constinit const Block gated_feed_forward = {feed_forward_weights, build_feed_forward};

}  // namespace tenon::models
