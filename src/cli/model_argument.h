#pragma once

#include <string>

#include "cli/terminal.h"
#include "models/hub/locate.h"

namespace tenon::cli {

inline constexpr const char* default_model = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr const char* model_flag = "-m,-hf,--model,--hf-repo";
inline constexpr const char* model_help = "A GGUF file, a Hugging Face folder, owner/name, or owner/name:Q4_K_M";

/// Finds a MODEL argument on disk or downloads it, showing progress. Ctrl-C stops the download.
/// Unless the options have a check of their own, a model that cannot run is refused before its weights are fetched.
models::LocatedModel locate(const std::string& model, models::LocateOptions options = {});

}  // namespace tenon::cli
