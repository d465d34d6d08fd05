#pragma once

#include "device/device.h"

namespace tenon::runtime {

/// Runs a few of the device's kernels, and throws unless they agree with the oracle's. A driver that miscompiles
/// them would otherwise show only as nonsense from a model. A family of faster kernels that disagrees is given up
/// instead, with a warning.
void check_device(const device::Device& device, const device::Device& oracle);

}  // namespace tenon::runtime
