#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "device/device.h"
#include "device/sharded_memory.h"
#include "ir/program.h"

// The passes between a lowered graph and a back end, in the order in which they run. Each rewrites the Program.
namespace tenon::compile {

/// In order of preference. Op::device indexes this.
using Devices = std::span<const device::Device* const>;

/// How the client knows a tensor, for messages.
using TensorLabel = std::function<std::string(ir::TensorId)>;

/// Kinds of memory: that of each arena, or that of each buffer, with null for those that the plan will place.
using Homes = std::span<const device::MemoryKind* const>;

/// For each tensor that a pass has added, the client's tensor that it is a part or a copy of.
class Origins {
public:
    /// Appends a tensor to the Program.
    ir::TensorId add(ir::Program& program, const ir::Tensor& tensor, ir::TensorId origin) {
        while (origins_.size() < program.tensors.size()) origins_.push_back(static_cast<ir::TensorId>(origins_.size()));
        origins_.push_back(of(origin));
        program.tensors.push_back(tensor);
        return static_cast<ir::TensorId>(program.tensors.size()) - 1;
    }
    /// Any other tensor is its own origin.
    ir::TensorId of(ir::TensorId id) const { return id < std::ssize(origins_) ? origins_[id] : id; }
    bool empty() const { return origins_.empty(); }

private:
    std::vector<ir::TensorId> origins_;
};

/// A tensor of the client's in sharded memory.
struct ShardedTensor {
    const device::ShardedMemoryKind* kind;
    /// Where it lies in its buffer.
    int64_t offset;
    int64_t bytes;
    device::Ownership ownership;
    /// For each device: the external buffer that holds its part, if it has one.
    std::vector<ir::BufferId> parts;
};

/// The sharded tensor that one of the Program's is, or is a view of; or null.
using FindSharded = std::function<const ShardedTensor*(ir::TensorId)>;

/// Replaces each op on sharded tensors, and those that follow from it, by an op on each device's share. Adds
/// collectives where an op needs a whole result. What the client reads, which if `observed` is everything, ends up in
/// its own buffer.
void shard(ir::Program& program, Devices devices, const FindSharded& find, bool observed, Origins& origins,
           const TensorLabel& label);

/// Where the device that an OutProd belongs on has no kernel for it, replaces it by a MulMat of transposed F32 copies.
/// The products of a backward pass then run on that device's tuned kernels.
void transpose_outer_products(ir::Program& program, Devices devices, Homes homes, Origins& origins);

/// Is told of an op that went elsewhere because the device that it belongs on has no kernel for it.
using FallbackReport = std::function<void(const ir::Op&, const device::Device& refuser)>;

/// Gives each op a device that supports it. An op that already has one keeps it, if that device can. Otherwise it goes
/// with the client's memory that it uses, or else with its neighbours. Without `homes`, all go to the first that can.
/// With `offloads`, an op whose weights are in host memory goes to a device that wants it. Throws, naming the tensor,
/// for an op that no device can run.
void place(ir::Program& program, Devices devices, const TensorLabel& label, Homes homes = {},
           const FallbackReport& report = nullptr, bool offloads = false);

/// "mul_mat: DEVICE cannot compute OUTPUT from INPUTS"
std::string describe_refusal(const ir::Op& op, std::string_view device, const TensorLabel& label);

/// Gathers ops into the fused steps of ir/fusion.h where their device has a kernel for them, and marks the buffers
/// of their intermediates as elided. An op moves only past ops whose bytes it does not conflict with.
void fuse(ir::Program& program, Devices devices);

/// The parts of `fuse` whose steps do not run where their first op stands.
void fuse_attention(ir::Program& program, Devices devices);
void fuse_recurrence(ir::Program& program, Devices devices);
void fuse_short_convolution(ir::Program& program, Devices devices);
void fuse_weighted_sum(ir::Program& program, Devices devices);

/// The part of `fuse` that tells each Argsort how many of its indices are read.
void shorten_sorts(ir::Program& program);

/// Gives steps the working memory that their devices ask for, as transient buffers.
void add_scratch(ir::Program& program, Devices devices);

/// Chooses the arena of each planned buffer. An operand that a step's device cannot reach is replaced by a mirror in
/// that device's arena, with transfers to fill it and to write it back. One of the arenas must be in host memory.
void add_transfers(ir::Program& program, Devices devices, Homes homes, Homes arenas, Origins& origins,
                   const TensorLabel& label);

/// When a buffer needs its bytes, in indices of steps' first ops, both included. The end of the run is the op count.
struct Lifetime {
    int32_t first = ir::none;
    int32_t last = ir::none;
};

/// One for each buffer.
std::vector<Lifetime> find_lifetimes(const ir::Program& program);
/// Whether every plan keeps the contents of this planned buffer until the run has ended.
bool outlasts_run(const ir::Buffer& buffer);

/// Every planned buffer starts at a multiple of this: a cache line, so that threads do not share one by accident.
inline constexpr int64_t arena_alignment = 64;

/// Sets the offset of each buffer of one arena and returns its size. Transients that no op touches become elided.
/// `spare` is the size of an arena that exists already; a nearly tight plan that fits in it is not improved. Buffers
/// that would end past the largest allocation of this kind move to the arena `overflow`, if there is one.
int64_t plan_memory(ir::Program& program, int64_t spare = 0, int arena = 0, const device::MemoryKind* kind = nullptr,
                    int overflow = ir::none);

/// Throws unless, with the planned offsets, each op reads what was meant for it and the outputs survive the run.
/// It shares nothing with the planner: it follows the run, and notes whose bytes lie where.
void validate_plan(const ir::Program& program, int64_t arena_size, const TensorLabel& label, int arena = 0);

}  // namespace tenon::compile
