#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/session_options.h"

namespace tenon::models {

struct LayerCache {
    double heads;
    double token_bytes;
};

/// For each layer of a model of any architecture, as if it had attention and kept every token.
std::vector<LayerCache> cache_sizes(const Checkpoint& checkpoint, const SessionOptions& options);

}  // namespace tenon::models
