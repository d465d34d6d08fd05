#pragma once

#include "models/architecture.h"

namespace tenon::models {

/// Grouped-query attention with RoPE. Its projections may have biases.
extern const Block attention;

/// The same, with an RMS norm over each head of the queries and keys.
extern const Block attention_with_head_norms;

/// With head norms, and an output that a sigmoid gates. The query projection gives each head's gate after its query.
extern const Block gated_attention;

/// Linear attention: a short convolution and then the gated delta rule, both with a state of fixed size.
extern const Block gated_delta_net;

/// SwiGLU. Its projections may have biases.
extern const Block gated_feed_forward;

}  // namespace tenon::models
