#pragma once

#include "runtime/compile.h"
#include "runtime/loaded_program.h"

namespace tenon::runtime {

/// Runs `ops` as a LoadedProgram would, but a step at a time, and throws at the first op whose result has a NaN or an
/// unexpected infinity. The steps are the ordinary ones; `reference` repeats a fused one that fails, to find the op.
device::Outcome run_checked(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                            std::span<const Stream> streams, std::span<const device::RunOptions> options,
                            const device::Device& reference, const compile::Origins& origins, const Naming& naming);

}  // namespace tenon::runtime
