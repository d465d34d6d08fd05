#include "backends/cpu/device.h"
#include "support/device_suite.h"

namespace tenon::testing {

INSTANTIATE_TEST_SUITE_P(Cpu, DeviceSuite, ::testing::Values(DeviceUnderTest{[] { return &cpu::device(); }}));

}  // namespace tenon::testing
