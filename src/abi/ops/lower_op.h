#pragma once

#include <array>

#include "ir/op.h"

struct ggml_tensor;

namespace tenon::abi {

/// What a node of a ggml graph computes, in the op table's terms. The node itself is the output.
struct LoweredOp {
    ir::Operation operation;
    /// Null where absent. These are the node's sources in order, less the destination of a copy.
    std::array<const ggml_tensor*, ir::max_inputs> inputs;
};

/// False for leaves and for views, reshapes, permutations and transposes, which only name memory.
bool computes(const ggml_tensor& node);

/// For a node that computes. Does not apply the shape rule. Throws an Error that names the op if it is not supported.
/// A custom op becomes an ir::HostCall whose `function` is 0, for the caller to fill in.
LoweredOp lower_op(const ggml_tensor& node);

/// Runs part `part` of `parts` of the client's function in a node that lowers to ir::HostCall.
void call_custom_op(ggml_tensor& node, int part, int parts);

}  // namespace tenon::abi
