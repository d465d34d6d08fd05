#pragma once

#include "backends/cuda/module.h"

namespace tenon::testing {

/// Device 0 runs warps in rising order, and device 1 in falling order.
template <int index>
const device::Device* shim_device() {
    return tenon_cuda_module()->devices.at(index);
}

}  // namespace tenon::testing
