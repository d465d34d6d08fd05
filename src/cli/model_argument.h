#pragma once

#include <string>

#include "cli/terminal.h"
#include "models/hub/locate.h"

namespace tenon::cli {

inline constexpr const char* default_model = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr const char* model_help = "A GGUF file, a Hugging Face folder, owner/name, or owner/name:Q4_K_M";

/// Finds a MODEL argument on disk or downloads it, showing progress. Ctrl-C stops the download.
inline models::LocatedModel locate(const std::string& model, bool need_weights = true) {
    ProgressLine line;
    const auto show = [&line](const models::DownloadProgress& progress) {
        line.update("Downloading " + progress.file, progress.done, progress.total);
    };
    return models::locate_model(model, {.need_weights = need_weights, .progress = show, .cancelled = interrupted});
}

}  // namespace tenon::cli
