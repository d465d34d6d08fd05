#pragma once

#include <ggml.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/hyperparameters.h"

namespace tenon::models {

struct SessionOptions {
    /// The most tokens that the session holds; 0 for as many as the model was trained for.
    int64_t context = 4096;
    int64_t batch = 512;
    /// The most guesses that are checked along with a token. It reserves room for their logits, and for a second
    /// recurrent state.
    int64_t drafted = 0;
    int threads = 0;  ///< 0 for all that are available
    bool flash_attention = true;
    /// How the KV cache stores keys and values.
    ggml_type key_type = GGML_TYPE_F16;
    ggml_type value_type = GGML_TYPE_F16;
    /// Polled while computing, possibly from other threads; true throws Cancelled.
    std::function<bool()> cancelled = nullptr;
};

/// Checks the options against a model, and replaces those that stand for a default.
SessionOptions resolve(SessionOptions options, const Hyperparameters& model);

std::vector<std::string> cache_type_names();

/// Throws, listing the names.
ggml_type find_cache_type(std::string_view name);

}  // namespace tenon::models
