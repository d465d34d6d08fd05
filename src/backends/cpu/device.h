#pragma once

#include <memory>

#include "backends/cpu/kernels.h"
#include "device/device.h"

namespace tenon::cpu {

/// The host's processor, with the kernels chosen for it.
const device::Device& device();

/// The same with other kernels, which the processor must be able to run.
std::unique_ptr<device::Device> make_device(const Kernels& kernels);

}  // namespace tenon::cpu
