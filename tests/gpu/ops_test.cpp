// The shared suite at full size, on the device that TENON_TEST_DEVICE names.

#include <cstdlib>

#include "runtime/registry.h"
#include "support/device_suite.h"

namespace tenon::testing {
namespace {

const device::Device* named_device() {
    const char* const name = std::getenv("TENON_TEST_DEVICE");
    require(name != nullptr, "set TENON_TEST_DEVICE to a name from tenon devices");
    if (std::string_view(name) == runtime::cpu_device().name()) return &runtime::cpu_device();
    for (const runtime::Family& family : runtime::gpu_families()) {
        for (const device::Device* device : family.devices) {
            if (std::string_view(name) == device->name()) return device;
        }
    }
    fail("there is no device '{}'", name);
}

bool is_vulkan() {
    const char* const name = std::getenv("TENON_TEST_DEVICE");
    return name != nullptr && std::string_view(name).starts_with("Vulkan");
}

INSTANTIATE_TEST_SUITE_P(
    Gpu, DeviceSuite,
    ::testing::Values(DeviceUnderTest{
        .find = named_device, .trials = 20, .most_work = 2'000'000'000, .is_complete = !is_vulkan()}));

}  // namespace
}  // namespace tenon::testing
