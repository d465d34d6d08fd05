#pragma once

#include "runtime/loaded_program.h"

namespace tenon::runtime {

/// Like Backend::load, for a device that only queues its work. A run waits for each step, and adds its time to the
/// trace.
std::unique_ptr<device::Executable> load_traced(const Stream& stream, const ir::Program& program,
                                                std::span<const ir::Op> ops, device::Addresses addresses);

}  // namespace tenon::runtime
