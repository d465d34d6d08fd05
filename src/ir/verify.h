#pragma once

#include "ir/program.h"

namespace tenon::ir {

/// Throws an Error that names the first faulty buffer, tensor or op, unless: every id is in range, every tensor lies
/// inside its buffer, every op's output is what its shape rule gives, and the steps divide the ops.
void verify(const Program& program);

}  // namespace tenon::ir
