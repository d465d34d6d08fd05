// Takes the place of the back end's own list.

#include "backends/cpu/instruction_sets.h"

#include <array>

namespace tenon::cpu {

// clang-format off
namespace emulated_vnni_256 { Kernels kernels(); PeakKernels peak_kernels() { return {}; } }
namespace emulated_vnni_512 { Kernels kernels(); PeakKernels peak_kernels() { return {}; } }
namespace emulated_bf16 { Kernels kernels(); }
namespace emulated_zen { Kernels kernels(); }
// clang-format on

std::span<const Kernels> runnable_kernels() {
    static const std::array tables{emulated_vnni_256::kernels(), emulated_vnni_512::kernels(), emulated_bf16::kernels(),
                                   emulated_zen::kernels()};
    return tables;
}

const Kernels& chosen_kernels() {
    return runnable_kernels().back();
}

}  // namespace tenon::cpu
