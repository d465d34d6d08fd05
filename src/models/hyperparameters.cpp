#include "models/hyperparameters.h"

#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/checkpoint/metadata.h"
#include "models/unsupported.h"

namespace tenon::models {
namespace {

struct NeutralValue {
    const char* key;
    double value;
};

/// Features that are not implemented, each with the value that turns it off.
constexpr NeutralValue unsupported[] = {
    {"expert_count", 0},
    {"attention.causal", 1},
    {"attention.max_alibi_bias", 0},
    {"attention.clamp_kqv", 0},
    {"attn_logit_softcapping", 0},
    {"final_logit_softcapping", 0},
    {"embedding_scale", 1},
    {"residual_scale", 1},
    {"logit_scale", 1},
    {"rope.scaling.yarn_log_multiplier", 0},
    {"rope.scaling.yarn_ext_factor", 1},
};

Rope read_rope(const Metadata& keys, const Hyperparameters& model) {
    Rope rope;
    rope.dimensions = keys.count("rope.dimension_count", model.head_size);
    rope.base = keys.number("rope.freq_base").value_or(rope.base);
    rope.magnitude = keys.number("rope.scaling.attn_factor").value_or(1);

    const std::string scaling = keys.text("rope.scaling.type").value_or("linear");
    const double factor = keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(0));
    require_supported<Unsupported::Form::gguf>(scaling == "none" || scaling == "linear" || scaling == "yarn",
                                               "{} is '{}', which is not supported",
                                               keys.full_name("rope.scaling.type"), scaling);
    if (scaling == "none" || factor == 0) return rope;

    rope.factor = factor;
    rope.scaling = scaling == "yarn" ? Rope::Scaling::yarn : Rope::Scaling::linear;
    if (rope.scaling == Rope::Scaling::yarn) {
        rope.original_context = keys.count("rope.scaling.original_context_length", model.context);
        rope.beta_fast = keys.number("rope.scaling.yarn_beta_fast").value_or(rope.beta_fast);
        rope.beta_slow = keys.number("rope.scaling.yarn_beta_slow").value_or(rope.beta_slow);
        if (const auto whole = keys.number("rope.scaling.yarn_attn_factor")) {
            rope.magnitude *= *whole / yarn_magnitude(factor);
        }
    }
    return rope;
}

DeltaNet read_delta_net(const Metadata& keys) {
    const DeltaNet net = {.period = keys.count("full_attention_interval", 4),
                          .key_heads = keys.count("ssm.group_count"),
                          .value_heads = keys.count("ssm.time_step_rank"),
                          .head_size = keys.count("ssm.state_size"),
                          .taps = keys.count("ssm.conv_kernel")};
    require(keys.count("ssm.inner_size") == net.value_size(), "{} is not that of {} heads of {}",
            keys.full_name("ssm.inner_size"), net.value_heads, net.head_size);
    return net;
}

void require_width(int64_t width, const char* what) {
    require(width <= max_width, "{} is {}, and the limit is {}", what, Grouped{static_cast<uint64_t>(width)},
            Grouped{max_width});
}

void validate(const DeltaNet& net) {
    require(net.value_heads % net.key_heads == 0, "{} recurrent value heads cannot share {} key heads", net.value_heads,
            net.key_heads);
    require_width(net.value_size(), "the width of the recurrent heads");
    require_width(net.taps, "the width of the convolution");
    require(net.taps > 1, "a convolution of width {} is not supported", net.taps);
}

int64_t vocabulary_size(const gguf_context* gguf) {
    const int64_t id = gguf_find_key(gguf, "tokenizer.ggml.tokens");
    require(id >= 0 && gguf_get_kv_type(gguf, id) == GGUF_TYPE_ARRAY, "the list tokenizer.ggml.tokens is missing");
    return static_cast<int64_t>(gguf_get_arr_n(gguf, id));
}

void require_positive(float value, const char* what) {
    require(value > 0 && std::isfinite(value), "the {} is {}, and must be positive", what, value);
}

}  // namespace

double yarn_magnitude(double factor, double strength) {
    return 1 + 0.1 * strength * std::log(factor);
}

void validate(const Hyperparameters& model) {
    require(model.layers <= max_layers, "{} layers are too many; the limit is {}", model.layers, max_layers);
    require_width(model.embedding, "the width of the embedding");
    require_width(model.feed_forward, "the width of the feed-forward block");
    require_width(model.query_size(), "the width of the attention heads");
    require(model.heads % model.kv_heads == 0, "{} attention heads cannot share {} key-value heads", model.heads,
            model.kv_heads);
    const Rope& rope = model.rope;
    require(rope.dimensions > 0 && rope.dimensions % 2 == 0 && rope.dimensions <= model.head_size,
            "RoPE cannot turn {} of a head's {} elements", rope.dimensions, model.head_size);
    require(model.norm_epsilon >= 0 && std::isfinite(model.norm_epsilon), "the RMS epsilon is {}", model.norm_epsilon);
    require_positive(rope.base, "RoPE base");
    require_positive(rope.factor, "RoPE scaling factor");
    require_positive(rope.magnitude, "RoPE attention factor");
    require_positive(rope.beta_fast, "YaRN beta_fast");
    require_positive(rope.beta_slow, "YaRN beta_slow");
    require(rope.scaling != Rope::Scaling::yarn || rope.factor >= 1, "the YaRN factor is {}, below 1", rope.factor);
    require(model.sliding_layers.empty() || std::ssize(model.sliding_layers) == model.layers,
            "the sliding-window pattern has {} entries for {} layers", model.sliding_layers.size(), model.layers);
    if (model.has_recurrent_layers()) validate(model.delta_net);
}

int64_t Hyperparameters::unwindowed_context() const {
    for (int64_t layer = 0; layer < layers; ++layer) {
        if (slides(layer)) return std::min(window, context);
    }
    return context;
}

Hyperparameters read_hyperparameters(const gguf_context* gguf) {
    const std::optional<std::string> name = Metadata(gguf).text("general.architecture");
    if (!name) fail("the key general.architecture is missing, so this is not a language model");
    Hyperparameters model;
    model.architecture = &find_architecture(*name);

    const Metadata keys(gguf, *name + ".");
    for (const auto& [key, neutral] : unsupported) {
        const double value = keys.number(key).value_or(neutral);
        require_supported<Unsupported::Form::gguf>(value == neutral, "{} is {}, which is not supported",
                                                   keys.full_name(key), value);
    }
    model.draft_layers = keys.count("nextn_predict_layers", 0, 0);
    model.layers = keys.count("block_count", {}, model.draft_layers + 1) - model.draft_layers;
    model.vocabulary = vocabulary_size(gguf);
    model.context = keys.count("context_length");
    model.embedding = keys.count("embedding_length");
    model.feed_forward = keys.count("feed_forward_length");
    model.heads = keys.count("attention.head_count");
    model.kv_heads = keys.count("attention.head_count_kv", model.heads);
    model.head_size = keys.count("attention.key_length", model.embedding / model.heads);
    require_supported<Unsupported::Form::gguf>(
        keys.count("attention.value_length", model.embedding / model.heads) == model.head_size,
        "{} differs from the key length, which is not supported", keys.full_name("attention.value_length"));

    const std::optional<double> epsilon = keys.number("attention.layer_norm_rms_epsilon");
    if (!epsilon) fail("the key {} is missing", keys.full_name("attention.layer_norm_rms_epsilon"));
    model.norm_epsilon = *epsilon;
    model.attention_scale = keys.number("attention.scale").value_or(0);
    model.rope = read_rope(keys, model);
    model.window = keys.count("attention.sliding_window", 0, 0);
    model.sliding_layers = keys.flags("attention.sliding_window_pattern").value_or(std::vector<bool>());
    if (model.architecture->recurrent_mixer != nullptr) model.delta_net = read_delta_net(keys);
    validate(model);
    return model;
}

void write_hyperparameters(const Hyperparameters& model, gguf_context* gguf) {
    const Metadata keys(gguf, std::string(model.architecture->name) + ".");
    const auto count = [&](const char* key, int64_t value) {
        gguf_set_val_u32(gguf, keys.full_name(key).c_str(), value);
    };
    const auto real = [&](const char* key, float value) { gguf_set_val_f32(gguf, keys.full_name(key).c_str(), value); };

    gguf_set_val_str(gguf, "general.architecture", model.architecture->name);
    count("block_count", model.layers);
    count("vocab_size", model.vocabulary);
    count("context_length", model.context);
    count("embedding_length", model.embedding);
    count("feed_forward_length", model.feed_forward);
    count("attention.head_count", model.heads);
    count("attention.head_count_kv", model.kv_heads);
    count("attention.key_length", model.head_size);
    count("attention.value_length", model.head_size);
    real("attention.layer_norm_rms_epsilon", model.norm_epsilon);
    if (model.attention_scale != 0) real("attention.scale", model.attention_scale);
    if (model.window > 0) count("attention.sliding_window", model.window);
    if (!model.sliding_layers.empty()) {
        const std::vector<uint8_t> flags(model.sliding_layers.begin(), model.sliding_layers.end());
        gguf_set_arr_data(gguf, keys.full_name("attention.sliding_window_pattern").c_str(), GGUF_TYPE_BOOL,
                          flags.data(), flags.size());
    }
    if (model.architecture->recurrent_mixer != nullptr) {
        const DeltaNet& net = model.delta_net;
        count("full_attention_interval", net.period);
        count("ssm.group_count", net.key_heads);
        count("ssm.time_step_rank", net.value_heads);
        count("ssm.state_size", net.head_size);
        count("ssm.inner_size", net.value_size());
        count("ssm.conv_kernel", net.taps);
    }

    const Rope& rope = model.rope;
    count("rope.dimension_count", rope.dimensions);
    if (rope.sections != Rope().sections) {
        gguf_set_arr_data(gguf, keys.full_name("rope.dimension_sections").c_str(), GGUF_TYPE_INT32,
                          rope.sections.data(), rope.sections.size());
    }
    real("rope.freq_base", rope.base);
    if (rope.magnitude != 1) real("rope.scaling.attn_factor", rope.magnitude);
    if (rope.scaling == Rope::Scaling::none) return;
    const bool yarn = rope.scaling == Rope::Scaling::yarn;
    gguf_set_val_str(gguf, keys.full_name("rope.scaling.type").c_str(), yarn ? "yarn" : "linear");
    real("rope.scaling.factor", rope.factor);
    if (yarn) {
        count("rope.scaling.original_context_length", rope.original_context);
        real("rope.scaling.yarn_beta_fast", rope.beta_fast);
        real("rope.scaling.yarn_beta_slow", rope.beta_slow);
    }
}

}  // namespace tenon::models
