#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tenon::models {

/// Throws, naming the key, unless each key of a config.json is one that `read_config` honours, or is known to leave the
/// text model's results as they are.
void require_known_keys(const nlohmann::json& config);

/// Likewise for generation_config.json, and for tokenizer_config.json.
void require_known_generation_keys(const nlohmann::json& settings);
void require_known_tokenizer_keys(const nlohmann::json& settings);

}  // namespace tenon::models
