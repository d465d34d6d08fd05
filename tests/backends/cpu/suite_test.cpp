#include <algorithm>

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "support/device_suite.h"

namespace tenon::testing {
namespace {

/// The suite's activations are exact only for kernels that use the whole of a byte. products_test.cpp has the others.
const device::Device* fastest_with_whole_bytes() {
    static const auto device = cpu::make_device(
        *std::find_if(cpu::runnable_kernels().rbegin(), cpu::runnable_kernels().rend(),
                      [](const cpu::Kernels& kernels) { return !std::string_view(kernels.name).ends_with("zen"); }));
    return device.get();
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Cpu, DeviceSuite, ::testing::Values(DeviceUnderTest{fastest_with_whole_bytes}));

}  // namespace tenon::testing
