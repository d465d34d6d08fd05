#pragma once

#include "base/trace.h"
#include "ir/program.h"

namespace tenon::device {

/// The step's ops joined with '+', and the operands that it reads from memory.
TraceLabel trace_label(const ir::Program& program, ir::Step step);

}  // namespace tenon::device
