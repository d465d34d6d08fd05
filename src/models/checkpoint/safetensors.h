#pragma once

#include "models/checkpoint/checkpoint.h"

namespace tenon::models {

/// Maps a folder's model.safetensors, or the shards that its index lists. Tensors keep their own names.
void add_safetensors(Checkpoint& checkpoint, const std::string& folder);

}  // namespace tenon::models
