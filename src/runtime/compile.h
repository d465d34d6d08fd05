#pragma once

#include <map>
#include <vector>

#include "compile/compile.h"

// The order of the passes: from a Program as a client gives it to one that is ready to load.
namespace tenon::runtime {

/// Bytes, for each arena.
using Sizes = std::vector<int64_t>;

/// The allocation that an external buffer is. Null for memory that the client got elsewhere.
struct Allocation {
    const device::Memory* memory = nullptr;
    uint64_t serial = 0;

    bool operator==(const Allocation&) const = default;
};

/// A Program, and where its buffers are. Each vector has an entry for each buffer.
struct BoundProgram {
    ir::Program program;
    /// Null for a planned buffer until Arenas bind it, and for an external one that is only being measured.
    std::vector<std::byte*> addresses;
    /// Null for planned buffers.
    std::vector<const device::MemoryKind*> homes;
    std::vector<Allocation> allocations;
    /// How those buffers in sharded memory that are only being measured would be divided.
    std::map<ir::BufferId, device::Ownership> measured_shares = {};

    ir::BufferId add_buffer(const ir::Buffer& buffer, const device::MemoryKind* home = nullptr,
                            std::byte* address = nullptr, Allocation allocation = {});
    bool operator==(const BoundProgram&) const = default;
};

/// What a Program is compiled for.
struct Target {
    /// In order of preference. Without any, the ops stay as they are, and only memory is planned.
    std::vector<const device::Device*> devices;
    /// The kind of memory of each of the first arenas. Further ones, for what a single allocation cannot hold, repeat
    /// these in turn.
    std::vector<const device::MemoryKind*> arenas;
    /// Whether ops on sharded tensors are split among devices, and operands copied to those that cannot reach them.
    bool spans_memories = false;
    /// Whether the client may stop after any op to look at it and at its inputs. None can then be fused away.
    bool observed = false;
    /// Whether a device may be sent weights from host memory, for an op with work enough.
    bool offloads = false;

    bool operator==(const Target&) const = default;
};

/// How the client knows its tensors, for messages.
struct Naming {
    compile::TensorLabel tensor;
    /// The op that gives a tensor.
    compile::TensorLabel op;
};

struct CompiledProgram : BoundProgram {
    /// The tensors below this are the client's. The passes add further ones.
    ir::TensorId client_tensors = 0;
    compile::Origins origins = {};
    /// For each of the client's tensors: the device that computes it, if one does.
    std::vector<int16_t> writers = {};
    /// How many runs of ops on one device there are, before any is fused or copied for.
    int segments = 0;
    Sizes sizes = {};

    /// Names the added tensors too, by their origins. It refers to both this and `client`.
    Naming naming(const Naming& client) const;
};

/// Only the first passes, which give each op its device. With TENON_SHOW_FALLBACKS set, it warns of each kind of op
/// that a device leaves to another.
CompiledProgram place(BoundProgram source, const Target& target, const Naming& naming);

/// `spare` is what the arenas have already: a plan that is nearly tight and fits in them is not improved. With
/// none, it is the tightest.
CompiledProgram compile(BoundProgram source, const Target& target, const Sizes& spare, const Naming& naming);

/// Makes a planned buffer last until the run has ended.
void keep_for_client(ir::Buffer& buffer);

}  // namespace tenon::runtime
