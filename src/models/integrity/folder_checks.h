#pragma once

#include <string>

// Says what is amiss with a folder that was given as a Hugging Face model. Each throws if it finds something.
namespace tenon::models {

/// A folder of another kind, or settings that are only links or pointers, which might otherwise pass for absent.
void check_settings_files(const std::string& folder, bool need_weights);

/// Weights that are missing, in another format, or something else under their name.
void check_weight_files(const std::string& folder);

}  // namespace tenon::models
