#pragma once

#include "backends/cpu/ops/ops.h"

namespace tenon::cpu {

/// The same phase, leaving an event in its worker for each piece that it runs.
std::unique_ptr<Phase> traced(std::unique_ptr<Phase> phase, const StepLayout& step);

}  // namespace tenon::cpu
