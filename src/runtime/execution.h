#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/compile.h"
#include "runtime/loaded_program.h"

namespace tenon::runtime {

/// What one run is given. The lists have an entry for each device that the Program was compiled for.
struct Run {
    std::vector<Stream> streams;
    std::vector<device::RunOptions> options;
    Naming naming;
};

/// Runs the same ops of a Program any number of times, and loads them only when it must.
class Execution {
public:
    /// Devices may still be at work on return. Throws if one of `ops` needs a tensor that has no memory, or that its
    /// device cannot reach; and with TENON_CHECK set, at the first that gives a NaN or an unexpected infinity.
    device::Outcome start(const CompiledProgram& compiled, std::span<const ir::Op> ops, const Run& run);
    /// Waits for what is still queued.
    void finish();
    /// Waits only as long as other work in the same memory must.
    void release();
    /// For when the Program's buffers have moved. It waits too, but only logs a failure.
    void unload() { loaded_.reset(); }

private:
    std::vector<Stream> streams_;
    std::optional<LoadedProgram> loaded_;
};

}  // namespace tenon::runtime
