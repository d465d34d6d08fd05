#pragma once

#include <span>

#include "backends/cpu/kernels.h"

namespace tenon::cpu {

/// The kernel tables that this processor can run, slowest first. The first is "portable", if that was built.
std::span<const Kernels> runnable_kernels();

/// The fastest of those, or the one that the variable TENON_CPU names.
const Kernels& chosen_kernels();

}  // namespace tenon::cpu
