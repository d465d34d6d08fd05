#pragma once

#include <array>
#include <vector>

#include "ir/op.h"

struct ggml_tensor;

namespace tenon::abi {

/// What a node of a ggml graph computes, in the op table's terms. The node itself is the output.
struct LoweredOp {
    ir::Operation operation;
    /// Null where absent. These are the node's sources in order, less those that the op does not read.
    std::array<const ggml_tensor*, ir::max_inputs> inputs;
};

/// False for leaves and for views, reshapes, permutations and transposes, which only name memory.
bool computes(const ggml_tensor& node);

/// For a node that computes. Does not apply the shape rule. Throws an Error that names the op if it is not supported.
/// A custom op becomes an ir::HostCall whose `function` is 0, for the caller to fill in.
LoweredOp lower_op(const ggml_tensor& node);

/// Ops that run before the node's own, each writing over its first input. An op has one output, and AdamW three.
std::vector<LoweredOp> lower_side_effects(const ggml_tensor& node);

/// Whether a plug-in may be offered the node.
bool means_the_same_in_ggml(const ggml_tensor& node);

/// Runs part `part` of `parts` of the client's function in a node that lowers to ir::HostCall.
void call_custom_op(ggml_tensor& node, int part, int parts);

}  // namespace tenon::abi
