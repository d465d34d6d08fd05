#pragma once

#include "backends/cpu/kernels.h"

namespace tenon::cpu::TENON_ISA {

/// Changes the kernels of a type that gains by it, and leaves the others'.
void use_winograd_panels(Type type, ProductKernels& kernels);

}  // namespace tenon::cpu::TENON_ISA
