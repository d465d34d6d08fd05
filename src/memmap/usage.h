#pragma once

#include "memmap/plan.h"

namespace tenon::memmap {

/// Live bytes are the union of the live tensors' addresses, since an op may write its result over its input.
Usage measure_usage(const Plan& plan, const Buffer& buffer);

}  // namespace tenon::memmap
