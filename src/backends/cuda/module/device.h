#pragma once

#include <cuda_runtime_api.h>

#include "device/device.h"

namespace tenon::cuda {

/// The GPU that the runtime calls `ordinal`.
std::unique_ptr<device::Device> make_device(std::string name, int ordinal, const cudaDeviceProp& properties,
                                            const device::MemoryKind& pinned);

}  // namespace tenon::cuda
