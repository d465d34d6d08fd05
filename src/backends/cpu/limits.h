#pragma once

#include "backends/cpu/kernels.h"
#include "device/device.h"

namespace tenon::cpu {

/// Times the kernels' peak loops on this many threads at once. It takes about a second.
device::Limits measure_limits(const Kernels& kernels, int threads);

}  // namespace tenon::cpu
