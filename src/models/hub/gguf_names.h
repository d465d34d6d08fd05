#pragma once

#include <string>
#include <vector>

#include "base/format.h"
#include "models/hub/listing.h"

// What the names of a repository's GGUF files tell.
namespace tenon::models {

/// A model in one GGUF file, or in several named STEM-00001-of-00003.gguf.
struct GgufModel {
    std::string stem;
    int parts = 0;  ///< 0 if not split

    std::string path(int part) const {
        return parts == 0 ? stem + ".gguf" : format("{}-{:05}-of-{:05}.gguf", stem, part, parts);
    }
};

std::vector<GgufModel> gguf_models(const Listing& listing);

/// 0 for no match, and more for a closer one. The tag must be a whole part of the name: F16 is not in BF16, nor Q4_K
/// in Q4_K_M.
int closeness(const GgufModel& model, const std::string& tag);

/// Those that match the tag best. None if none matches.
std::vector<GgufModel> closest(std::vector<GgufModel> models, const std::string& tag);

/// A tag that picks `model` alone: the end of its name, such as Q4_K_M, if that is enough.
std::string tag_of(const GgufModel& model, const std::vector<GgufModel>& models);

}  // namespace tenon::models
