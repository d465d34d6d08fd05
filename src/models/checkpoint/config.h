#pragma once

#include <string>
#include <vector>

#include "models/hyperparameters.h"

namespace tenon::models {

/// What a Hugging Face config.json says.
struct Config {
    Hyperparameters model;
    bool tied_embeddings = false;
    /// Starts of the names, within a layer, of the projections that have a bias. `transformers` ignores any other.
    std::vector<std::string> biased;
    /// Starts of the names of tensors that play no part in continuing a text.
    std::vector<std::string> unused_prefixes;
    /// Llama 3's scaling: what each of RoPE's frequencies is divided by. Empty for other models.
    std::vector<float> rope_factors;
};

/// Reads the spellings of `transformers` 4 and 5, with their defaults. Refuses what is not implemented, and a
/// file that has an adapter beside it.
Config read_config(const std::string& path);

}  // namespace tenon::models
