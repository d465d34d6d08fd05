#include "models/convert/recipe.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "models/architecture.h"

namespace tenon::models {
namespace {

using Mix = Recipe::Mix;

constexpr Recipe recipes[] = {
    {"f32", 0, GGML_TYPE_F32},
    {"f16", 1, GGML_TYPE_F16},
    {"bf16", 32, GGML_TYPE_BF16},
    {"q8_0", 7, GGML_TYPE_Q8_0},
    {"q4_0", 2, GGML_TYPE_Q4_0},
    {"q4_1", 3, GGML_TYPE_Q4_1},
    {"q5_0", 8, GGML_TYPE_Q5_0},
    {"q5_1", 9, GGML_TYPE_Q5_1},
    {"q4_k_s", 14, GGML_TYPE_Q4_K, Mix::small},
    {"q4_k_m", 15, GGML_TYPE_Q4_K, Mix::medium},
    {"q5_k_s", 16, GGML_TYPE_Q5_K},
    {"q5_k_m", 17, GGML_TYPE_Q5_K, Mix::medium},
    {"q6_k", 18, GGML_TYPE_Q6_K},
};

/// The first and last eighths of the layers, and every third one between.
bool is_sensitive(int64_t layer, int64_t layers) {
    const int64_t eighth = layers / 8;
    return layer < eighth || layer >= layers * 7 / 8 || (layer - eighth) % 3 == 2;
}

ggml_type layer_type(const Recipe& recipe, const Hyperparameters& model, std::string_view name) {
    const bool values = name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight");
    if (!values && !name.ends_with(".ffn_down.weight")) return recipe.type;

    const int64_t layer = layer_of(name).value_or(0);
    if (recipe.mix == Mix::medium && is_sensitive(layer, model.layers)) return GGML_TYPE_Q6_K;
    if (recipe.mix == Mix::small && layer < (values ? 4 : model.layers / 8)) return GGML_TYPE_Q5_K;
    // In the 70B class, so many heads share each value head that its matrix is tiny beside the rest.
    const bool very_large = model.layers == 80 && model.kv_heads < model.heads;
    return values && very_large && recipe.type == GGML_TYPE_Q4_K ? GGML_TYPE_Q5_K : recipe.type;
}

/// A row must hold whole blocks. The stand-ins have blocks of 32 and are at least as precise.
ggml_type fit_row(ggml_type type, int64_t row_length) {
    if (row_length % ggml_blck_size(type) == 0) return type;
    switch (type) {
        case GGML_TYPE_Q4_K: return fit_row(GGML_TYPE_Q5_0, row_length);
        case GGML_TYPE_Q5_K: return fit_row(GGML_TYPE_Q5_1, row_length);
        case GGML_TYPE_Q6_K: return fit_row(GGML_TYPE_Q8_0, row_length);
        default: return GGML_TYPE_F16;
    }
}

}  // namespace

const Recipe& find_recipe(std::string_view name) {
    std::string lower(name);
    for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (lower == "q4_k" || lower == "q5_k") lower += "_m";
    const auto* found = std::ranges::find(recipes, lower, &Recipe::name);
    require(found != std::end(recipes), "unknown type '{}'; the types are {}", name, recipe_names());
    return *found;
}

std::string recipe_names() {
    std::string names;
    for (const Recipe& recipe : recipes) names += tenon::format("{}{}", names.empty() ? "" : ", ", recipe.name);
    return names;
}

const Recipe& lossless_recipe(const std::vector<StoredTensor>& tensors) {
    for (const char* name : {"f16", "bf16"}) {
        const Recipe& recipe = find_recipe(name);
        const auto fits = [&](const StoredTensor& tensor) { return tensor.needs_f32() || tensor.type == recipe.type; };
        if (std::ranges::all_of(tensors, fits)) return recipe;
    }
    return find_recipe("f32");
}

std::vector<ggml_type> choose_types(const Recipe& recipe, const Hyperparameters& model,
                                    const std::vector<StoredTensor>& tensors) {
    const std::string_view head = has_tied_embeddings(tensors) ? "token_embd.weight" : "output.weight";
    const bool coarse = ggml_is_quantized(recipe.type) && recipe.type != GGML_TYPE_Q8_0;

    std::vector<ggml_type> types;
    for (const StoredTensor& tensor : tensors) {
        const ggml_type wanted =
            tensor.name == head && coarse ? GGML_TYPE_Q6_K : layer_type(recipe, model, tensor.name);
        types.push_back(tensor.needs_f32() ? GGML_TYPE_F32 : fit_row(wanted, tensor.shape.row_length()));
    }
    return types;
}

}  // namespace tenon::models
