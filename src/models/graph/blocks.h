#pragma once

#include "models/architecture.h"

namespace tenon::models {

/// Grouped-query attention with RoPE. Its projections may have biases.
extern const Block attention;

/// The same, with an RMS norm over each head of the queries and keys.
extern const Block attention_with_head_norms;

/// SwiGLU. Its projections may have biases.
extern const Block gated_feed_forward;

}  // namespace tenon::models
