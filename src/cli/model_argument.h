#pragma once

#include <string>

#include "cli/terminal.h"
#include "models/hub/locate.h"

namespace tenon::cli {

inline constexpr const char* default_model = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr const char* model_help = "A GGUF file, a Hugging Face folder, owner/name, or owner/name:Q4_K_M";

/// Finds a MODEL argument on disk or downloads it, showing progress. Ctrl-C stops the download.
models::LocatedModel locate(const std::string& model, bool need_weights = true);

}  // namespace tenon::cli
