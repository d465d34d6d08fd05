#pragma once

#include "device/device.h"

namespace tenon::reference {

/// The device named "Reference", which runs the kernels of kernels.h one after another on the calling thread.
const device::Device& device();

}  // namespace tenon::reference
