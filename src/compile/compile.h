#pragma once

#include <functional>
#include <span>
#include <string>

#include "device/device.h"
#include "ir/program.h"

// The passes between a lowered graph and a back end, in the order in which they run. Each rewrites the Program.
namespace tenon::compile {

/// In order of preference. Op::device indexes this.
using Devices = std::span<const device::Device* const>;

/// How the client knows a tensor, for messages.
using TensorLabel = std::function<std::string(ir::TensorId)>;

/// Gives each op the first device that supports it. An op that already has one keeps it, if that device can.
/// Throws, naming the tensor, for an op that no device supports.
void place(ir::Program& program, Devices devices, const TensorLabel& label);

/// Gathers ops into the fused steps of ir/fusion.h where their device has a kernel for them, and marks the buffers
/// of their intermediates as elided. An op moves earlier only past ops whose bytes it does not conflict with.
void fuse(ir::Program& program, Devices devices);

/// Gives steps the working memory that their devices ask for, as transient buffers.
void add_scratch(ir::Program& program, Devices devices);

/// Every planned buffer starts at a multiple of this: a cache line, so that threads do not share one by accident.
inline constexpr int64_t arena_alignment = 64;

/// Sets the offset of each planned buffer and returns the arena's size. Transients that no op touches become elided.
/// `spare` is the size of an arena that exists already; a nearly tight plan that fits in it is not improved.
int64_t plan_memory(ir::Program& program, int64_t spare = 0);

}  // namespace tenon::compile
