#include "models/architecture.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/error.h"
#include "models/graph/blocks.h"
#include "models/unsupported.h"

namespace tenon::models {
namespace {

constexpr Architecture architectures[] = {
    {"llama", GGML_ROPE_TYPE_NORMAL, attention, gated_feed_forward},
    {"qwen2", GGML_ROPE_TYPE_NEOX, attention, gated_feed_forward},
    {"qwen3", GGML_ROPE_TYPE_NEOX, attention_with_head_norms, gated_feed_forward},
    // Its RoPE has sections for images' coordinates. A text token's are all equal, which leaves NeoX's.
    {"qwen35", GGML_ROPE_TYPE_NEOX, gated_attention, gated_feed_forward, &gated_delta_net, "post_attention_norm",
     Rewrite::Function::plus_one},
};

/// A layer's tensor name without the layer, which is what its counterparts in other layers share.
std::string_view role(std::string_view name) {
    return name.starts_with("blk.") ? name.substr(name.find('.', 4)) : name;
}

}  // namespace

const Architecture& find_architecture(std::string_view name) {
    std::string known;
    for (const Architecture& architecture : architectures) {
        if (name == architecture.name) return architecture;
        known += tenon::format("{}{}", known.empty() ? "" : ", ", architecture.name);
    }
    throw Unsupported(Unsupported::Form::gguf,
                      tenon::format("unknown architecture '{}'; those supported are {}", name, known));
}

const Block& mixer_of(const Hyperparameters& model, int64_t layer) {
    return model.is_recurrent(layer) ? *model.architecture->recurrent_mixer : model.architecture->mixer;
}

std::string layer_prefix(int64_t layer) {
    return tenon::format("blk.{}.", layer);
}

std::optional<int64_t> layer_of(std::string_view name) {
    if (!name.starts_with("blk.")) return {};
    int64_t layer = 0;
    if (std::from_chars(name.data() + 4, name.data() + name.size(), layer).ec != std::errc()) return {};
    return layer;
}

bool is_draft(const Hyperparameters& model, std::string_view name) {
    const int64_t layer = layer_of(name).value_or(0);
    return layer >= model.layers && layer < model.layers + model.draft_layers;
}

bool has_tied_embeddings(const std::vector<StoredTensor>& tensors) {
    return std::ranges::count(tensors, "output.weight", &StoredTensor::name) == 0;
}

std::vector<Weight> list_weights(const Hyperparameters& model) {
    const auto norm = [&](const std::string& name, const std::string& hub_name) {
        return Weight{name + ".weight",
                      hub_name + ".weight",
                      {{model.embedding, 1, 1, 1}},
                      Weight::required,
                      {model.architecture->norm_function}};
    };
    const Shape table = {{model.embedding, model.vocabulary, 1, 1}};
    std::vector<Weight> weights = {
        {"token_embd.weight", "model.embed_tokens.weight", table},
        {"rope_freqs.weight", "", {{model.rope.dimensions / 2, 1, 1, 1}}, Weight::optional},
    };
    for (int64_t layer = 0; layer < model.layers; ++layer) {
        const auto add = [&](Weight weight) {
            weight.name.insert(0, layer_prefix(layer));
            weight.hub_name.insert(0, tenon::format("model.layers.{}.", layer));
            weights.push_back(std::move(weight));
        };
        add(norm("attn_norm", "input_layernorm"));
        for (const Weight& weight : mixer_of(model, layer).weights(model, layer)) add(weight);
        add(norm(model.architecture->feed_forward_norm, "post_attention_layernorm"));
        for (const Weight& weight : model.architecture->feed_forward.weights(model, layer)) add(weight);
    }
    weights.push_back(norm("output_norm", "model.norm"));
    weights.push_back({"output.weight", "lm_head.weight", table, Weight::optional});
    weights.push_back({"output.bias", "lm_head.bias", {{model.vocabulary, 1, 1, 1}}, Weight::optional});
    return weights;
}

void check_weights(const Hyperparameters& model, const std::vector<StoredTensor>& tensors, std::string Weight::*name) {
    std::map<std::string_view, const StoredTensor*> unclaimed;
    for (const StoredTensor& tensor : tensors) {
        if (!is_draft(model, tensor.name)) unclaimed[tensor.name] = &tensor;
    }

    // An optional tensor is in every layer or in none.
    const std::vector<Weight> weights = list_weights(model);
    std::set<std::string_view> roles_present;
    for (const Weight& weight : weights) {
        if (unclaimed.contains(weight.*name)) roles_present.insert(role(weight.name));
    }

    for (const Weight& weight : weights) {
        const auto found = unclaimed.find(weight.*name);
        if (found == unclaimed.end() || found->first.empty()) {
            require(weight.presence == Weight::optional && !roles_present.contains(role(weight.name)),
                    "tensor '{}' is missing", weight.*name);
            continue;
        }
        const StoredTensor& tensor = *found->second;
        require(tensor.shape == weight.shape, "tensor '{}' has shape {}, where the model needs {} (row length first)",
                tensor.name, tensor.shape, weight.shape);
        require(tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr,
                "tensor '{}' has type {}, which cannot hold weights", tensor.name, ggml_type_name(tensor.type));
        unclaimed.erase(found);
    }
    if (!unclaimed.empty()) {
        fail("tensor '{}' is no part of a {} model with {} layers, and ignoring it could change the results",
             unclaimed.begin()->first, model.architecture->name, model.layers);
    }
}

Hyperparameters check_model(const Checkpoint& checkpoint, const std::string& path) {
    require(std::ranges::none_of(checkpoint.tensors,
                                 [](const StoredTensor& tensor) { return tensor.name.ends_with(".ssm_dt"); }),
            "{} is laid out as in ollama's library (ssm_dt has no .bias), which only ollama reads. Get the model from "
            "Hugging Face, as safetensors or as a GGUF file made for llama.cpp.",
            path);
    try {
        Hyperparameters model = read_hyperparameters(checkpoint.metadata.get());
        check_weights(model, checkpoint.tensors);
        return model;
    } catch (const Unsupported& error) {
        throw error.in(path);
    } catch (const Error& error) {
        fail("{}: {}", path, error.what());
    }
}

}  // namespace tenon::models
