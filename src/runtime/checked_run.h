#pragma once

#include "compile/compile.h"
#include "runtime/loaded_program.h"

namespace tenon::runtime {

/// How the client knows what is in a Program.
struct Naming {
    const compile::Origins& origins;
    compile::TensorLabel tensor;
    /// The op that gives a tensor.
    compile::TensorLabel op;
};

/// Runs `ops` as a LoadedProgram would, but a step at a time, and throws at the first op whose result has a NaN or an
/// unexpected infinity. The steps are the ordinary ones; `reference` repeats a fused one that fails, to find the op.
device::Outcome run_checked(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                            std::span<const Stream> streams, std::span<const device::RunOptions> options,
                            const device::Device& reference, const Naming& naming);

}  // namespace tenon::runtime
