#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint/checkpoint.h"
#include "models/hyperparameters.h"

namespace tenon::models {

/// A kind of file, such as q4_k_m: a type for most matrices, and finer ones for those that suffer most from rounding.
/// The choices are llama-quantize's, so that a name means the same size and quality with either tool.
struct Recipe {
    enum class Mix { plain, small, medium };

    std::string_view name;
    uint32_t file_type;  ///< GGUF's general.file_type
    ggml_type type;
    Mix mix = Mix::plain;
};

/// Ignores case. Throws, listing the names.
const Recipe& find_recipe(std::string_view name);

/// "f32, f16, ..."
std::string recipe_names();

/// The recipe that keeps every value of a Hugging Face folder.
const Recipe& lossless_recipe(const std::vector<StoredTensor>& tensors);

/// The type of each tensor.
std::vector<ggml_type> choose_types(const Recipe& recipe, const Hyperparameters& model,
                                    const std::vector<StoredTensor>& tensors);

}  // namespace tenon::models
