#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "device/device.h"
#include "ir/program.h"

// The passes between a lowered graph and a back end, in the order in which they run. Each rewrites the Program.
namespace tenon::compile {

/// In order of preference. Op::device indexes this.
using Devices = std::span<const device::Device* const>;

/// How the client knows a tensor, for messages.
using TensorLabel = std::function<std::string(ir::TensorId)>;

/// The kind of memory that each tensor is in, or will be in. Empty if every device can reach them all.
using Homes = std::span<const device::MemoryKind* const>;

/// Gives each op a device that supports it and can reach its tensors. An op that already has one keeps it, if that
/// device can. Otherwise it goes with the client's memory that it uses, or else with the op before it.
/// Throws, naming the tensor, for an op that no device can run.
void place(ir::Program& program, Devices devices, const TensorLabel& label, Homes homes = {});

/// Gathers ops into the fused steps of ir/fusion.h where their device has a kernel for them, and marks the buffers
/// of their intermediates as elided. An op moves only past ops whose bytes it does not conflict with.
void fuse(ir::Program& program, Devices devices);

/// The part of `fuse` that finds attention.
void fuse_attention(ir::Program& program, Devices devices);

/// Gives steps the working memory that their devices ask for, as transient buffers.
void add_scratch(ir::Program& program, Devices devices);

/// When a buffer needs its bytes, in indices of steps' first ops, both included. The end of the run is the op count.
struct Lifetime {
    int32_t first = ir::none;
    int32_t last = ir::none;
};

/// One for each buffer.
std::vector<Lifetime> find_lifetimes(const ir::Program& program);

/// Every planned buffer starts at a multiple of this: a cache line, so that threads do not share one by accident.
inline constexpr int64_t arena_alignment = 64;

/// Sets the offset of each planned buffer and returns the arena's size. Transients that no op touches become elided.
/// `spare` is the size of an arena that exists already; a nearly tight plan that fits in it is not improved.
int64_t plan_memory(ir::Program& program, int64_t spare = 0);

/// Throws unless, with the planned offsets, each op reads what was meant for it and the outputs survive the run.
/// It shares nothing with the planner: it follows the run, and notes whose bytes lie where.
void validate_plan(const ir::Program& program, int64_t arena_size, const TensorLabel& label);

}  // namespace tenon::compile
