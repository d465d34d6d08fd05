#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/layout.h"
#include "ir/op.h"

namespace tenon::ir {

using TensorId = int32_t;
using BufferId = int32_t;
inline constexpr int32_t none = -1;

/// Who owns a buffer's bytes, and for how long they matter.
enum class Storage : uint8_t {
    /// The client's memory: weights, caches, and graphs that arrive allocated.
    external,
    /// Planned; filled by the client before the run.
    input,
    /// Planned; read by the client after the run.
    output,
    /// Planned; both of those.
    input_and_output,
    /// Planned; dead after its last reader.
    transient,
    /// Exists only in the unfused form of a fused op, and has no bytes.
    elided,
};

struct Buffer {
    int64_t size = 0;
    Storage storage = Storage::external;
    /// Where a planned buffer starts in its arena.
    int64_t offset = 0;
    /// An arena is one allocation. There is at least one for each kind of memory that the Program is compiled for.
    int16_t arena = 0;
    /// For an external buffer: whether the client has said that it holds weights, which no op changes.
    bool holds_weights = false;

    bool planned() const { return storage != Storage::external && storage != Storage::elided; }
    bool filled_by_client() const { return storage == Storage::input || storage == Storage::input_and_output; }
    bool read_by_client() const { return storage == Storage::output || storage == Storage::input_and_output; }
    bool operator==(const Buffer&) const = default;
};

/// A view is just another Tensor in the same buffer; no op makes it.
struct Tensor : Layout {
    BufferId buffer = none;
    int64_t offset = 0;

    bool operator==(const Tensor&) const = default;
};

inline bool overlap(const Tensor& a, const Tensor& b) {
    return a.buffer == b.buffer && a.offset < b.offset + b.extent() && b.offset < a.offset + a.extent();
}

/// A run of ops that one kernel computes together. fusion.h gives the form of each.
enum class Fusion : uint8_t {
    unfused,
    scaled_norm,
    projection,
    attention,
    head_projection,
    normed_rope,
    recurrence,
    short_convolution,
    weighted_sum
};

/// A Copy of one run of bytes from host memory to its device's, or back. The runtime does it, and no kernel.
/// `upload_experts` copies only those matrices of a stack whose numbers are in a second input, in host memory.
/// `peer` copies from another device's memory.
///
/// The last two are collectives: steps with an op, and so an output, on each device of a group. Every output gets the
/// F32 sum of the inputs, added in a fixed order, or the inputs' bytes end to end. An op may lack its input.
enum class Transfer : uint8_t { no, upload, download, upload_experts, peer, all_reduce, all_gather };

constexpr bool is_collective(Transfer transfer) {
    return transfer == Transfer::all_reduce || transfer == Transfer::all_gather;
}

/// A tensor as the client wrote it, for a back end that takes the client's own form of an op. The numbers are opaque
/// here.
struct Node {
    int32_t op = 0;
    int32_t flags = 0;
    std::array<int32_t, 16> parameters{};
    std::array<TensorId, max_inputs> sources{};
    /// The tensor whose bytes it shares, if any.
    TensorId viewed = none;
    /// Whether it is a view of its first source that no op computes.
    bool only_views = false;
    /// How often other nodes have it as a source.
    int32_t uses = 0;

    bool operator==(const Node&) const = default;
};

struct Op {
    Operation operation;
    std::array<TensorId, max_inputs> inputs{none, none, none, none, none, none, none, none, none, none};
    /// An op that updates part of a tensor has all of that tensor as its output.
    TensorId output = none;
    /// Working memory that the back end asked for, alive during this step only.
    TensorId scratch = none;
    /// The first op of a step says how many ops, itself included, the step has.
    uint16_t step_size = 1;
    Fusion fusion = Fusion::unfused;
    Transfer transfer = Transfer::no;
    /// An index into the devices that the Program is compiled for; `none` until it is placed.
    int16_t device = none;
    /// For Transfer::peer: the device that has the input.
    int16_t peer = none;
    /// The client's tensor that it computes, if the Program has `nodes`. Passes that replace the output keep this.
    TensorId node = none;

    bool operator==(const Op&) const = default;
};

/// What a back end runs as a unit: one op, a fused op as its unfused form, or a collective.
using Step = std::span<const Op>;

/// A computation as flat tables without pointers. It means: run the ops one after another.
struct Program {
    std::vector<Op> ops;
    std::vector<Tensor> tensors;
    std::vector<Buffer> buffers;
    /// One for each of the client's tensors, or none if no back end needs them.
    std::vector<Node> nodes = {};

    Inputs inputs_of(const Op& op) const {
        Inputs inputs;
        for (int i = 0; i < max_inputs; ++i) {
            if (op.inputs[i] != none) inputs.layouts[i] = &tensors[op.inputs[i]];
        }
        return inputs;
    }

    Step step_at(size_t first_op) const { return Step(ops).subspan(first_op, ops[first_op].step_size); }
    bool operator==(const Program&) const = default;
};

}  // namespace tenon::ir
