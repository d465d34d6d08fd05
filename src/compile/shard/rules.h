#pragma once

#include <optional>
#include <vector>

#include "device/ownership.h"
#include "ir/program.h"

// The ways in which an op's work falls into parts that need nothing of each other.
namespace tenon::compile::sharding {

/// How an operand is cut when the work is.
struct Cut {
    /// `ir::none` for an input that each part needs whole, and for an output of which each part gives a summand.
    int axis = ir::none;
    /// If its length there is not the work's: whether the shorter repeats as a whole, or each index stands for a run of
    /// neighbours.
    bool tiled = false;
};

struct Way {
    /// Of the axis along which the work is cut.
    int64_t length;
    Cut output;
    std::array<Cut, ir::max_inputs> inputs;
};

/// None for an op that can only be done whole. Copy and Concat, whose cuts depend on their inputs', have more.
std::vector<Way> ways_to_cut(const ir::Program& program, const ir::Op& op);

/// The same owners along an axis of another length. Nothing if they do not fit it.
std::optional<device::Runs> rescale(const device::Runs& runs, int64_t length, bool tiled);

/// Whether the op, applied to each summand of this input, gives the summands of its result.
bool is_linear_in(const ir::Operation& operation, int input);

}  // namespace tenon::compile::sharding
