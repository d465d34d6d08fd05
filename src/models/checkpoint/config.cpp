#include "models/checkpoint/config.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numbers>
#include <optional>

#include "base/error.h"
#include "models/architecture.h"
#include "models/checkpoint/config_keys.h"
#include "models/hub/text_file.h"
#include "models/unsupported.h"

namespace tenon::models {
namespace {

using nlohmann::json;

enum class Window { never, every_layer, later_layers_if_enabled };

/// A `model_type`, with the values that `transformers` gives to keys that are absent. 0 means derived from others.
struct ModelType {
    std::string_view name;
    std::string_view class_name;
    std::string_view architecture;
    Window window;
    int64_t context;
    int64_t kv_heads;
    int64_t head_size;
    double rotary_fraction = 1;
};

constexpr ModelType model_types[] = {
    {"llama", "LlamaForCausalLM", "llama", Window::never, 2048, 0, 0},
    {"mistral", "MistralForCausalLM", "llama", Window::every_layer, 131072, 8, 0},
    {"qwen2", "Qwen2ForCausalLM", "qwen2", Window::later_layers_if_enabled, 32768, 32, 0},
    {"qwen3", "Qwen3ForCausalLM", "qwen3", Window::later_layers_if_enabled, 32768, 32, 128},
    {"qwen3_5", "Qwen3_5ForConditionalGeneration", "qwen35", Window::never, 32768, 4, 256, 0.25},
    {"qwen3_5_text", "Qwen3_5ForCausalLM", "qwen35", Window::never, 32768, 4, 256, 0.25},
};

/// A JSON object's members, checked for kind. Null counts as absent.
class Fields {
public:
    explicit Fields(const json& object) : object_(&object) {}

    bool mentions(const char* key) const { return object_->contains(key); }

    const json* find(const char* key, bool (json::*is_kind)() const noexcept, const char* kind) const {
        const auto found = object_->find(key);
        if (found == object_->end() || found->is_null()) return nullptr;
        require(((*found).*is_kind)(), "{} is not {}", key, kind);
        return &*found;
    }

    double number(const char* key, std::optional<double> fallback = {}) const {
        if (const json* value = find(key, &json::is_number, "a number")) return value->get<double>();
        if (!fallback) fail("{} is missing", key);
        return *fallback;
    }

    int64_t count(const char* key, std::optional<int64_t> fallback = {}, int64_t least = 1,
                  int64_t most = INT32_MAX) const {
        const double value = number(key, fallback);
        require(value >= static_cast<double>(least) && value <= static_cast<double>(most) && value == std::floor(value),
                "{} is {}, not a whole number from {} to {}", key, value, least, most);
        return static_cast<int64_t>(value);
    }

    bool flag(const char* key, bool fallback) const {
        const json* value = find(key, &json::is_boolean, "true or false");
        return value != nullptr ? value->get<bool>() : fallback;
    }

    std::string text(const char* key, const std::string& fallback) const {
        const json* value = find(key, &json::is_string, "text");
        return value != nullptr ? value->get<std::string>() : fallback;
    }

    std::vector<std::string> texts(const char* key) const {
        const json* list = find(key, &json::is_array, "a list");
        if (list == nullptr) return {};
        require(std::ranges::all_of(*list, &json::is_string), "{} is not a list of names", key);
        return list->get<std::vector<std::string>>();
    }

    /// Empty if absent.
    Fields section(const char* key) const {
        static const json nothing = json::object();
        const json* value = find(key, &json::is_object, "an object");
        return Fields(value != nullptr ? *value : nothing);
    }

    bool empty() const { return object_->empty(); }
    bool has_sections() const { return std::ranges::any_of(*object_, &json::is_object); }

private:
    const json* object_;
};

const ModelType& find_model_type(const Fields& config) {
    const std::string name = config.text("model_type", "");
    const std::vector<std::string> classes = config.texts("architectures");
    const std::string class_name = classes.empty() ? "" : classes[0];
    require(!name.empty() || !class_name.empty(), "model_type is missing");

    std::string known;
    for (const ModelType& type : model_types) {
        const bool class_fits = class_name.empty() || class_name == type.class_name;
        // Early Llama folders spell the class in other ways, and a bare model with tied embeddings has all it needs.
        const bool generates = class_name.ends_with("ForCausalLM") || class_name.ends_with("Model");
        if (name.empty() ? class_fits : name == type.name && (class_fits || generates)) return type;
        known += tenon::format("{}{}", known.empty() ? "" : ", ", type.name);
    }
    throw Unsupported(name == "whisper" ? Unsupported::Form::speech : Unsupported::Form::folder,
                      tenon::format("unknown architecture '{}'{}; those supported are the text generators of {}", name,
                                    class_name.empty() ? "" : " (" + class_name + ")", known));
}

/// Frequencies that turn many times in the original context stay, those that turn few are divided by the factor, and
/// those between are blended.
std::vector<float> llama3_factors(const Fields& scaling, const Rope& rope, int64_t original_context) {
    const double factor = scaling.number("factor");
    const double few = scaling.number("low_freq_factor", 1);
    const double many = scaling.number("high_freq_factor", 4);
    require(factor > 0 && few <= many, "the llama3 RoPE scaling has factor {} and frequency factors {} to {}", factor,
            few, many);

    std::vector<float> factors;
    for (int64_t i = 0; i < rope.dimensions; i += 2) {
        const double frequency = std::pow(double{rope.base}, -static_cast<double>(i) / rope.dimensions);
        const double turns = original_context * frequency / (2 * std::numbers::pi);
        const double kept = turns >= many ? 1 : turns <= few ? 0 : (turns - few) / (many - few);
        factors.push_back(1 / (kept + (1 - kept) / factor));
    }
    return factors;
}

void read_yarn(const Fields& scaling, int64_t context, int64_t original_context, Rope& rope) {
    require(scaling.flag("truncate", true), "YaRN with truncate set to false is not supported");
    rope.scaling = Rope::Scaling::yarn;
    rope.original_context = original_context;
    rope.factor = scaling.number("factor", static_cast<double>(context) / original_context);
    rope.beta_fast = scaling.number("beta_fast", rope.beta_fast);
    rope.beta_slow = scaling.number("beta_slow", rope.beta_slow);

    const double usual = yarn_magnitude(rope.factor);
    const double above = scaling.number("mscale", 0);
    const double below = scaling.number("mscale_all_dim", 0);
    const double implied =
        above != 0 && below != 0 ? yarn_magnitude(rope.factor, above) / yarn_magnitude(rope.factor, below) : usual;
    rope.magnitude = scaling.number("attention_factor", implied) / usual;
}

void read_sections(const Fields& scaling, Rope& rope) {
    rope.sections = {11, 11, 10, 0};
    const json* list = scaling.find("mrope_section", &json::is_array, "a list");
    if (list == nullptr) return;
    require(list->size() == 3 && std::ranges::all_of(*list, &json::is_number_unsigned),
            "mrope_section is not three whole numbers");
    std::copy(list->begin(), list->end(), rope.sections.begin());
}

void read_rope(const Fields& fields, const ModelType& model_type, Config& config) {
    const Fields old_spelling = fields.section("rope_scaling");
    const Fields scaling = old_spelling.empty() ? fields.section("rope_parameters") : old_spelling;
    require_supported<Unsupported::Form::folder>(!scaling.has_sections(),
                                                 "RoPE parameters that differ between layers are not supported");

    Hyperparameters& model = config.model;
    Rope& rope = model.rope;
    // The models that turn only a part of each head by default are those that also take images.
    const bool partial = model_type.rotary_fraction < 1;
    const double fraction =
        scaling.number("partial_rotary_factor", fields.number("partial_rotary_factor", model_type.rotary_fraction));
    require(fraction == 1 || (partial && fraction > 0 && fraction < 1),
            "a partial_rotary_factor of {} is not supported", fraction);
    if (partial) read_sections(scaling, rope);
    rope.dimensions = static_cast<int64_t>(static_cast<double>(model.head_size) * fraction);
    rope.base = scaling.number("rope_theta", fields.number("rope_theta", rope.base));
    require(rope.base > 0 && std::isfinite(rope.base), "rope_theta is {}, not a positive finite number", rope.base);

    const char* original_key = "original_max_position_embeddings";
    const int64_t original_context = fields.count(original_key, scaling.count(original_key, model.context));
    const std::string type = scaling.text("rope_type", scaling.text("type", "default"));
    if (type == "linear") {
        rope.scaling = Rope::Scaling::linear;
        rope.factor = scaling.number("factor");
    } else if (type == "llama3") {
        config.rope_factors = llama3_factors(scaling, rope, original_context);
    } else if (type == "yarn") {
        read_yarn(scaling, model.context, original_context, rope);
    } else {
        require_supported<Unsupported::Form::folder>(
            type == "default", "RoPE scaling '{}' is not supported; linear, llama3 and yarn are", type);
    }
}

void read_window(const Fields& fields, Window kind, Hyperparameters& model) {
    if (kind == Window::never) {
        // `transformers` would trim the cache to it, though not the mask.
        require(fields.count("sliding_window", INT32_MAX) >= model.context,
                "a sliding_window is not supported for this model_type");
        require(std::ranges::count(fields.texts("layer_types"), "sliding_attention") == 0,
                "layer_types has sliding_attention, which is not supported for this model_type");
        return;
    }
    if (kind == Window::later_layers_if_enabled && !fields.flag("use_sliding_window", false)) return;
    model.window = fields.count("sliding_window", fields.mentions("sliding_window") ? 0 : 4096, 0);
    if (model.window == 0) return;

    for (const std::string& type : fields.texts("layer_types")) {
        require(type == "full_attention" || type == "sliding_attention", "layer type '{}' is not supported", type);
        model.sliding_layers.push_back(type == "sliding_attention");
    }
    if (model.sliding_layers.empty() && kind == Window::later_layers_if_enabled) {
        model.sliding_layers.assign(std::min(fields.count("max_window_layers", 28, 0), model.layers), false);
        model.sliding_layers.resize(model.layers, true);
    }
}

DeltaNet read_delta_net(const Fields& fields, int64_t layers) {
    DeltaNet net = {.period = fields.count("full_attention_interval", 4),
                    .key_heads = fields.count("linear_num_key_heads", 16),
                    .value_heads = fields.count("linear_num_value_heads", 32),
                    .head_size = fields.count("linear_key_head_dim", 128),
                    .taps = fields.count("linear_conv_kernel_dim", 4)};
    require(fields.count("linear_value_head_dim", 128) == net.head_size,
            "linear_value_head_dim differs from linear_key_head_dim, which is not supported");

    const std::vector<std::string> types = fields.texts("layer_types");
    if (types.empty()) return net;
    require(std::ssize(types) == layers, "layer_types has {} entries for {} layers", types.size(), layers);
    net.period = std::ranges::find(types, "full_attention") - types.begin() + 1;
    for (int64_t layer = 0; layer < layers; ++layer) {
        require(types[layer] == (net.includes(layer) ? "linear_attention" : "full_attention"),
                "layer_types has '{}' for layer {}; only linear attention with full attention at regular intervals is "
                "supported",
                types[layer], layer);
    }
    return net;
}

std::vector<std::string> biased_projections(const Fields& fields, const ModelType& type) {
    if (type.name == "qwen2") return {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
    std::vector<std::string> biased;
    if (type.name != "mistral" && fields.flag("attention_bias", false)) biased.emplace_back("self_attn.");
    if (type.name == "llama" && fields.flag("mlp_bias", false)) biased.emplace_back("mlp.");
    return biased;
}

Config read_fields(const Fields& whole) {
    const ModelType& type = find_model_type(whole);
    require_supported<Unsupported::Form::folder>(
        whole.section("quantization_config").empty(),
        "the weights are quantised (quantization_config); use the original model or a GGUF file");
    // Of a multimodal model, only the text model is taken.
    const Fields fields = whole.section("text_config").empty() ? whole : whole.section("text_config");
    const std::string activation = fields.text("hidden_act", "silu");
    require_supported<Unsupported::Form::folder>(activation == "silu" || activation == "swish",
                                                 "hidden_act is '{}', and only silu is supported", activation);

    Config config;
    config.tied_embeddings = whole.flag("tie_word_embeddings", false) || fields.flag("tie_word_embeddings", false);
    config.biased = biased_projections(fields, type);
    Hyperparameters& model = config.model;
    model.architecture = &find_architecture(type.architecture);
    // Tables are made for each layer and each element of a head, so those two cannot wait for `validate`.
    model.layers = fields.count("num_hidden_layers", {}, 1, max_layers);
    model.vocabulary = fields.count("vocab_size");
    model.context = fields.count("max_position_embeddings", type.context);
    model.embedding = fields.count("hidden_size");
    model.feed_forward = fields.count("intermediate_size");
    model.heads = fields.count("num_attention_heads");
    const bool derive_kv_heads = type.kv_heads == 0 || fields.mentions("num_key_value_heads");
    model.kv_heads = fields.count("num_key_value_heads", derive_kv_heads ? model.heads : type.kv_heads);
    model.head_size =
        fields.count("head_dim", type.head_size == 0 ? model.embedding / model.heads : type.head_size, 1, max_width);
    model.norm_epsilon = fields.number("rms_norm_eps", 1e-6);
    read_rope(fields, type, config);
    read_window(fields, type.window, model);
    if (model.architecture->recurrent_mixer != nullptr) {
        model.delta_net = read_delta_net(fields, model.layers);
        // The vision tower, and the layer that drafts tokens for speculative decoding.
        config.unused_prefixes = {"model.visual.", "mtp."};
    }
    validate(model);
    return config;
}

/// Gives a JSON file's contents to `use`, and puts its name before any error.
template <class Use>
auto with_fields_of(const std::string& path, Use use) {
    const json document = read_json_file(path);
    try {
        return use(document);
    } catch (const Unsupported& error) {
        throw error.in(path);
    } catch (const Error& error) {
        fail("{}: {}", path, error.what());
    }
}

}  // namespace

Config read_config(const std::string& path) {
    const std::string adapter = std::filesystem::path(path).replace_filename("adapter_config.json");
    std::error_code absent;
    require(
        !std::filesystem::exists(adapter, absent),
        "{} adds an adapter to the model, which is not supported. Merge it with PEFT's merge_and_unload, or remove it "
        "to use the base model.",
        adapter);
    Config config = with_fields_of(path, [](const json& document) {
        Config read = read_fields(Fields(document));
        require_known_keys(document);
        return read;
    });
    const std::string generation = std::filesystem::path(path).replace_filename("generation_config.json");
    if (std::filesystem::exists(generation, absent)) with_fields_of(generation, require_known_generation_keys);
    return config;
}

}  // namespace tenon::models
