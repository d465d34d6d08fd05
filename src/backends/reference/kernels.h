#pragma once

#include <cstdint>

#include "device/view.h"
#include "ir/op.h"

// The readable definition of each op: scalar loops, sums in double, any strides. Other back ends that compute in host
// memory use these for the ops that they have no kernel for.
namespace tenon::reference {

/// For operands that satisfy the op's shape rule. True for ir::HostCall, which the back end itself must run.
bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output);

/// How many independent pieces the work has: 1 if it cannot be split, 0 if the output is empty. Reads no data.
int64_t work_items(const ir::Operation& operation, const device::Operands& operands);

/// Computes the pieces [first_item, end_item). Ranges may run at the same time, and how the work is split does not
/// change the result. Throws an Error if an index in the data is out of range.
void run(const ir::Operation& operation, const device::Operands& operands, int64_t first_item, int64_t end_item);

}  // namespace tenon::reference
