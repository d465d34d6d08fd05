#pragma once

#include <string>
#include <vector>

#include "device/stepping.h"

namespace tenon::runtime {

/// What the client says about one of a graph's tensors that is not a view.
struct Origin {
    std::string name;
    /// For messages.
    std::string label;
    bool is_input = false;
    /// Null if it has no memory.
    std::byte* data = nullptr;
    /// Whether the device can go on using `data`.
    bool stays = false;
    /// Whether the host can read `data`.
    bool is_readable = false;
};

/// A graph for one token, as a Program with a buffer for each Origin. Those that an op makes are transient, and the
/// leaves are external.
struct TokenGraph {
    ir::Program program;
    std::vector<Origin> origins;
    ir::TensorId logits;
};

struct Feeds {
    std::vector<device::Feed> feeds;
    /// The state that is no cache by position, and so cannot be rewound by writing over a part.
    std::vector<ir::Tensor> recurrent;
    /// The first token and the first position that are out of range.
    int64_t tokens = INT32_MAX;
    int64_t positions = INT32_MAX;
};

/// Recognises a graph's inputs and state by what its ops do with them; docs/hexagon.md has the rules. Makes the inputs'
/// buffers planned ones, and drops the ops that clear state, which becomes position 0's job. Throws, naming the tensor,
/// if a step could not give the graph what it needs.
Feeds find_feeds(TokenGraph& graph);

}  // namespace tenon::runtime
