#pragma once

#include <vector>

#include "device/device.h"

namespace tenon::vulkan {

/// Discrete GPUs first. Empty without a driver.
const std::vector<const device::Device*>& devices();

}  // namespace tenon::vulkan
