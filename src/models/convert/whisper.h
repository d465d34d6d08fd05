#pragma once

#include "models/convert/convert.h"

namespace tenon::models {

/// Whether a Hugging Face folder's config.json is that of a Whisper model.
bool is_whisper_folder(const std::string& folder);

/// A file for whisper.cpp: the model itself if it is one, and otherwise its conversion to F16, made once and cached.
std::string runnable_whisper(const LocatedModel& model, const ConvertOptions& options);

}  // namespace tenon::models
