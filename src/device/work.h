#pragma once

#include "ir/program.h"

namespace tenon::device {

/// Roughly, the multiply-adds of a product, a convolution, attention or a recurrence. 0 for other ops.
double multiply_adds(const ir::Program& program, const ir::Op& op);

/// Roughly how long an op takes, in multiply-adds, counting the elements that it moves too.
double work_of(const ir::Program& program, const ir::Op& op);

}  // namespace tenon::device
