#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "models/hub/listing.h"
#include "models/hub/locate.h"

namespace tenon::models {

struct ModelName {
    std::string repository;  ///< "owner/name"
    std::string tag;         ///< what follows a colon: a quantisation or a file's name
};

/// Nothing if the text is not owner/name or owner/name:tag.
std::optional<ModelName> parse_model_name(const std::string& model);

/// The listed files that are in whisper.cpp's format, by their names.
std::vector<std::string> whisper_files(const Listing& listing);
/// "base.en" for ggml-base.en.bin.
std::string whisper_tag(const std::string& file);

/// Makes sure that a listed file is in the snapshot, or throws.
using Obtain = std::function<void(const std::string& path)>;

/// Decides which of the listed files the model needs, and obtains them in `folder`. Settings come first and weights
/// last, so a snapshot that has the weights has the rest.
LocatedModel gather_model(const ModelName& name, const Listing& listing, const std::string& folder,
                          const LocateOptions& options, const Obtain& obtain);

}  // namespace tenon::models
