#pragma once

#include "models/checkpoint/checkpoint.h"

namespace tenon::models {

using Prefixes = std::span<const std::string>;

/// Maps a folder's model.safetensors, or the shards that its index lists. Tensors keep their own names. Those
/// whose names have an unused prefix are not looked at.
void add_safetensors(Checkpoint& checkpoint, const std::string& folder, Prefixes unused);

}  // namespace tenon::models
